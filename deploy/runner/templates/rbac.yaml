{{- if .Values.rbac.create }}
{{- $entries := include "podrunner.entries" . | fromJson }}
{{- $everywhere := .Values.rbac.clusterWideAccess | default false }}
{{- if and $entries.used.namespace_per_job (not $everywhere) }}
{{- fail "namespace_per_job needs rights in every namespace: set rbac.clusterWideAccess=true" }}
{{- end }}
{{- $kind := $everywhere | ternary "ClusterRole" "Role" }}
{{- $namespaces := include "podrunner.previousNamespaces" . | splitList " " | concat $entries.namespaces | compact | uniq }}
{{- range $namespace := $everywhere | ternary (list "") $namespaces }}
{{- with $ }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- include "podrunner.metadata" . | nindent 2 }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, get, list, watch, patch, delete]}
  - {apiGroups: [""], resources: [pods/exec, pods/attach], verbs: [create, get]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [secrets], verbs: [create, get, list, update, delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, get, list, update, delete]}
  - {apiGroups: [""], resources: [events], verbs: [list, watch]}
  - {apiGroups: [authorization.k8s.io], resources: [localsubjectaccessreviews], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create, list, watch, update]}
  - {apiGroups: [""], resources: [pods/resize], verbs: [patch]}
  {{- if or $entries.used.workspaces (include "podrunner.workspacesLeft" (list . $namespace)) }}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [create, list, update, delete]}
  {{- end }}
  {{- if $entries.used.pod_disruption_budget }}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [create]}
  {{- end }}
  {{- if $entries.used.resource_availability_check_max_attempts }}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [get]}
  {{- end }}
  {{- if $entries.used.namespace_per_job }}
  - {apiGroups: [""], resources: [namespaces], verbs: [create, delete]}
  {{- end }}
  {{- /* What a rule leaves out means what it does in GitLab's chart. */}}
  {{- range .Values.rbac.rules }}
  - {{ merge (deepCopy .) (dict "apiGroups" (list "") "resources" (list "*") "verbs" (list "*")) | toJson }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- include "podrunner.metadata" . | nindent 2 }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ include "gitlab-runner.fullname" . | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "podrunner.account" . | quote }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
{{- end }}
{{- end }}
