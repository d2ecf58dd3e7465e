{{- include "opserve.checkSecurity" .Values }}
{{- $files := include "opserve.files" . | trim }}
{{- $resources := deepCopy .Values.resources }}
{{- if .Values.gpu.count }}
{{- $resources = merge $resources (dict "limits" (dict .Values.gpu.resource .Values.gpu.count)) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "opserve.name" . }}
  labels: {{- include "opserve.labels" . | nindent 4 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: {{ .Values.maxUnavailable }}
  selector:
    matchLabels: {{- include "opserve.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "opserve.labels" . | nindent 8 }}
      annotations:
        {{- /* The server reads its pipelines once, so a change has to replace the pods. */}}
        checksum/pipelines: {{ toJson .Values.pipelines | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      automountServiceAccountToken: false
      {{- /* They would add variables called OPSERVE_*, where the server looks for flags. */}}
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds .Values.graceSeconds 5 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        supplementalGroups: {{ toJson .Values.supplementalGroups }}
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: opserve
          image: "{{ required "set image.repository to where you pushed the image" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          args: {{- include "opserve.args" .Values | nindent 12 }}
          ports:
            - { name: grpc, containerPort: 8001 }
            - { name: metrics, containerPort: 8002 }
          {{- /* The kubelet's gRPC probe cannot speak TLS. This port is always plain HTTP. */}}
          startupProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
          lifecycle:
            preStop:
              sleep: { seconds: {{ .Values.drainSeconds }} }
          resources: {{- toYaml $resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
            {{- if $files }}
            - { name: files, mountPath: /etc/opserve, readOnly: true }
            {{- end }}
      volumes:
        - { name: tmp, emptyDir: {} }
        {{- if $files }}
        - name: files
          projected:
            defaultMode: 0440
            sources: {{- $files | nindent 14 }}
        {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "opserve.selector" . | nindent 14 }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $key, $value := pick .Values "runtimeClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
