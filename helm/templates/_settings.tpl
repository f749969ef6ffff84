{{/* The variables of a role, as a map in the form of the value `env`. Takes (list $ ROLE). */}}
{{- define "tabletide.settings" -}}
{{- $ := first . }}
{{- $role := last . }}
{{- $auth := include "tabletide.authSecret" $ | quote }}
HOME: /var/lib/tabletide
TDK_HOME: /var/lib/tabletide/home
UV_CACHE_DIR: /var/lib/tabletide/uv
TDK_CACHE_SIZE: {{ (get $.Values $role).scratch.cacheSize }}
TDK_BIND: {{ $.Values.bind | quote }}
TDK_HTTP_PORT: 2458
TDK_FAILOVER_SECS: {{ int64 $.Values.failoverSecs }}
TDK_LOG: {{ $.Values.log.level }}
TDK_LOG_FORMAT: {{ $.Values.log.format }}
TDK_WORKER_TOKEN: {secretKeyRef: {name: {{ $auth }}, key: worker-token}}

{{- if eq $role "coordinator" }}
TDK_PORT: 2457
TDK_ADVERTISE: {fieldRef: {fieldPath: status.podIP}}
TDK_ADMIN_TOKEN: {secretKeyRef: {name: {{ $auth }}, key: admin-token}}
TDK_SECRET_KEY: {secretKeyRef: {name: {{ $auth }}, key: secret-key}}
{{- if not $.Values.etcd.compaction }}
TDK_NO_ETCD_COMPACTION: true
{{- end }}
{{- else }}
TDK_NAME: {fieldRef: {fieldPath: metadata.name}}
TDK_SLOTS: {{ int64 $.Values.worker.slots }}
TDK_DRAIN_SECS: {{ int64 $.Values.worker.drainSecs }}
{{- end }}

{{- if $.Values.tls.enabled }}
{{- $coordinators := include "tabletide.certificate" (list $ "coordinator") | fromYaml }}
TDK_TLS_CERT: /etc/tabletide/tls/tls.crt
TDK_TLS_KEY: /etc/tabletide/tls/tls.key
{{- /* Peers call the leader at its pod's address, which no certificate can name in advance. */}}
TDK_TLS_SERVER_NAME: {{ $coordinators.serverName | quote }}
{{- if $coordinators.caKey }}
TDK_TLS_CA: /etc/tabletide/ca/{{ $coordinators.caKey }}
{{- end }}
{{- else }}
TDK_ALLOW_PLAINTEXT: true
{{- end }}

{{- include "tabletide.etcdSettings" . }}
{{- include "tabletide.storeSettings" $ }}
{{- end }}

{{- define "tabletide.etcdSettings" -}}
{{- $ := first . }}
{{- $etcd := $.Values.etcd }}
{{- if $.Values.trial.enabled }}
TDK_ETCD: http://{{ include "tabletide.serviceHost" (list $ "etcd") }}:2379
{{- else }}
TDK_ETCD: {{ join "," $etcd.endpoints | quote }}
{{- end }}
TDK_ETCD_PREFIX: {{ $etcd.prefix | quote }}
{{- if $etcd.caSecret }}
TDK_ETCD_CA: /etc/tabletide/etcd-ca/ca.crt
{{- end }}
{{- if $etcd.clientSecret }}
TDK_ETCD_CERT: /etc/tabletide/etcd-client/tls.crt
TDK_ETCD_KEY: /etc/tabletide/etcd-client/tls.key
{{- end }}
{{- with and (eq (last .) "worker") $etcd.workerLoginSecret | default $etcd.loginSecret }}
TDK_ETCD_USER: {secretKeyRef: {name: {{ quote . }}, key: username}}
TDK_ETCD_PASSWORD: {secretKeyRef: {name: {{ quote . }}, key: password}}
{{- end }}
{{- end }}

{{- define "tabletide.storeSettings" -}}
{{- $store := .Values.store }}
{{- if .Values.trial.enabled }}
{{- $s3 := list . "s3" }}
{{- $store = dict "url" "s3://tabletide/store" "region" "us-east-1"
      "endpoint" (printf "http://%s:9000" (include "tabletide.serviceHost" $s3))
      "existingSecret" (include "tabletide.componentName" $s3) }}
{{- end }}
TDK_STORE: {{ $store.url | quote }}
AWS_REGION: {{ $store.region | quote }}
{{- with $store.endpoint }}
AWS_ENDPOINT_URL: {{ quote . }}
AWS_ALLOW_HTTP: {{ hasPrefix "http://" . }}
{{- end }}
{{- with $store.existingSecret }}
AWS_ACCESS_KEY_ID: {secretKeyRef: {name: {{ quote . }}, key: AWS_ACCESS_KEY_ID}}
AWS_SECRET_ACCESS_KEY: {secretKeyRef: {name: {{ quote . }}, key: AWS_SECRET_ACCESS_KEY}}
{{- end }}
{{- end }}

{{/* A container's `env`: the chart's settings, the user's over them, and each name once. */}}
{{- define "tabletide.env" -}}
{{- $ := first . }}
{{- $env := include "tabletide.settings" . | fromYaml }}
{{- with $env.Error }}{{ fail . }}{{ end }}
{{- range list $.Values.env (get $.Values (last .)).env }}
{{- range $name, $value := . }}{{ $_ := set $env $name $value }}{{ end }}
{{- end }}
{{- range $name, $value := $env }}
- name: {{ quote $name }}
  {{- if kindIs "map" $value }}
  valueFrom: {{ toJson $value }}
  {{- else }}
  value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}
  {{- end }}
{{- end }}
{{- end }}

{{/* The folders of /etc/tabletide for a role, each with the only keys of a Secret that it shows. */}}
{{- define "tabletide.secretFiles" -}}
{{- $ := first . }}
{{- if $.Values.tls.enabled }}
tls: {secret: {{ (include "tabletide.certificate" . | fromYaml).secret | quote }}, keys: [tls.crt, tls.key]}
{{- $coordinators := include "tabletide.certificate" (list $ "coordinator") | fromYaml }}
{{- with $coordinators.caKey }}
ca: {secret: {{ quote $coordinators.secret }}, keys: [{{ quote . }}]}
{{- end }}
{{- end }}
{{- with $.Values.etcd.caSecret }}
etcd-ca: {secret: {{ quote . }}, keys: [ca.crt]}
{{- end }}
{{- with $.Values.etcd.clientSecret }}
etcd-client: {secret: {{ quote . }}, keys: [tls.crt, tls.key]}
{{- end }}
{{- end }}
