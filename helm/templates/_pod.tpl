{{/* What every pod's spec holds. */}}
{{- define "tabletide.podBasics" -}}
automountServiceAccountToken: false
# A Service named tdk or etcd would set TDK_PORT or ETCD_PORT, which the programs read as settings.
enableServiceLinks: false
securityContext: {{ toJson .Values.podSecurityContext }}
{{- with .Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- end }}

{{/* The pod of a coordinator or a worker. Takes (list $ ROLE). */}}
{{- define "tabletide.pod" -}}
{{- $ := first . }}
{{- $role := last . }}
{{- $values := get $.Values $role }}
{{- $selector := include "tabletide.selector" . | fromYaml }}
{{- $files := include "tabletide.secretFiles" . | fromYaml }}
{{- $scheme := ternary "HTTPS" "HTTP" $.Values.tls.enabled -}}
metadata:
  labels: {{ merge dict $selector ($values.podLabels | default dict) | toJson }}
  annotations:
    # Replaces the pods when their certificate is issued for other names.
    checksum/certificate-names: {{ include "tabletide.certificateNames" . | sha256sum | quote }}
    {{- with $values.podAnnotations }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- include "tabletide.podBasics" $ | nindent 2 }}
  serviceAccountName: {{ include "tabletide.serviceAccount" $ | quote }}
  terminationGracePeriodSeconds: {{ eq $role "worker" | ternary $.Values.worker.drainSecs 0 | add 30 }}
  containers:
    - name: {{ $role }}
      image: {{ include "tabletide.image" $ | quote }}
      imagePullPolicy: {{ $.Values.image.pullPolicy }}
      args: [{{ $role }}]
      env: {{- include "tabletide.env" . | trim | nindent 8 }}
      ports:
        {{- if eq $role "coordinator" }}
        - {name: grpc, containerPort: 2457}
        {{- end }}
        - {name: http, containerPort: 2458}
      startupProbe:
        httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
        periodSeconds: 2
        timeoutSeconds: 2
        failureThreshold: 150
      # Patient: failover deals with a silent peer sooner than a restart could.
      livenessProbe:
        httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
        periodSeconds: 10
        timeoutSeconds: 5
        failureThreshold: 6
      readinessProbe:
        httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
        periodSeconds: 5
        timeoutSeconds: 3
        failureThreshold: 3
      resources: {{ toJson $values.resources }}
      securityContext: {{ toJson $.Values.securityContext }}
      terminationMessagePolicy: FallbackToLogsOnError
      volumeMounts:
        - {name: scratch, mountPath: /var/lib/tabletide}
        - {name: tmp, mountPath: /tmp}
        {{- range $folder, $_ := $files }}
        - {name: {{ $folder }}, mountPath: /etc/tabletide/{{ $folder }}, readOnly: true}
        {{- end }}
        {{- with $values.extraVolumeMounts }}{{ toYaml . | nindent 8 }}{{ end }}
  volumes:
    - name: scratch
      {{- if $values.scratch.storageClass }}
      ephemeral:
        volumeClaimTemplate:
          spec: {{- include "tabletide.claim" $values.scratch | nindent 12 }}
      {{- else }}
      emptyDir: {sizeLimit: {{ $values.scratch.size }}}
      {{- end }}
    - name: tmp
      emptyDir: {}
    {{- range $folder, $source := $files }}
    - name: {{ $folder }}
      secret:
        secretName: {{ quote $source.secret }}
        items:
          {{- range $source.keys }}
          - {key: {{ quote . }}, path: {{ quote . }}}
          {{- end }}
    {{- end }}
    {{- with $values.extraVolumes }}{{ toYaml . | nindent 4 }}{{ end }}
  {{- range $field, $value := pick $values "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
  {{- with $value }}
  {{ $field }}: {{ toJson . }}
  {{- end }}
  {{- end }}
  {{- if not $values.topologySpreadConstraints }}
  topologySpreadConstraints:
    {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
    - topologyKey: {{ . }}
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector: {matchLabels: {{ toJson $selector }}}
    {{- end }}
  {{- end }}
{{- end }}

{{/* The spec of a claim for a volume. Takes a size and a storageClass. */}}
{{- define "tabletide.claim" -}}
accessModes: [ReadWriteOnce]
resources: {requests: {storage: {{ .size }}}}
{{- with .storageClass }}
storageClassName: {{ quote . }}
{{- end }}
{{- end }}
