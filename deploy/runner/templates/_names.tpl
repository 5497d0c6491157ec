{{/*
Objects, the selector and these templates are named as in GitLab's chart. So a release can be
upgraded from one chart to the other, and values that mention those names go on working.
*/}}
{{- define "gitlab-runner.name" -}}
{{ .Values.nameOverride | default "gitlab-runner" | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "gitlab-runner.fullname" -}}
{{- $name := include "gitlab-runner.name" . }}
{{- $joined := hasPrefix $name .Release.Name | ternary .Release.Name (print .Release.Name "-" $name) }}
{{- .Values.fullnameOverride | default $joined | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "gitlab-runner.gitlabUrl" -}}
{{ tpl (.Values.gitlabUrl | default "") . }}
{{- end }}

{{- define "gitlab-runner.secret" -}}
{{ tpl (.Values.runners.secret | default "") . | default (include "gitlab-runner.fullname" .) }}
{{- end }}

{{- define "podrunner.sessionName" -}}
{{ include "gitlab-runner.fullname" . | trunc 48 | trimSuffix "-" }}-session-server
{{- end }}

{{- define "podrunner.selector" -}}
{{ dict "app" (include "gitlab-runner.fullname" .) | toJson }}
{{- end }}

{{- define "podrunner.labels" -}}
app: {{ include "gitlab-runner.fullname" . | quote }}
release: {{ .Release.Name | quote }}
app.kubernetes.io/name: podrunner
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service | quote }}
{{- end }}

{{- define "podrunner.metadata" -}}
name: {{ include "gitlab-runner.fullname" . | quote }}
labels: {{- include "podrunner.labels" . | nindent 2 }}
{{- end }}

{{/* The chart's labels as JSON, with more of them, given (list $ LABELS). The selector's cannot change. */}}
{{- define "podrunner.labelsWith" -}}
{{- $top := first . }}
{{- include "podrunner.labelTexts" (list $top (include "podrunner.labels" $top | fromYaml) (last .) (include "podrunner.selector" $top | fromJson)) }}
{{- end }}

{{- define "podrunner.image" -}}
{{- $image := .Values.image | required "image is required: name the podrunner image that `make images` built" }}
{{- if kindIs "map" $image }}
  {{- $path := list $image.registry ($image.image | required "image.image is required") | compact | join "/" }}
  {{- $image = list $path ($image.tag | default "latest") | join ":" }}
{{- end }}
{{- if regexMatch "(^|/)(gitlab|gitlab-org)/gitlab-runner([:@]|$)" $image }}
  {{- fail (print "image is " $image ", which is GitLab Runner: name the podrunner image that `make images` built") }}
{{- end }}
{{- $image }}
{{- end }}

{{/* The account that the values name, if any. The keys under rbac are older names for the same. */}}
{{- define "podrunner.existingAccount" -}}
{{- $create := .Values.serviceAccount.create }}
{{- if not (kindIs "bool" $create | ternary $create .Values.rbac.create) }}
  {{- coalesce .Values.serviceAccount.name .Values.rbac.serviceAccountName | default "" }}
{{- end }}
{{- end }}

{{/* Never `default`: jobs run as that, and would have the runner's rights. */}}
{{- define "podrunner.account" -}}
{{- $name := tpl (coalesce (include "podrunner.existingAccount" .) .Values.serviceAccount.name .Values.rbac.generatedServiceAccountName (include "gitlab-runner.fullname" .)) . }}
{{- if eq $name "default" }}
  {{- fail "the runner cannot use the service account default, since jobs would have its rights: name another, or name none and set rbac.create=true" }}
{{- end }}
{{- $name }}
{{- end }}
