apiVersion: v2
name: opserve
description: Neural-network operators over gRPC, on GPUs and the CPU
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0" # For the preStop hook that sleeps.
