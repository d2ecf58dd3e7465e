{{/* Helm allows a release 53 characters, so this and "-headless" fit a Service's 63. */}}
{{- define "opserve.name" -}}
{{ contains "opserve" .Release.Name | ternary .Release.Name (print "opserve-" .Release.Name) | trunc 54 | trimSuffix "-" }}
{{- end }}

{{- define "opserve.selector" -}}
app.kubernetes.io/name: opserve
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{- define "opserve.labels" -}}
{{ include "opserve.selector" . }}
app.kubernetes.io/version: {{ quote .Chart.AppVersion }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Refuses now what the server would refuse in every pod. */}}
{{- define "opserve.checkSecurity" -}}
{{- $authenticated := or .tokenSecret .tls.clientCaSecret }}
{{- if and $authenticated (not .tls.secret) }}
{{- fail "tokenSecret and tls.clientCaSecret need tls.secret" }}
{{- else if not (or $authenticated .insecure) }}
{{- fail "set tls.secret with tokenSecret or tls.clientCaSecret, or set insecure=true if only trusted callers can reach the pods" }}
{{- end }}
{{- end }}

{{- define "opserve.args" -}}
- --listen=0.0.0.0:8001
- --metrics-listen=0.0.0.0:8002
- --log-format=json
- --grace-period={{ .graceSeconds }}s
- --max-connection-age={{ .maxConnectionAge }}
- {{ if .gpu.count }}--require-gpu{{ else }}--backend=cpu{{ end }}
{{- if .tls.secret }}
- --tls-cert=/etc/opserve/tls.crt
- --tls-key=/etc/opserve/tls.key
{{- end }}
{{- if .tls.clientCaSecret }}
- --tls-client-ca=/etc/opserve/ca.crt
{{- end }}
{{- if .tokenSecret }}
- --token-file=/etc/opserve/tokens
{{- end }}
{{- if .insecure }}
- --insecure
{{- end }}
{{- if .pipelines }}
- --pipelines=/etc/opserve/pipelines
{{- end }}
{{- range .extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}

{{/* The sources of the files that opserve.args names. */}}
{{- define "opserve.files" -}}
{{- with .Values.tls.secret }}
- secret:
    name: {{ quote . }}
    items: [{ key: tls.crt, path: tls.crt }, { key: tls.key, path: tls.key }]
{{- end }}
{{- with .Values.tls.clientCaSecret }}
- secret:
    name: {{ quote . }}
    items: [{ key: ca.crt, path: ca.crt }]
{{- end }}
{{- with .Values.tokenSecret }}
- secret:
    name: {{ quote . }}
    items: [{ key: tokens, path: tokens }]
{{- end }}
{{- if .Values.pipelines }}
- configMap:
    name: {{ include "opserve.name" . }}
    items: [{ key: pipelines, path: pipelines }]
{{- end }}
{{- end }}
