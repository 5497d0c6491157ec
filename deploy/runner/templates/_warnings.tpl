{{/* One warning to a line. */}}
{{- define "podrunner.warnings" -}}
{{- with include "podrunner.unused" . }}
WARNING: these values have no effect in this chart: {{ . }}
{{- end }}
{{- if not .Values.rbac.create }}
WARNING: rbac.create is false, so the service account {{ include "podrunner.account" . }} has only the rights that you gave it. Without list on pods and secrets, an upgrade aborts the running jobs.
{{- else if and (include "podrunner.setting" (list . "namespace_overwrite_allowed")) (not .Values.rbac.clusterWideAccess) }}
WARNING: namespace_overwrite_allowed lets jobs choose namespaces in which this chart grants no rights. Grant them there, or set rbac.clusterWideAccess=true.
{{- end }}
{{- end }}

{{/* The paths of the values that no template reads, given (list VALUES USED PREFIX), each followed by a space. */}}
{{- define "podrunner.unusedUnder" -}}
{{- $used := index . 1 }}
{{- $prefix := last . }}
{{- range $key, $value := first . }}
  {{- if not (hasKey $used $key) }}
    {{- print $prefix $key " " }}
  {{- else if and (get $used $key) (kindIs "map" $value) }}
    {{- include "podrunner.unusedUnder" (list $value (get $used $key) (print $prefix $key ".")) }}
  {{- end }}
{{- end }}
{{- end }}

{{/* A parent chart adds "global" and its switches to the values. */}}
{{- define "podrunner.unused" -}}
{{- $values := omit .Values "global" "enabled" "install" }}
{{- include "podrunner.unusedUnder" (list $values (.Files.Get "files/used-values.yaml" | fromYaml) "") | trim | replace " " ", " }}
{{- end }}
