{{/* Each template takes a dict with `root`, the chart's context, and `command`. */}}

{{- define "controllers.name" -}}
{{ .root.Release.Name }}-{{ .command }}
{{- end }}

{{- define "controllers.labels" -}}
app.kubernetes.io/name: podrunner-controllers
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .command }}
{{- end }}

{{/*
A role and its binding. Also takes `suffix`, `rules` as YAML, and `namespace`; without a
namespace the rights hold in the whole cluster.
*/}}
{{- define "controllers.grant" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $name := printf "%s:%s:%s" .root.Release.Namespace (include "controllers.name" .) .suffix }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name | quote }}
  {{- with .namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{- include "controllers.labels" . | nindent 4 }}
rules: {{- .rules | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name | quote }}
  {{- with .namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{- include "controllers.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "controllers.name" . }}, namespace: {{ .root.Release.Namespace | quote }}}
{{- end }}
