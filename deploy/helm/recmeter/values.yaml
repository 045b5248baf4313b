# Replicas share nothing. A run's tasks are spread over those whose addresses its job was given.
replicas: 1

image:
  # Where you pushed the image of deploy/Dockerfile.
  repository: recmeter
  # By default the chart's appVersion with -gpu, or with -cpu if gpu.count is 0.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

gpu:
  # For each replica. 0 selects the CPU engine; raise `resources` to hold the windows then.
  count: 1
  resourceName: nvidia.com/gpu

# More flags for recmeterd, such as ["--num-runtimes=2"].
extraArgs: []

tokens:
  # A Secret with the files of deploy/make-secrets.sh. By default the chart makes one, and keeps it across upgrades.
  # To make your own: kubectl create secret generic NAME --from-file FOLDER
  existingSecret: ""

tls:
  # A Secret with tls.crt and tls.key. It turns TLS on, for the metrics too. The certificate must name the replicas,
  # as *.recmeter.ml.svc does. Kubernetes' gRPC probes cannot do TLS, so they then only connect to the port.
  existingSecret: ""
  # Also require client certificates, signed by that Secret's ca.crt.
  requireClientCertificates: false

persistence:
  # Without it a replica's runs end with its pod.
  enabled: true
  size: 100Gi
  # By default the cluster's.
  storageClass: ""

# How long a replica may take to recover its runs. One that is killed twice while loading a run quarantines that run.
recoverySeconds: 1800

serviceMonitor:
  # Needs the Prometheus Operator.
  enabled: false
  interval: 15s
  labels: {}
  # With TLS, how Prometheus checks a replica. By default it trusts the ca.crt of tls.existingSecret, and expects the
  # first replica's name, such as recmeter-0.recmeter.ml.svc.
  tlsConfig: {}

resources:
  requests: {cpu: "2", memory: 4Gi}

podAnnotations: {}
podLabels: {}
# The pods meet the `restricted` security standard. What the daemon stores is private to runAsUser, so change the files'
# owner if you change that.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}

affinity: {}
nodeSelector: {}
priorityClassName: ""
runtimeClassName: ""
tolerations: []
