{{- $lacking := (include "podrunner.entries" . | fromJson).lacking }}
{{- $variables := dict }}
{{- range include "podrunner.givenEnv" . | fromJsonArray }}{{ $_ := set $variables .name true }}{{ end }}
{{- /* What is in these cannot be seen from here. */}}
{{- $unseen := or .Values.extraEnvFromRefs (and (include "podrunner.wholeConfig" .) (not .Values.runners.configOverride)) }}
{{- if and $lacking.url (not (or .Values.gitlabUrl $variables.CI_SERVER_URL $unseen)) }}
{{- fail "gitlabUrl is required, such as https://gitlab.example.com" }}
{{- end }}
{{- $elsewhere := or .Values.runners.secret .Values.secrets $variables.CI_SERVER_TOKEN $variables.REGISTRATION_TOKEN $unseen
  (and (not .Values.runnerRegistrationToken) (or .Values.extraObjects (lookup "v1" "Secret" .Release.Namespace (include "gitlab-runner.secret" .)))) }}
{{- if and $lacking.token (not (or (include "podrunner.token" .) $elsewhere)) }}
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
  {{- include "podrunner.files" . | nindent 2 }}
  {{- with include "podrunner.token" . }}
  runner-token: {{ b64enc . }}
  {{- end }}
{{- with .Values.configMaps }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "podrunner.metadata" $ | nindent 2 }}
  namespace: {{ $.Release.Namespace | quote }}
data:
  {{- range $name, $content := . }}
  {{ quote $name }}: {{ include "podrunner.text" $content | toJson }}
  {{- end }}
{{- end }}

{{- /* What a pod reads only at its start. */}}
{{- define "podrunner.files" -}}
podrunner-configure: {{ .Files.Get "files/configure.sh" | b64enc }}
podrunner-globals.toml: {{ include "podrunner.globals" . | b64enc }}
podrunner-template.toml: {{ include "podrunner.template" . | b64enc | quote }}
{{- with .Values.preEntrypointScript }}
podrunner-pre-entrypoint: {{ include "podrunner.filled" (list $ (list .)) | fromJsonArray | first | replace "\r\n" "\n" | b64enc }}
{{- end }}
{{- end }}
