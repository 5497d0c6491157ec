{{/*
The value of a key of [runners.kubernetes], given (list $ KEY), as `register` will see it:
its variable in envVars wins over runners.config. Empty if the key is unset or false.
*/}}
{{- define "podrunner.setting" -}}
{{- $top := first . }}
{{- $key := last . }}
{{- $line := printf `(?im)(?:^|[{,])[ \t]*(?:kubernetes\.)?"?%s"?[ \t]*=[ \t]*["']?([^"'\s#,}]*)` $key }}
{{- $value := regexReplaceAll $line (regexFind $line (include "podrunner.template" $top)) "${1}" }}
{{- range $top.Values.envVars }}
  {{- if and (eq .name (print "KUBERNETES_" (upper $key))) (hasKey . "value") }}{{ $value = toString .value }}{{ end }}
{{- end }}
{{- if ne $value "false" }}{{ $value }}{{ end }}
{{- end }}

{{- define "podrunner.template" -}}
{{ tpl .Values.runners.config . }}
{{- end }}

{{- define "podrunner.jobNamespace" -}}
{{ include "podrunner.setting" (list . "namespace") | default "default" }}
{{- end }}
