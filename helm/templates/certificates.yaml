{{- /*
Each role's authority is made once. Its certificate is issued again only when the names change, and
by the same authority, so clients and older pods go on trusting it. No pod mounts ca.key or names.
*/}}
{{- $days := 3650 }}
{{- range $role := list "coordinator" "worker" }}
{{- if and $.Values.tls.enabled (not (get $.Values.tls $role).existingSecret) }}
{{- $secret := (include "tabletide.certificate" (list $ $role) | fromYaml).secret }}
{{- $names := include "tabletide.certificateNames" (list $ $role) }}
{{- $data := include "tabletide.storedData" (list $ $secret) | fromJson }}

{{- if not (hasKey $data "ca.key") }}
  {{- $made := genCAWithKey (print "Tabletide " $role " authority") $days (genPrivateKey "ecdsa") }}
  {{- $data = dict "ca.crt" (b64enc $made.Cert) "ca.key" (b64enc $made.Key) }}
{{- end }}
{{- if ne (get $data "names") (b64enc $names) }}
  {{- $addresses := list }}
  {{- $hosts := list }}
  {{- range splitList "," $names }}
    {{- if regexMatch "^[0-9.]+$|:" . }}
      {{- $addresses = append $addresses . }}
    {{- else }}
      {{- $hosts = append $hosts . }}
    {{- end }}
  {{- end }}
  {{- $authority := buildCustomCert (get $data "ca.crt") (get $data "ca.key") }}
  {{- $issued := genSignedCertWithKey (print "Tabletide " $role) $addresses $hosts $days $authority (genPrivateKey "ecdsa") }}
  {{- $data = merge (dict "tls.crt" (b64enc $issued.Cert) "tls.key" (b64enc $issued.Key) "names" (b64enc $names)) $data }}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "tabletide.metadata" (list $ $role $secret) | nindent 2 }}
type: kubernetes.io/tls
data: {{- toYaml $data | nindent 2 }}
{{- end }}
{{- end }}
