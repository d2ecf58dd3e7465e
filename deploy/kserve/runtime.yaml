# Lets an InferenceService ask for the model format `opserve`. Set the image before you apply it.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: opserve
spec:
  supportedModelFormats:
    - { name: opserve, autoSelect: true }
  protocolVersions: [grpc-v2]
  annotations:
    prometheus.kserve.io/port: "8002"
    prometheus.kserve.io/path: /metrics
  containers:
    - name: kserve-container
      image: REPOSITORY:0.1.0
      # KServe's proxies speak plain HTTP/2 to the pod, so TLS and authentication are the job of the
      # gateway or the mesh.
      args:
        - --listen=0.0.0.0:8001
        - --metrics-listen=0.0.0.0:8002
        - --insecure
        - --log-format=json
        - --max-connection-age=60s
      # Knative allows one port, and takes this name to mean gRPC.
      ports:
        - { name: h2c, containerPort: 8001, protocol: TCP }
      readinessProbe:
        httpGet: { path: /readyz, port: 8002 }
      resources:
        requests: { cpu: "2", memory: 4Gi }
        limits: { cpu: "4", memory: 4Gi }
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: { drop: [ALL] }
        seccompProfile: { type: RuntimeDefault }
      volumeMounts:
        - { name: tmp, mountPath: /tmp }
  volumes:
    - { name: tmp, emptyDir: {} }
