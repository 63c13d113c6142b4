# An install needs image.repository and one of the values under auth.

image:
  # Where you pushed the image that the Dockerfile builds.
  repository: ""
  # By default, the chart's appVersion.
  tag: ""
  # "sha256:...", which outranks the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The name of the workload and the Service. By default, the release's name,
# with "-tensorkeep" added unless it has that word.
fullnameOverride: ""

# The server follows changes to these Secrets, and to tls.secret, as it runs.
auth:
  # A Secret whose key tokens.json is the file of `tensorkeep token create`.
  tokensSecret: ""
  # A Secret whose key ca.crt signs the certificates that clients must show.
  clientCaSecret: ""
  # Run with neither: whoever reaches the server can read and delete everything.
  allowUnauthenticated: false
  # Let a token that can only read attach on a GPU, where it could change the
  # weights that other attached processes see.
  trustGpuReaders: false

tls:
  # A Secret with the keys tls.crt and tls.key.
  secret: ""
  # For the backup and the pull example: a Secret whose key ca.crt signs that
  # certificate, unless a public authority does. It may be the same Secret.
  caSecret: ""
  # For them too: a name in the certificate, if it lacks SERVICE.NAMESPACE.svc.
  serverName: ""
  # Let them send their tokens without TLS, as where a service mesh encrypts.
  plaintext: false

# The server's flags, in camel case: add `defaultQuota: 500Gi` for
# --default-quota. The memory limit and the grace period follow these four.
server:
  cacheSize: 2Gi
  decodeMemory: 2Gi
  maxStreams: 128
  drainTimeout: 20s

# Memory is worked out from the values above. A limit below that is refused.
resources:
  requests:
    cpu: 500m

gpu:
  count: 0
  resourceName: nvidia.com/gpu
  # A ResourceClaimTemplate of yours that gives `count` GPUs, in place of that
  # resource. Only then can a sidecar attach on them, with
  # `resources: {claims: [{name: gpu}]}`.
  claimTemplate: ""

# Stateless replicas over your PostgreSQL and S3, in place of one server with a volume.
cluster:
  enabled: false
  # With autoscaling, the fewest.
  replicas: 3
  autoscaling:
    # 0 for none.
    maxReplicas: 0
    # Of resources.requests.cpu.
    cpuPercent: 80
  # How many a node's drain may stop at once; with GPUs, an update too.
  maxUnavailable: 1
  catalog:
    # A Secret with the URL, postgresql://USER:PASSWORD@HOST/DATABASE, under this key.
    secret: ""
    key: uri
    # For each replica.
    connections: 8
  # s3://BUCKET/PREFIX
  packs: ""
  s3:
    # A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Leave it empty if
    # serviceAccountName has a role.
    secret: ""
    # By default, Amazon's.
    endpoint: ""
    region: ""
    # path or virtual.
    addressing: ""
    instanceMetadata: false
  # A Secret whose key ca.crt has the authorities of both engines, if they are private.
  caSecret: ""
  # Of the node's disk, for each replica.
  diskCacheSize: 10Gi

# The claim outlives the release. It must be a block or local volume, not NFS.
persistence:
  size: 100Gi
  # By default, the cluster's. "" binds a volume that has no class.
  storageClass: null
  # A claim of your own, such as one that holds a restored backup.
  existingClaim: ""

# For gRPC. Metrics are on a second, headless Service.
service:
  type: ClusterIP
  port: 7450
  annotations: {}

# For Hugging Face's clients, on a second port of that Service.
http:
  enabled: false
  port: 7452
  ingress:
    # Such as models.example.com; empty for no Ingress. Add its controller to
    # networkPolicy.clients.
    host: ""
    className: ""
    # A Secret with the certificate for that name.
    tlsSecret: ""
    # Uploads need no limit on a body's size, and commits a long timeout.
    annotations: {}

# Set this where the pods' first address is IPv6.
ipv6: false

# The server's pod may connect to nothing, and only these peers to it.
networkPolicy:
  enabled: true
  # To gRPC and HTTP: the pods of this namespace.
  clients:
    - podSelector: {}
  # To the metrics: the pods of any namespace.
  scrapers:
    - namespaceSelector: {}
  # Rules for what sidecars need. Replicas may connect anywhere until you give
  # rules here, which must then allow DNS, PostgreSQL and S3.
  egress: []

# Needs the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

# A CronJob that runs `tensorkeep backup`.
backup:
  # Such as "0 3 * * *"; empty for none.
  schedule: ""
  # The claim to write to, which you make.
  claim: ""
  # A Secret whose key token has admin rights on '*'.
  tokenSecret: ""
  # A Secret with tls.crt and tls.key, if auth.clientCaSecret is set.
  certSecret: ""
  resources:
    requests:
      cpu: 100m
      memory: 256Mi

# A Deployment to copy from, whose init container pulls a model.
pullExample:
  # Such as team/bert:prod; empty for none.
  ref: ""
  # As for the backup, but read rights are enough.
  tokenSecret: ""
  certSecret: ""

# For every pod of the chart. They meet the restricted Pod Security level.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  # Or else every start would walk the whole store.
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

# Replaces the server with a Job that rebuilds its catalog from the packs.
recover: false

# For the server's pod.
startupTimeoutSeconds: 600
podLabels: {}
podAnnotations: {}
nodeSelector: {}
affinity: {}
tolerations: []
priorityClassName: ""
runtimeClassName: ""
serviceAccountName: ""
extraEnv: []
# Containers beside the server, which can attach to its host memory; for its GPUs,
# see gpu.claimTemplate.
sidecars: []
extraVolumes: []
