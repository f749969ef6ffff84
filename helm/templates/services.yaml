{{- $http := ternary "https" "http" .Values.tls.enabled -}}
# Any coordinator will do, since a standby forwards calls to the leader.
apiVersion: v1
kind: Service
metadata:
  {{- include "tabletide.metadata" (list . "coordinator" (include "tabletide.name" .)) | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "tabletide.selector" (list . "coordinator") | nindent 4 }}
  ports:
    - name: grpc
      port: {{ int64 .Values.service.port }}
      targetPort: grpc
      appProtocol: {{ ternary "tls" "kubernetes.io/h2c" .Values.tls.enabled }}
    - name: http
      port: {{ int64 .Values.service.httpPort }}
      targetPort: http
      appProtocol: {{ $http }}
---
# Only for finding the workers' metrics.
apiVersion: v1
kind: Service
metadata: {{- include "tabletide.componentMetadata" (list . "worker") | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "tabletide.selector" (list . "worker") | nindent 4 }}
  ports:
    - {name: http, port: 2458, targetPort: http, appProtocol: {{ $http }}}
