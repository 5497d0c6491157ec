{{- if include "podrunner.isOn" .Values.hpa }}
{{- $hpa := .Values.hpa }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "podrunner.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "gitlab-runner.fullname" . | quote }}}
  minReplicas: {{ $hpa.minReplicas | default 1 | int }}
  maxReplicas: {{ $hpa.maxReplicas | default $hpa.minReplicas | default 1 | int }}
  {{- include "podrunner.pick" (list $hpa "metrics" "behavior") | indent 2 }}
{{- end }}

{{- if include "podrunner.isOn" .Values.podDisruptionBudget }}
{{- $budget := .Values.podDisruptionBudget }}
{{- $least := include "podrunner.text" $budget.minAvailable }}
{{- $most := include "podrunner.text" $budget.maxUnavailable }}
{{- if and $least $most }}{{ fail "podDisruptionBudget takes minAvailable or maxUnavailable, not both" }}{{ end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "podrunner.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  selector:
    matchLabels: {{ include "podrunner.selector" . }}
  {{- if $least }}
  minAvailable: {{ $least }}
  {{- else }}
  maxUnavailable: {{ $most | default "1" }}
  {{- end }}
  {{- include "podrunner.pick" (list $budget "unhealthyPodEvictionPolicy") | indent 2 }}
{{- end }}

{{- /* Whether a table is given, and not switched off. */}}
{{- define "podrunner.isOn" -}}
{{ if . }}{{ if ne (toString .enabled) "false" }}true{{ end }}{{ end }}
{{- end }}
