# opserve on one NVIDIA GPU. It has no storageUri, because a request's model name is the computation.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: opserve
  labels:
    # The runtime authenticates nobody, so this gets no route from outside the cluster.
    networking.kserve.io/visibility: cluster-local
    networking.knative.dev/visibility: cluster-local
spec:
  predictor:
    model:
      modelFormat: { name: opserve }
      protocolVersion: grpc-v2
      env:
        - { name: OPSERVE_REQUIRE_GPU, value: "1" }
      # KServe puts its own small defaults in place of any that are left out here.
      resources:
        requests: { cpu: "2", memory: 4Gi }
        limits: { cpu: "4", memory: 4Gi, nvidia.com/gpu: "1" }
