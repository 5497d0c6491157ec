{{- define "controllers.rules.election" }}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [podrunner-{{ . }}], verbs: [get, update]}
- {apiGroups: [""], resources: [events], verbs: [create]}
{{- end }}

{{- define "controllers.rules.runtimes" }}
- {apiGroups: [infrastructuremanager.kyma-project.io], resources: [runtimes], verbs: [get, list, watch, patch]}
- {apiGroups: [infrastructuremanager.kyma-project.io], resources: [runtimes/status], verbs: [patch]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
{{- end }}

{{- define "controllers.rules.mesh" }}
- {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
- {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], verbs: [list, watch]}
- {apiGroups: [operator.kyma-project.io], resources: [istios], verbs: [list, watch]}
- {apiGroups: [operator.kyma-project.io], resources: [istios/status], verbs: [patch]}
{{- end }}

{{- define "controllers.rules.workloads" }}
- {apiGroups: [""], resources: [nodes], verbs: [list]}
# Pods are created in dry runs only, to learn what proxy Istio injects.
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
- {apiGroups: [""], resources: [replicationcontrollers], verbs: [get, patch]}
- {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [get, patch]}
- {apiGroups: [apps], resources: [replicasets], verbs: [get, list, patch]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
{{- end }}

{{- if .Values.runtime.enabled }}
{{- $runtime := dict "root" . "command" "runtime" }}
{{ include "controllers.grant" (merge (dict "suffix" "election" "namespace" .Release.Namespace "rules" (include "controllers.rules.election" "runtime")) $runtime) }}
{{ include "controllers.grant" (merge (dict "suffix" "runtimes" "namespace" .Values.runtime.settings.namespace "rules" (include "controllers.rules.runtimes" .)) $runtime) }}
{{- end }}

{{- if .Values.sidecars.enabled }}
{{- $sidecars := dict "root" . "command" "sidecars" }}
{{ include "controllers.grant" (merge (dict "suffix" "election" "namespace" .Release.Namespace "rules" (include "controllers.rules.election" "sidecars")) $sidecars) }}
{{ include "controllers.grant" (merge (dict "suffix" "mesh" "rules" (include "controllers.rules.mesh" .)) $sidecars) }}
{{ include "controllers.grant" (merge (dict "suffix" "workloads" "rules" (include "controllers.rules.workloads" .)) $sidecars) }}
{{- end }}
