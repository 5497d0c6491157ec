apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "podrunner.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
  {{- with include "podrunner.warnings" . | trim }}
  annotations:
    # For tools that do not show the chart's notes.
    podrunner.dev/warnings: {{ quote . }}
  {{- end }}
spec:
  replicas: {{ int .Values.replicas }}
  # The next replica is ready before the last one hands its jobs over.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app: {{ include "gitlab-runner.fullname" . | quote }}
  template:
    metadata:
      {{- $annotations := dict "checksum/config" (include (print .Template.BasePath "/secret.yaml") . | sha256sum) }}
      {{- if .Values.metrics.enabled }}
      {{- $annotations = merge $annotations (dict "prometheus.io/scrape" "true" "prometheus.io/port" .Values.metrics.port) }}
      {{- end }}
      labels:
        {{- range $key, $value := merge (include "podrunner.labels" . | fromYaml) (.Values.podLabels | default dict) }}
        {{ quote $key }}: {{ include "podrunner.text" $value }}
        {{- end }}
      annotations:
        {{- range $key, $value := mergeOverwrite $annotations (.Values.podAnnotations | default dict) }}
        {{ quote $key }}: {{ include "podrunner.text" $value }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "podrunner.account" . | quote }}
      terminationGracePeriodSeconds: {{ int .Values.terminationGracePeriodSeconds }}
      # `register` takes settings from variables, which a Service's name could happen to match.
      enableServiceLinks: false
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      securityContext: {{ toJson .Values.podSecurityContext }}
      initContainers:
        - name: register
          command: [sh, -c, {{ .Files.Get "files/register.sh" | quote }}]
          terminationMessagePolicy: FallbackToLogsOnError
          {{- include "podrunner.container" . | nindent 10 }}
      containers:
        - name: runner
          command: [sh, -c, {{ .Files.Get "files/run.sh" | quote }}]
          {{- include "podrunner.container" . | nindent 10 }}
          ports:
            - {name: {{ quote .Values.metrics.portName }}, containerPort: {{ int .Values.metrics.port }}}
          readinessProbe:
            httpGet: {path: /health/ready, port: {{ int .Values.metrics.port }}}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /debug/process/state, port: {{ int .Values.metrics.port }}}
            timeoutSeconds: 5
            failureThreshold: 6
      volumes:
        - name: podrunner-config
          emptyDir: {medium: Memory}
        - name: podrunner-secrets
          projected:
            sources:
              - secret: {name: {{ include "gitlab-runner.fullname" . }}-config}
              {{- if and .Values.runners.secret (not .Values.runnerToken) }}
              - secret: {name: {{ tpl .Values.runners.secret . | quote }}}
              {{- end }}
              {{- with (.Values.runners.cache).secretName }}
              - secret: {name: {{ tpl . $ | quote }}}
              {{- end }}
              {{- range .Values.secrets }}
              - secret: {{ toJson . }}
              {{- end }}
        {{- with .Values.certsSecretName }}
        - name: podrunner-certs
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- range .Values.volumes }}
        - {{ toJson . }}
        {{- end }}
        # The running jobs' logs. A sizeLimit would have the kubelet evict the runner.
        - name: podrunner-tmp
          emptyDir: {}
