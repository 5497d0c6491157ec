{{/* One warning to a line. */}}
{{- define "podrunner.warnings" -}}
{{- with include "podrunner.unused" . }}
WARNING: these values have no effect in this chart: {{ . }}
{{- end }}
{{- if not .Values.rbac.create }}
WARNING: rbac.create is false, so the service account {{ include "podrunner.account" . }} has only the rights that you gave it. Without list on pods and secrets, an upgrade aborts the running jobs.
{{- else if and (include "podrunner.entries" . | fromJson).used.namespace_overwrite_allowed (not .Values.rbac.clusterWideAccess) }}
WARNING: namespace_overwrite_allowed lets jobs choose namespaces in which this chart grants no rights. Grant them there, or set rbac.clusterWideAccess=true.
{{- end }}
{{- if (.Values.sessionServer).enabled }}
{{- if not (or (include "podrunner.sessionAddress" .) (include "podrunner.wholeConfig" .)) }}
WARNING: the web terminal is off, as its address is not known. Set sessionServer.publicIP, and nodePort for a NodePort; or upgrade again once the Service {{ include "podrunner.sessionName" . }} has an address.
{{- end }}
{{- if or (gt (int .Values.replicas) 1) (include "podrunner.isOn" .Values.hpa) }}
WARNING: a web terminal opens only if the Service picks the replica that took the job. Use one replica, or `gitlab-runner shell`.
{{- end }}
{{- end }}
{{- end }}

{{/* Whether a value asks for anything: it is not empty, false, switched off, or a table of such values. */}}
{{- define "podrunner.isSet" -}}
{{- if not (kindIs "map" .) }}{{ if . }}true{{ end }}
{{- else if include "podrunner.isOn" . }}{{ range . }}{{ include "podrunner.isSet" . }}{{ end }}
{{- end }}
{{- end }}

{{/*
The paths of the values that are set and that nothing reads, each followed by a space, given (list VALUES USED TEXT PREFIX).
TEXT has all values, since one may be a template that reads another.
*/}}
{{- define "podrunner.unusedUnder" -}}
{{- $used := index . 1 }}
{{- $text := index . 2 }}
{{- $prefix := last . }}
{{- range $key, $value := first . }}
  {{- if not (hasKey $used $key) }}
    {{- if and (include "podrunner.isSet" $value) (not (regexMatch (print `\.Values\.` (regexQuoteMeta (print $prefix $key)) `\b`) $text)) }}
      {{- print $prefix $key " " }}
    {{- end }}
  {{- else if and (get $used $key) (kindIs "map" $value) }}
    {{- include "podrunner.unusedUnder" (list $value (get $used $key) $text (print $prefix $key ".")) }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "podrunner.unused" -}}
{{- /* A parent chart adds "global" and its switches to the values. */}}
{{- $values := omit .Values "global" "enabled" "install" }}
{{- $paths := include "podrunner.unusedUnder" (list $values (.Files.Get "files/used-values.yaml" | fromYaml) (toJson $values) "") | splitList " " | compact }}
{{- /* These are read, but another value has put them out of use. */}}
{{- $token := include "podrunner.token" . }}
{{- $overruled := dict
  "runnerRegistrationToken" (and .Values.runnerRegistrationToken (ne (toString .Values.runnerRegistrationToken) $token))
  "rbac.serviceAccountName" (and .Values.rbac.serviceAccountName (ne (tpl .Values.rbac.serviceAccountName .) (include "podrunner.account" .)))
  "runners.secret" (and .Values.runners.secret $token)
  "runners.configPath" (and .Values.runners.configPath (or .Values.runners.config .Values.runners.configOverride))
  "metrics.serviceMonitor" (and (.Values.metrics.serviceMonitor).enabled (not .Values.metrics.enabled))
  "metrics.podMonitor" (and (.Values.metrics.podMonitor).enabled (not .Values.metrics.enabled))
  "podLabels.app" (and (.Values.podLabels | default dict).app (ne (toString .Values.podLabels.app) (include "gitlab-runner.fullname" .))) }}
{{- if include "podrunner.wholeConfig" . }}
  {{- $defaults := dict "concurrent" "10" "checkInterval" "3" "logLevel" "info" "logFormat" "runner" "shutdown_timeout" "0" "connectionMaxAge" "" }}
  {{- range $key, $default := $defaults }}
    {{- $value := get $.Values $key }}
    {{- $_ := set $overruled $key (and $value (ne (toString $value) $default) (not (contains (print ".Values." $key) (toJson $values)))) }}
  {{- end }}
  {{- $_ := set $overruled "runners.config" (not (has (.Values.runners.config | default "" | nospace) (list "" `[[runners]][runners.kubernetes]image="alpine"`))) }}
{{- end }}
{{- range $path, $isOverruled := $overruled }}{{ if $isOverruled }}{{ $paths = append $paths $path }}{{ end }}{{ end }}
{{- $paths | sortAlpha | join ", " }}
{{- end }}
