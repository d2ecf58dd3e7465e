{{- if .Values.pipelines }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "opserve.name" . }}
  labels: {{- include "opserve.labels" . | nindent 4 }}
data:
  pipelines: |
    {{- range $name, $chain := .Values.pipelines }}
    {{ $name }} = {{ $chain | replace "\n" " " }}
    {{- end }}
{{- end }}
