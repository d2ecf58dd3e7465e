image:
  repository: "" # Required: where you pushed the image that deploy/Dockerfile builds.
  tag: "" # The chart's appVersion, if empty.
  pullSecrets: [] # Names of Secrets.

# The chart needs TLS with tokens or client certificates, or else `insecure`. These are names of
# Secrets that you make. The server picks up changes to them without a restart.
tls:
  secret: "" # With the keys tls.crt and tls.key.
  clientCaSecret: "" # With the key ca.crt. Callers then need a certificate that it signed.
tokenSecret: "" # With the key `tokens`, which holds one a line.
insecure: false # Serves anyone who can reach the pods.

gpu:
  resource: nvidia.com/gpu # Or amd.com/gpu, gpu.intel.com/i915, and so on.
  count: 1 # For each replica, which does not start without a working GPU. 0 is the CPU alone.

# The server sizes its threads by the CPU limit, and admits requests up to a quarter of the memory
# limit.
resources:
  requests: { cpu: "2", memory: 4Gi }
  limits: { cpu: "4", memory: 4Gi }

replicas: 2 # The least, with autoscaling.

autoscaling:
  enabled: false
  maxReplicas: 8
  # The mean wait for a device. It needs the ServiceMonitor, and prometheus-adapter with
  # deploy/monitoring/prometheus-adapter.yaml. 0 turns it off.
  queueMilliseconds: 5
  # Of the CPU request. Small requests run at once on the CPU and never queue, so only this shows
  # their load. It needs metrics-server. 0 turns it off.
  cpuPercent: 80

# Replicas that a node drain or an update may stop at once. With 0, an update needs a spare GPU and
# no node can be drained.
maxUnavailable: 1

# A stopping pod serves on for drainSeconds, while its address leaves the Services and DNS. It then
# has graceSeconds to finish what it has accepted.
drainSeconds: 10
graceSeconds: 25

maxConnectionAge: 60s # Callers reconnect this often, so that new replicas get traffic.

pipelines: {} # Named chains, such as  classify: softmax | top_k(k=5)
extraArgs: [] # Other flags of opserved, such as --max-request-bytes=64MiB

service:
  type: ClusterIP
  annotations: {}

# For the Prometheus Operator.
monitoring:
  serviceMonitor: false
  alerts: "" # --set-file monitoring.alerts=deploy/monitoring/alerts.yaml
  labels: {} # Those by which your Prometheus selects both.

runtimeClassName: "" # `nvidia`, where that is not the nodes' default runtime.
supplementalGroups: [] # The nodes' group for /dev/dri/renderD128, with Mesa's drivers.
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
