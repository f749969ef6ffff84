{{- if .Values.serviceAccount.create }}
# An identity for the store. Nothing calls the Kubernetes API, so it has no role.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "tabletide.metadata" (list . "" (include "tabletide.serviceAccount" .)) | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: false
{{- end }}
