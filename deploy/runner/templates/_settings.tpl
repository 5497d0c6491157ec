{{/* The TOML that holds the entries. It is empty if they come from runners.configPath. */}}
{{- define "podrunner.template" -}}
{{ tpl (.Values.runners.configOverride | default .Values.runners.config | default "") . }}
{{- end }}

{{/* The file that is the whole config, if the values give one. */}}
{{- define "podrunner.wholeConfig" -}}
{{- if .Values.runners.configOverride }}/secrets/podrunner-template.toml
{{- else if not .Values.runners.config }}{{ tpl (.Values.runners.configPath | default "") . }}
{{- end }}
{{- end }}

{{- define "podrunner.defaultNamespace" -}}
{{ .Values.runners.jobNamespace | default .Release.Namespace }}
{{- end }}

{{/*
What the chart must know of the entries, as JSON, given (dict "toml" "env" "home" "namespace"). It sees them
as `gitlab-runner configure` will: keys have any letter case, and a variable wins over its key.

  namespaces  each entry's
  used        the keys of [runners.kubernetes] that some entry sets, and that need a right
  lacking     url and token, if some entry has none of its own
*/}}
{{- define "podrunner.read" -}}
{{- $parsed := .toml | fromToml }}
{{- $entries := ($parsed | toJson | lower | fromJson).runners | default (list dict) }}
{{- $out := dict "error" $parsed.Error "namespaces" list "used" dict "lacking" dict }}
{{- if not (kindIs "slice" $entries) }}
  {{- $_ := set $out "error" "it needs the line [[runners]] above each entry" }}
  {{- $entries = list }}
{{- end }}
{{- range $entry := $entries }}
  {{- $settings := kindIs "map" $entry.kubernetes | ternary $entry.kubernetes dict }}
  {{- range $.env }}
    {{- $value := eq (dig "valueFrom" "fieldRef" "fieldPath" "" .) "metadata.namespace" | ternary $.home .value }}
    {{- if and (hasPrefix "KUBERNETES_" .name) $value }}{{ $_ := set $settings (trimPrefix "KUBERNETES_" .name | lower) $value }}{{ end }}
  {{- end }}
  {{- $_ := set $out "namespaces" (append $out.namespaces ($settings.namespace | default $.namespace | toString)) }}
  {{- range $key := list "namespace_per_job" "namespace_overwrite_allowed" "pod_disruption_budget" "resource_availability_check_max_attempts" }}
    {{- if not (has (get $settings $key | toString | lower) (list "" "false" "0")) }}{{ $_ := set $out.used $key true }}{{ end }}
  {{- end }}
  {{- if or $settings.workspaces $settings.workspaces_size }}{{ $_ := set $out.used "workspaces" true }}{{ end }}
  {{- if not $entry.url }}{{ $_ := set $out.lacking "url" true }}{{ end }}
  {{- if not (or $entry.token $entry.token_file) }}{{ $_ := set $out.lacking "token" true }}{{ end }}
{{- end }}
{{- toJson $out }}
{{- end }}

{{/* podrunner.read for this release. */}}
{{- define "podrunner.entries" -}}
{{- $read := include "podrunner.read" (dict "toml" (include "podrunner.template" .) "env" (include "podrunner.givenEnv" . | fromJsonArray)
  "home" .Release.Namespace "namespace" (include "podrunner.defaultNamespace" .)) }}
{{- with (fromJson $read).error }}
  {{- fail (printf "runners.%s cannot be read: %s" (empty $.Values.runners.configOverride | ternary "config" "configOverride") .) }}
{{- end }}
{{- $read }}
{{- end }}

{{- define "podrunner.globals" -}}
concurrent = {{ .Values.concurrent | default 10 | int }}
check_interval = {{ .Values.checkInterval | int }}
log_level = {{ .Values.logLevel | default "info" | quote }}
log_format = {{ .Values.logFormat | default "runner" | quote }}
shutdown_timeout = {{ .Values.shutdown_timeout | int }}
{{- with .Values.connectionMaxAge }}
connection_max_age = {{ quote . }}
{{- end }}
{{- with include "podrunner.sessionAddress" . }}
[session_server]
listen_address = ":{{ int $.Values.sessionServer.internalPort }}"
advertise_address = {{ quote . }}
session_timeout = {{ int $.Values.sessionServer.timeout }}
{{- end }}
{{ end }}

{{/* Where GitLab reaches the web terminal. It is empty if that is off, or if the address is not known yet. */}}
{{- define "podrunner.sessionAddress" -}}
{{- $session := .Values.sessionServer }}
{{- if ($session).enabled }}
  {{- $name := include "podrunner.sessionName" . }}
  {{- $host := tpl ($session.publicIP | default $session.loadBalancerIP | default "") . }}
  {{- $port := int $session.externalPort }}
  {{- if ($session.ingress).enabled }}
    {{- $host = include "podrunner.sessionIngressHost" . }}
    {{- $port = 443 }}
  {{- else if eq $session.serviceType "NodePort" }}
    {{- $port = int $session.nodePort }}
  {{- else if and (not $host) (eq $session.serviceType "ClusterIP") }}
    {{- $host = printf "%s.%s.svc" $name .Release.Namespace }}
  {{- else if not $host }}
    {{- range lookup "v1" "Service" .Release.Namespace $name | dig "status" "loadBalancer" "ingress" list }}
      {{- $host = .ip | default .hostname }}
    {{- end }}
  {{- end }}
  {{- if and $host $port }}{{ contains ":" $host | ternary (print "[" $host "]") $host }}:{{ $port }}{{ end }}
{{- end }}
{{- end }}

{{- define "podrunner.sessionIngressHost" -}}
{{- $session := .Values.sessionServer }}
{{- tpl ($session.ingress.host | default $session.publicIP | required "sessionServer.ingress.host is required: name the host at which GitLab reaches the Ingress") . }}
{{- end }}

{{/* The runner's token, if the values hold it. */}}
{{- define "podrunner.token" -}}
{{- $other := .Values.runnerRegistrationToken | default "" }}
{{- .Values.runnerToken | default (contains "glrt-" $other | ternary $other "") }}
{{- end }}
