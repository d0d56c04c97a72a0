replicas: 2

image:
  # Build it from the repository's Dockerfile, and push it where your cluster can pull it.
  repository: envoy-rls
  # The chart's appVersion unless set.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Give your own with --set-file policy=policy.yaml. A change needs no restart.
policy: |
  domain: default
  classes:
    api:
      routes: [/*]
      limits:
        - { per: sub or ip, limit: 100, window: 1m }
# A ConfigMap of policy files that you manage yourself, in place of the above.
existingPolicyConfigMap: ""

# A Secret that you create. The chart holds no secret itself.
secret:
  name: envoy-rls
  # Its key that hides identities in Redis's keys.
  keySecretKey: key-secret
  # Its key with Redis's password, or with the token when rest.url is set. Empty for no password.
  storeKey: ""

redis:
  # Without the password.
  url: redis://redis:6379
  # single, sentinel or cluster.
  mode: single
  # A Secret with ca.crt, for a rediss:// URL whose authority is not a public one.
  tlsSecret: ""
  # Whether that Secret also has tls.crt and tls.key to show Redis.
  clientCertificate: false

rest:
  # An Upstash database, in place of redis.
  url: ""

grpc:
  # A Secret with tls.crt and tls.key, which turns on TLS.
  tlsSecret: ""
  # Whether clients must show a certificate from that Secret's ca.crt.
  requireClientCertificate: false

# How a pod stops. Its grace period follows from these, so set them here and not in extraArgs.
drain:
  # From failing its health checks until it takes no more requests.
  seconds: 10
  # The longest that it then follows open requests. Those that outlast it go on, and lose their slots.
  streamsSeconds: 300

# More arguments and environment for serve, such as --key-prefix or OTEL_ variables.
extraArgs: []
extraEnv: []

networkPolicy:
  # Whoever reaches the gRPC port can spend anyone's budget.
  enabled: true
  grpcFrom:
    - namespaceSelector:
        matchLabels: { kubernetes.io/metadata.name: istio-system }
      podSelector:
        matchLabels: { istio: ingressgateway }
  # Who may read metrics and the status page.
  httpFrom:
    - namespaceSelector: {}

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

podDisruptionBudget:
  maxUnavailable: 1

# There is no CPU limit, since throttling would delay every request through the gateway.
resources:
  requests: { cpu: 250m, memory: 128Mi }
  limits: { memory: 512Mi }

podAnnotations: {}
nodeSelector: {}
tolerations: []
