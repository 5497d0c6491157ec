{{- if not (or .Values.runnerToken .Values.runners.secret .Values.secrets .Values.envVars) }}
{{- fail "runnerToken or runners.secret is required: use the glrt-... token from the runner's page in GitLab. A registration token will not do" }}
{{- end -}}
# A Secret, since runners.config may hold keys too.
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "gitlab-runner.fullname" . }}-config
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "podrunner.labels" . | nindent 4 }}
data:
  {{- $globals := printf "concurrent = %d\ncheck_interval = %d\nlog_level = %q\nlog_format = %q\n"
    (int .Values.concurrent) (int .Values.checkInterval) (.Values.logLevel | default "info") (.Values.logFormat | default "runner") }}
  podrunner-globals.toml: {{ b64enc $globals }}
  podrunner-template.toml: {{ include "podrunner.template" . | b64enc | quote }}
  {{- with .Values.runnerToken }}
  runner-token: {{ b64enc . }}
  {{- end }}
