{{- if .Values.serviceMonitor.enabled }}
{{- range $role := list "coordinator" "worker" }}
{{- $metadata := include "tabletide.componentMetadata" (list $ $role) | fromYaml }}
{{- $certificate := include "tabletide.certificate" (list $ $role) | fromYaml }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- dict "labels" $.Values.serviceMonitor.labels | merge $metadata | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "tabletide.selector" (list $ $role) | nindent 6 }}
  jobLabel: app.kubernetes.io/name
  endpoints:
    - port: http
      path: /metrics
      interval: {{ $.Values.serviceMonitor.interval }}
      {{- if $.Values.tls.enabled }}
      scheme: https
      tlsConfig:
        serverName: {{ quote $certificate.serverName }}
        {{- with $certificate.caKey }}
        ca:
          secret: {name: {{ quote $certificate.secret }}, key: {{ quote . }}}
        {{- end }}
      {{- end }}
{{- end }}
{{- end }}
