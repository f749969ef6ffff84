{{- /* Neither role keeps anything on its disk that matters, so neither needs a StatefulSet. */}}
{{- range $role := list "coordinator" "worker" }}
{{- $values := get $.Values $role }}
{{- $component := list $ $role }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "tabletide.componentMetadata" $component | nindent 2 }}
spec:
  {{- if not ($values.autoscaling).enabled }}
  replicas: {{ int64 $values.replicas }}
  {{- end }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "tabletide.selector" $component | nindent 6 }}
  template: {{- include "tabletide.pod" $component | nindent 4 }}
{{- end }}
