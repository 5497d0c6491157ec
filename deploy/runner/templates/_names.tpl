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

{{/* Empty unless the chart makes the service account. */}}
{{- define "podrunner.createsAccount" -}}
{{- $create := .Values.serviceAccount.create }}
{{- if kindIs "bool" $create | ternary $create .Values.rbac.create }}true{{ end }}
{{- end }}

{{/* The keys under rbac are older names for the same. */}}
{{- define "podrunner.account" -}}
{{- if include "podrunner.createsAccount" . }}
  {{- coalesce .Values.serviceAccount.name .Values.rbac.generatedServiceAccountName (include "gitlab-runner.fullname" .) }}
{{- else }}
  {{- coalesce .Values.serviceAccount.name .Values.rbac.serviceAccountName "default" }}
{{- end }}
{{- end }}
