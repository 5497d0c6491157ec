{{/* A scalar as text. toString would write a large number with an exponent. */}}
{{- define "podrunner.text" -}}
{{ if kindIs "float64" . }}{{ toJson . }}{{ else if not (kindIs "invalid" .) }}{{ toString . }}{{ end }}
{{- end }}

{{/*
A value as JSON, given (list $ VALUE), with the Helm templates in its strings filled in. A string is one only
if it names an object of Helm's, so that the templates of other programs, such as Vault's agent, stay text.
*/}}
{{- define "podrunner.filled" -}}
{{- $top := first . }}
{{- $value := last . }}
{{- if kindIs "map" $value }}
  {{- $members := list }}
  {{- range $key, $member := $value }}{{ $members = append $members (print (toJson $key) ":" (include "podrunner.filled" (list $top $member))) }}{{ end }}
  {{- print "{" (join "," $members) "}" }}
{{- else if kindIs "slice" $value }}
  {{- $members := list }}
  {{- range $value }}{{ $members = append $members (include "podrunner.filled" (list $top .)) }}{{ end }}
  {{- print "[" (join "," $members) "]" }}
{{- else if and (kindIs "string" $value) (regexMatch `\{\{[^}]*(\.(Release|Values|Chart)\b|include ")` $value) }}
  {{- tpl $value $top | toJson }}
{{- else }}
  {{- toJson $value }}
{{- end }}
{{- end }}

{{/* Labels as JSON, given (list $ TABLE...). A later table wins. No label may hold a brace, so one that does is a template. */}}
{{- define "podrunner.labelTexts" -}}
{{- $out := dict }}
{{- range $table := rest . }}
  {{- range $key, $value := $table | default dict }}
    {{- $text := include "podrunner.text" $value }}
    {{- if contains "{{" $text }}{{ $text = tpl $text (first $) }}{{ end }}
    {{- $_ := set $out $key $text }}
  {{- end }}
{{- end }}
{{- toJson $out }}
{{- end }}

{{/* Annotations as JSON, given (list $ TABLE...). A later table wins. */}}
{{- define "podrunner.texts" -}}
{{- $out := dict }}
{{- range $table := rest . }}
  {{- range $key, $value := include "podrunner.filled" (list (first $) ($table | default dict)) | fromJson }}
    {{- $_ := set $out $key (include "podrunner.text" $value) }}
  {{- end }}
{{- end }}
{{- toJson $out }}
{{- end }}

{{/* The lines of YAML for those of some keys that are set, given (list TABLE KEY...). */}}
{{- define "podrunner.pick" -}}
{{- $table := first . }}
{{- range $key := rest . }}
{{- with get $table $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}
