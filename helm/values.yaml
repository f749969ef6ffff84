# docs/kubernetes.md explains these, and values.schema.json checks them.

# No image is published: build deploy/Dockerfile, and push it where your nodes can pull it.
image:
  repository: tabletide
  # The chart's appVersion if empty.
  tag: ""
  # Such as sha256:..., in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# What the objects' names start with. By default the release's name, then "-tabletide".
fullnameOverride: ""

# One etcd and one S3 server of the chart's own, with no replicas, backups or TLS.
# For real use turn it off, and set etcd.endpoints and store.url.
trial:
  enabled: true
  # The cluster's default if empty.
  storageClass: ""
  etcd:
    image: rancher/mirrored-coreos-etcd:v3.5.18
    size: 2Gi
    resources:
      requests: {cpu: 100m, memory: 128Mi}
      limits: {memory: 1Gi}
  s3:
    # A community build of MinIO.
    image: pgsty/minio:RELEASE.2026-08-04T00-00-00Z
    size: 20Gi
    resources:
      requests: {cpu: 100m, memory: 256Mi}
      limits: {memory: 2Gi}

etcd:
  # Such as [https://etcd-0.etcd:2379, https://etcd-1.etcd:2379].
  endpoints: []
  prefix: /tabletide
  # Whether the leader compacts etcd's history, which is that of every program that uses it.
  compaction: true
  # A Secret with ca.crt, if etcd's authority is not a public one.
  caSecret: ""
  # A Secret with tls.crt and tls.key, if etcd asks for a client certificate.
  clientSecret: ""
  # A Secret with username and password, if etcd asks for a login.
  loginSecret: ""
  # The same for workers, who need only read under the prefix. By default they use loginSecret.
  workerLoginSecret: ""

store:
  # Such as s3://bucket/prefix. The bucket must exist.
  url: ""
  region: us-east-1
  # The URL of a server other than Amazon's.
  endpoint: ""
  # A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
  # Without one, pods use the identity that the platform gives their service account.
  existingSecret: ""

auth:
  # A Secret with admin-token, worker-token and secret-key, each of 32 characters or more.
  # Without one, the chart makes them once, and keeps them through upgrades and an uninstall.
  existingSecret: ""

tls:
  # If false, tokens and data cross the cluster's network in the clear.
  enabled: true
  coordinator:
    # A Secret with tls.crt and tls.key. Without one, the chart makes an authority and a certificate.
    existingSecret: ""
    # Where that Secret holds the authority. Empty for a public one.
    caKey: ca.crt
    # The name that peers expect in the certificate. By default the Service's: NAME.NAMESPACE.svc.
    serverName: ""
    # More names and addresses for a certificate that the chart makes.
    extraNames: []
  # Workers serve only probes and metrics. They have a certificate apart, so that no function can
  # read the coordinators' key.
  worker:
    existingSecret: ""
    caKey: ca.crt
    serverName: ""

coordinator:
  # One leads. The others forward calls to it, and take over when it goes.
  replicas: 2
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 2Gi}
  scratch:
    size: 5Gi
    # How much of it holds files from the store.
    cacheSize: 2GiB
    # If set, each pod claims a volume of this class instead of using its node's disk.
    storageClass: ""
  disruptionBudget:
    enabled: true
    maxUnavailable: 1
  # As the top-level env, for this role alone.
  env: {}
  extraVolumes: []
  extraVolumeMounts: []
  podAnnotations: {}
  podLabels: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # By default, pods prefer different nodes and zones.
  topologySpreadConstraints: []

worker:
  replicas: 2
  # How many functions each runs at once.
  slots: 2
  # How long a worker that is told to stop may go on with its runs.
  drainSecs: 60
  # A run may use half of the memory limit.
  resources:
    requests: {cpu: 500m, memory: 1Gi}
    limits: {memory: 4Gi}
  # Holds the cache, each run's files, and the environments that functions ask for.
  scratch:
    size: 20Gi
    cacheSize: 10GiB
    storageClass: ""
  # Takes the place of replicas.
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 8
    # Of the CPU request.
    targetCPUUtilizationPercentage: 75
    # Every worker that leaves restarts its streams elsewhere, so shrink slowly.
    behavior:
      scaleDown:
        stabilizationWindowSeconds: 600
        policies: [{type: Pods, value: 1, periodSeconds: 120}]
  disruptionBudget:
    enabled: true
    maxUnavailable: 1
  env: {}
  extraVolumes: []
  extraVolumeMounts: []
  podAnnotations: {}
  podLabels: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []

# "::" where pods have IPv6 addresses.
bind: 0.0.0.0
# How long a silent leader or worker is waited for.
failoverSecs: 4
log:
  level: info
  format: json

# Variables for both roles, over the chart's own. Each is a value, or what a valueFrom would hold:
#   OTEL_EXPORTER_OTLP_ENDPOINT: http://collector.monitoring:4318
#   UV_INDEX_URL: {secretKeyRef: {name: packages, key: url}}
env: {}

service:
  type: ClusterIP
  # gRPC and Arrow Flight.
  port: 2457
  # The console, metrics and probes.
  httpPort: 2458
  annotations: {}

serviceAccount:
  create: true
  # By default, what the other objects' names start with.
  name: ""
  # Such as eks.amazonaws.com/role-arn.
  annotations: {}

# For the Prometheus operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
