{{- define "tabletide.trialEtcd" -}}
command:
  - etcd
  - --data-dir=/data/etcd
  - --listen-client-urls=http://0.0.0.0:2379
  - --advertise-client-urls=http://{{ include "tabletide.serviceHost" (list . "etcd") }}:2379
  - --listen-peer-urls=http://127.0.0.1:2380
readinessProbe:
  httpGet: {path: /health, port: client}
  periodSeconds: 5
  timeoutSeconds: 5
{{- end }}

{{- if .Values.trial.enabled }}
{{ include "tabletide.trialServer" (list . "etcd" 2379 "tabletide.trialEtcd") }}
{{- end }}
