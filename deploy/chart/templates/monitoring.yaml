{{- $labels := merge (include "opserve.labels" . | fromYaml) .Values.monitoring.labels }}
{{- if .Values.monitoring.serviceMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "opserve.name" . }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  # So the job is called opserve, as the alerts and the dashboard expect.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "opserve.selector" . | nindent 6 }}
  endpoints:
    - { port: http-metrics, interval: 15s }
{{- end }}
{{- with .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "opserve.name" $ }}
  labels: {{- toYaml $labels | nindent 4 }}
spec: {{- . | nindent 2 }}
{{- end }}
