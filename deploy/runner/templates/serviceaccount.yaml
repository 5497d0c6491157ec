{{- if not (include "podrunner.existingAccount" .) -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "podrunner.account" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "podrunner.labels" . | nindent 4 }}
  annotations:
    {{- range $key, $value := .Values.serviceAccount.annotations | default .Values.rbac.serviceAccountAnnotations }}
    {{ quote $key }}: {{ tpl (toString $value) $ | quote }}
    {{- end }}
imagePullSecrets:
  {{- range .Values.serviceAccount.imagePullSecrets }}
  - {{ kindIs "string" . | ternary (dict "name" .) . | toJson }}
  {{- end }}
{{- end }}
