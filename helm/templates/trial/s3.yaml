{{- define "tabletide.trialS3" -}}
{{- $keys := include "tabletide.componentName" (list . "s3") -}}
command:
  - sh
  - -c
  # To MinIO on one drive, a folder is a bucket.
  - mkdir -p /data/s3/tabletide && exec minio server /data/s3 --address 0.0.0.0:9000
env:
  - {name: HOME, value: /tmp}
  - {name: MINIO_BROWSER, value: "off"}
  - {name: MINIO_CALLHOME_ENABLE, value: "off"}
  - {name: MINIO_UPDATE, value: "off"}
  - name: MINIO_ROOT_USER
    valueFrom: {secretKeyRef: {name: {{ $keys }}, key: AWS_ACCESS_KEY_ID}}
  - name: MINIO_ROOT_PASSWORD
    valueFrom: {secretKeyRef: {name: {{ $keys }}, key: AWS_SECRET_ACCESS_KEY}}
readinessProbe:
  httpGet: {path: /minio/health/cluster, port: client}
  periodSeconds: 5
  timeoutSeconds: 5
{{- end }}

{{- if .Values.trial.enabled }}
{{- $keys := include "tabletide.componentName" (list . "s3") }}
{{ include "tabletide.trialServer" (list . "s3" 9000 "tabletide.trialS3") }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "tabletide.metadata" (list . "s3" $keys) | nindent 2 }}
type: Opaque
data:
  {{- include "tabletide.randomData" (list . $keys (list "AWS_ACCESS_KEY_ID" "AWS_SECRET_ACCESS_KEY")) | trim | nindent 2 }}
{{- end }}
