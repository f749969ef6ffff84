{{- /* The rules between values, which the schema could only state with a poor message. */}}
{{- $etcd := .Values.etcd }}
{{- $store := .Values.store }}
{{- if .Values.trial.enabled }}
  {{- if or $etcd.endpoints $etcd.caSecret $etcd.clientSecret $etcd.loginSecret $etcd.workerLoginSecret $store.url $store.endpoint $store.existingSecret }}
    {{- fail "The trial brings its own etcd and S3 server, so yours would not be used. Set trial.enabled=false." }}
  {{- end }}
{{- else if not (and $etcd.endpoints $store.url) }}
  {{- fail "Without the trial, set both etcd.endpoints and store.url." }}
{{- end }}

{{- with .Values.worker }}
  {{- if and .autoscaling.enabled (gt (int .autoscaling.minReplicas) (int .autoscaling.maxReplicas)) }}
    {{- fail "worker.autoscaling.minReplicas is above maxReplicas." }}
  {{- end }}
{{- end }}

{{- range list .Values.env .Values.worker.env }}
  {{- if or (hasKey . "TDK_ADMIN_TOKEN") (hasKey . "TDK_SECRET_KEY") }}
    {{- fail "Workers must not get TDK_ADMIN_TOKEN or TDK_SECRET_KEY. Give them in auth.existingSecret." }}
  {{- end }}
  {{- if hasKey . "TDK_DRAIN_SECS" }}
    {{- fail "Set worker.drainSecs instead of TDK_DRAIN_SECS, so that Kubernetes waits as long." }}
  {{- end }}
{{- end }}

{{- /* Kubernetes evicts a pod that outgrows its scratch volume. */}}
{{- $mebibytes := dict "M" 0.95367 "G" 953.67 "T" 953674 "Mi" 1 "Gi" 1024 "Ti" 1048576 }}
{{- range $role := list "coordinator" "worker" }}
  {{- $scratch := (get $.Values $role).scratch }}
  {{- $size := mulf (regexFind "[0-9.]+" $scratch.size) (get $mebibytes (regexFind "[MGT]i?" $scratch.size)) }}
  {{- $cache := mulf (regexFind "[0-9]+" $scratch.cacheSize) (get $mebibytes (regexFind "[MGT]i" $scratch.cacheSize)) }}
  {{- if ge $cache $size }}
    {{- fail (printf "%s.scratch.cacheSize must be less than its size, %s." $role $scratch.size) }}
  {{- end }}
{{- end }}
