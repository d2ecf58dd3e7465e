# One address. Each connection to it goes to one replica.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "opserve.name" . }}
  labels: {{- include "opserve.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "opserve.selector" . | nindent 4 }}
  ports:
    # To a service mesh, the port's name gives the protocol.
    - name: {{ if .Values.tls.secret }}tls{{ else }}grpc{{ end }}
      port: 8001
      targetPort: grpc
---
# The address of every ready replica, for callers that take them in turn. The metrics have no
# authentication, so they are only here, where they cannot leave the cluster.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "opserve.name" . }}-headless
  labels: {{- include "opserve.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "opserve.selector" . | nindent 4 }}
  ports:
    - name: {{ if .Values.tls.secret }}tls{{ else }}grpc{{ end }}
      port: 8001
      targetPort: grpc
    - name: http-metrics
      port: 8002
      targetPort: metrics
