{{- range $role := list "coordinator" "worker" }}
{{- $budget := (get $.Values $role).disruptionBudget }}
{{- if $budget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "tabletide.componentMetadata" (list $ $role) | nindent 2 }}
spec:
  maxUnavailable: {{ toJson $budget.maxUnavailable }}
  selector:
    matchLabels: {{- include "tabletide.selector" (list $ $role) | nindent 6 }}
{{- end }}
{{- end }}
