{{- if not (include "podrunner.existingAccount" .) -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "podrunner.account" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ include "podrunner.labelsWith" (list . .Values.serviceAccount.labels) }}
  annotations:
    {{- range $key, $value := .Values.serviceAccount.annotations | default .Values.rbac.serviceAccountAnnotations }}
    {{ quote $key }}: {{ tpl (toString $value) $ | quote }}
    {{- end }}
imagePullSecrets:
  {{- range .Values.serviceAccount.imagePullSecrets | default .Values.rbac.imagePullSecrets }}
  - {{ kindIs "string" . | ternary (dict "name" .) . | toJson }}
  {{- end }}
{{- end }}
