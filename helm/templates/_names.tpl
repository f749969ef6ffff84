{{/* Names and labels. A template that is about one component takes (list $ COMPONENT). */}}

{{/* Short enough for "-etcd" and a StatefulSet's own suffix. */}}
{{- define "tabletide.name" -}}
{{- $name := contains "tabletide" .Release.Name | ternary .Release.Name (print .Release.Name "-tabletide") -}}
{{- .Values.fullnameOverride | default $name | replace "." "-" | trunc 46 | trimSuffix "-" -}}
{{- end }}

{{- define "tabletide.componentName" -}}
{{- include "tabletide.name" (first .) }}-{{ last . }}
{{- end }}

{{/* The coordinators' Service is the one that users call, so it has the plain name. */}}
{{- define "tabletide.serviceName" -}}
{{- if eq (last .) "coordinator" }}
{{- include "tabletide.name" (first .) }}
{{- else }}
{{- include "tabletide.componentName" . }}
{{- end }}
{{- end }}

{{- define "tabletide.serviceHost" -}}
{{- include "tabletide.serviceName" . }}.{{ (first .).Release.Namespace }}.svc
{{- end }}

{{- define "tabletide.selector" -}}
app.kubernetes.io/name: tabletide
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
{{- with last . }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end }}

{{/* Takes (list $ COMPONENT NAME). */}}
{{- define "tabletide.metadata" -}}
{{- $ := first . -}}
name: {{ last . | quote }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "tabletide.selector" (initial .) | nindent 2 }}
  app.kubernetes.io/version: {{ $.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ $.Release.Service }}
  helm.sh/chart: {{ print $.Chart.Name "-" $.Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "tabletide.componentMetadata" -}}
{{- include "tabletide.metadata" (append . (include "tabletide.componentName" .)) }}
{{- end }}

{{- define "tabletide.image" -}}
{{- with .Values.image }}
{{- .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{- define "tabletide.serviceAccount" -}}
{{- with .Values.serviceAccount }}
{{- .name | default (ternary (include "tabletide.name" $) "default" .create) }}
{{- end }}
{{- end }}

{{- define "tabletide.authSecret" -}}
{{- .Values.auth.existingSecret | default (include "tabletide.componentName" (list . "auth")) }}
{{- end }}

{{/* A role's certificate: its Secret, where that holds the authority, and the name to expect. */}}
{{- define "tabletide.certificate" -}}
{{- $tls := get (first .).Values.tls (last .) -}}
secret: {{ $tls.existingSecret | default (print (include "tabletide.componentName" .) "-tls") | quote }}
caKey: {{ empty $tls.existingSecret | ternary "ca.crt" $tls.caKey | default "" | quote }}
serverName: {{ $tls.serverName | default (include "tabletide.serviceHost" .) | quote }}
{{- end }}

{{/* What a certificate of the chart's own is for. Loopback is for `kubectl port-forward`. */}}
{{- define "tabletide.certificateNames" -}}
{{- $tls := get (first .).Values.tls (last .) }}
{{- $service := include "tabletide.serviceName" . }}
{{- $host := include "tabletide.serviceHost" . }}
{{- $names := list $service (trimSuffix ".svc" $host) $host (print $host ".cluster.local") "localhost" "127.0.0.1" }}
{{- concat $names (list $tls.serverName) ($tls.extraNames | default list) | compact | uniq | join "," }}
{{- end }}
