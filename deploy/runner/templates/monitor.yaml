{{- if and .Values.metrics.enabled (.Values.metrics.serviceMonitor).enabled -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "podrunner.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  # A runner that is not ready has the metrics that say why.
  publishNotReadyAddresses: true
  selector:
    app: {{ include "gitlab-runner.fullname" . | quote }}
  ports:
    - {name: {{ quote .Values.metrics.portName }}, port: {{ int .Values.metrics.port }}}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "gitlab-runner.fullname" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ mergeOverwrite (include "podrunner.labels" . | fromYaml) (.Values.metrics.serviceMonitor.labels | default dict) | toJson }}
spec:
  selector:
    matchLabels:
      app: {{ include "gitlab-runner.fullname" . | quote }}
  endpoints:
    - port: {{ quote .Values.metrics.portName }}
      {{- with .Values.metrics.serviceMonitor.interval }}
      interval: {{ quote . }}
      {{- end }}
{{- end }}
