{{/* The data that a Secret holds in the cluster now. Takes (list $ NAME). */}}
{{- define "tabletide.storedData" -}}
{{- (lookup "v1" "Secret" (first .).Release.Namespace (last .)).data | default dict | toJson }}
{{- end }}

{{/* A Secret's data: random at first, and the same ever after. Takes (list $ NAME KEYS). */}}
{{- define "tabletide.randomData" -}}
{{- $stored := include "tabletide.storedData" (initial .) | fromJson }}
{{- range last . }}
{{ . }}: {{ get $stored . | default (randAlphaNum 40 | b64enc) | quote }}
{{- end }}
{{- end }}
