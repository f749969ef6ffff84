{{/*
A server of the trial: one pod with a volume at /data, its Service, and a policy that lets only this
release's pods in. Takes (list $ COMPONENT PORT CONTAINER), the last being a template's name.
*/}}
{{- define "tabletide.trialServer" -}}
{{- $ := first . }}
{{- $name := index . 1 }}
{{- $port := index . 2 }}
{{- $component := list $ $name }}
{{- $values := get $.Values.trial $name }}
{{- $metadata := include "tabletide.componentMetadata" $component }}
{{- $selector := include "tabletide.selector" $component -}}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- $metadata | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ include "tabletide.serviceName" $component }}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- $selector | nindent 8 }}
    spec:
      {{- include "tabletide.podBasics" $ | nindent 6 }}
      containers:
        - name: {{ $name }}
          image: {{ quote $values.image }}
          {{- include (last .) $ | nindent 10 }}
          ports:
            - {name: client, containerPort: {{ $port }}}
          resources: {{ toJson $values.resources }}
          securityContext: {{ toJson $.Values.securityContext }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {{- include "tabletide.claim" (dict "size" $values.size "storageClass" $.Values.trial.storageClass) | nindent 8 }}
---
apiVersion: v1
kind: Service
metadata: {{- $metadata | nindent 2 }}
spec:
  selector: {{- $selector | nindent 4 }}
  ports:
    - {name: client, port: {{ $port }}, targetPort: client}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- $metadata | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- $selector | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {{- include "tabletide.selector" (list $ "") | nindent 14 }}
      ports:
        - port: {{ $port }}
{{- end }}
