apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "opserve.name" . }}
  labels: {{- include "opserve.labels" . | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.maxUnavailable }}
  # A replica that has lost its GPU must not block the drain of its node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "opserve.selector" . | nindent 6 }}
