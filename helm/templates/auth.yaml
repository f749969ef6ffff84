{{- if not .Values.auth.existingSecret }}
{{- $name := include "tabletide.authSecret" . }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "tabletide.metadata" (list . "" $name) | nindent 2 }}
  annotations:
    # The catalog outlives the release, and its passwords cannot be read without this key.
    helm.sh/resource-policy: keep
type: Opaque
data:
  {{- include "tabletide.randomData" (list . $name (list "admin-token" "worker-token" "secret-key")) | trim | nindent 2 }}
{{- end }}
