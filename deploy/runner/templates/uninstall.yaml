{{- /* Only where Helm talks to a cluster. What applies the output of `helm template` may run a hook at once, which would stop the runner. */}}
{{- if lookup "v1" "Secret" .Release.Namespace "" -}}
# Helm removes the runner's rights along with its pods, so their jobs must end and they must clean up before that.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "gitlab-runner.fullname" . | trunc 53 | trimSuffix "-" }}-uninstall
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "podrunner.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    metadata:
      {{- /* A mesh's sidecar would keep the pod from ending. Without the label app, it is no replica to a Service or a budget. */}}
      {{- $labels := omit (include "podrunner.labelsWith" (list . .Values.podLabels) | fromJson) "app" }}
      labels: {{ set $labels "sidecar.istio.io/inject" "false" | toJson }}
      {{- $noSidecars := dict "sidecar.istio.io/inject" "false" "linkerd.io/inject" "disabled" }}
      {{- if hasKey (.Values.podAnnotations | default dict) "vault.hashicorp.com/agent-inject" }}
      {{- $_ := set $noSidecars "vault.hashicorp.com/agent-pre-populate-only" "true" }}
      {{- end }}
      annotations: {{ include "podrunner.texts" (list . .Values.podAnnotations $noSidecars) }}
    spec:
      {{- include "podrunner.podSpec" . | nindent 6 }}
      restartPolicy: Never
      {{- with (.Values.affinity | default dict).nodeAffinity }}
      affinity: {nodeAffinity: {{ include "podrunner.filled" (list $ .) }}}
      {{- end }}
      containers:
        - name: drain
          {{- include "podrunner.container" (list . "files/uninstall.sh") | nindent 10 }}
      volumes:
        {{- /* It must start beside a replica that holds a claim, and even if a Secret was never made. */}}
        {{- range $volume := include "podrunner.volumes" . | fromJsonArray }}
          {{- range (.projected).sources }}{{ with .secret }}{{ $_ := set . "optional" true }}{{ end }}{{ end }}
          {{- with .secret | default .configMap }}{{ $_ := set . "optional" true }}{{ end }}
        - {{ hasKey $volume "persistentVolumeClaim" | ternary (dict "name" $volume.name "emptyDir" dict) $volume | toJson }}
        {{- end }}
{{- end }}
