{{- $port := int .Values.metrics.port -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "gitlab-runner.fullname" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ include "podrunner.labelsWith" (list . .Values.deploymentLabels) }}
  annotations:
    {{- range $key, $value := include "podrunner.texts" (list . .Values.deploymentAnnotations) | fromJson }}
    {{ quote $key }}: {{ toJson $value }}
    {{- end }}
    # For the next upgrade.
    podrunner.dev/namespaces: {{ (include "podrunner.entries" . | fromJson).namespaces | join " " | quote }}
    podrunner.dev/previous-namespaces: {{ include "podrunner.previousNamespaces" . | quote }}
    {{- with include "podrunner.warnings" . | trim }}
    # For tools that do not show the chart's notes.
    podrunner.dev/warnings: {{ quote . }}
    {{- end }}
spec:
  {{- if not (include "podrunner.isOn" .Values.hpa) }}
  replicas: {{ include "podrunner.text" .Values.replicas | default "1" }}
  {{- end }}
  revisionHistoryLimit: {{ include "podrunner.text" .Values.revisionHistoryLimit | default "10" }}
  strategy: {{ .Values.strategy | default (dict "type" "RollingUpdate" "rollingUpdate" (dict "maxSurge" 1 "maxUnavailable" 0)) | toJson }}
  selector:
    matchLabels: {{ include "podrunner.selector" . }}
  template:
    metadata:
      labels: {{ include "podrunner.labelsWith" (list . .Values.podLabels) }}
      {{- /* The token is left out: the runner reads a new one with no restart. */}}
      {{- $annotations := dict "checksum/config" (print (include "podrunner.files" .) (toJson .Values.configMaps) | sha256sum) }}
      {{- if .Values.metrics.enabled }}
      {{- $annotations = merge $annotations (dict "prometheus.io/scrape" "true" "prometheus.io/port" $port) }}
      {{- end }}
      annotations: {{ include "podrunner.texts" (list . $annotations .Values.podAnnotations) }}
    spec:
      {{- include "podrunner.podSpec" . | nindent 6 }}
      terminationGracePeriodSeconds: {{ include "podrunner.text" .Values.terminationGracePeriodSeconds | default "60" }}
      {{- range $key := list "affinity" "topologySpreadConstraints" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{ include "podrunner.filled" (list $ .) }}
      {{- end }}
      {{- end }}
      containers:
        - name: runner
          {{- include "podrunner.container" (list . "files/run.sh") | nindent 10 }}
          {{- with .Values.deploymentLifecycle }}
          lifecycle: {{ toJson . }}
          {{- end }}
          ports:
            - {name: {{ quote .Values.metrics.portName }}, containerPort: {{ $port }}}
            {{- if (.Values.sessionServer).enabled }}
            - {name: session-server, containerPort: {{ int .Values.sessionServer.internalPort }}}
            {{- end }}
          {{- $timeout := .Values.probeTimeoutSeconds | default 5 | int }}
          {{- $alive := dict "path" "/debug/process/state" "port" $port }}
          {{- if .Values.preEntrypointScript }}
          # The script may take ten minutes.
          startupProbe: {httpGet: {{ toJson $alive }}, periodSeconds: 1, timeoutSeconds: {{ $timeout }}, failureThreshold: 600}
          {{- end }}
          {{- $probes := dict "livenessProbe" (dict "httpGet" $alive "failureThreshold" 6)
            "readinessProbe" (dict "httpGet" (dict "path" "/health/ready" "port" $port) "periodSeconds" 2) }}
          {{- $used := .Files.Get "files/used-values.yaml" | fromYaml }}
          {{- range $name, $probe := $probes }}
            {{- $_ := set $probe "timeoutSeconds" $timeout }}
            {{- range $key, $value := get $.Values $name | default dict }}
              {{- if and $value (hasKey (get $used $name) $key) }}{{ $_ := set $probe $key (int $value) }}{{ end }}
            {{- end }}
          {{ $name }}: {{ toJson $probe }}
          {{- end }}
        {{- range .Values.extraContainers }}
        - {{ include "podrunner.filled" (list $ .) }}
        {{- end }}
      volumes: {{ include "podrunner.volumes" . }}
