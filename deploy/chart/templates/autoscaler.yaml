{{- if .Values.autoscaling.enabled }}
{{- if not (or .Values.autoscaling.queueMilliseconds .Values.autoscaling.cpuPercent) }}
{{- fail "autoscaling needs queueMilliseconds or cpuPercent" }}
{{- end }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ include "opserve.name" . }}
  labels: {{- include "opserve.labels" . | nindent 4 }}
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ include "opserve.name" . }}
  minReplicas: {{ .Values.replicas }}
  maxReplicas: {{ .Values.autoscaling.maxReplicas }}
  metrics:
    {{- with .Values.autoscaling.queueMilliseconds }}
    - type: Pods
      pods:
        metric: { name: opserve_queue_milliseconds }
        target: { type: AverageValue, averageValue: {{ quote . }} }
    {{- end }}
    {{- with .Values.autoscaling.cpuPercent }}
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: {{ . }} }
    {{- end }}
  # Near saturation, queue time grows much faster than load, so it overstates the replicas needed.
  behavior:
    scaleUp:
      policies:
        - { type: Percent, value: 50, periodSeconds: 60 }
{{- end }}
