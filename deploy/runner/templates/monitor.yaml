{{- $metrics := .Values.metrics }}
{{- $service := .Values.service | default dict }}
{{- if or $service.enabled (and $metrics.enabled ($metrics.serviceMonitor).enabled) }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "gitlab-runner.fullname" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ include "podrunner.labelsWith" (list . $service.labels) }}
  annotations: {{ include "podrunner.texts" (list . $service.annotations) }}
spec:
  # A runner that is not ready has the metrics that say why.
  publishNotReadyAddresses: true
  selector: {{ include "podrunner.selector" . }}
  {{- include "podrunner.pick" (list $service "type" "clusterIP" "externalIPs" "loadBalancerIP" "loadBalancerSourceRanges" "externalTrafficPolicy" "internalTrafficPolicy") | indent 2 }}
  ports:
    - name: {{ quote $metrics.portName }}
      port: {{ int $metrics.port }}
      {{- with ($service.metrics).nodePort }}
      nodePort: {{ int . }}
      {{- end }}
    {{- range $service.additionalPorts }}
    - {{ toJson . }}
    {{- end }}
{{- end }}

{{- range $kind, $endpoints := dict "ServiceMonitor" "endpoints" "PodMonitor" "podMetricsEndpoints" }}
{{- $monitor := get $metrics (untitle $kind) | default dict }}
{{- if and $metrics.enabled $monitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: {{ $kind }}
metadata:
  name: {{ include "gitlab-runner.fullname" $ | quote }}
  namespace: {{ tpl ($monitor.namespace | default $.Release.Namespace) $ | quote }}
  labels: {{ include "podrunner.labelTexts" (list $ (include "podrunner.labels" $ | fromYaml) $monitor.labels) }}
  annotations: {{ include "podrunner.texts" (list $ $monitor.annotations) }}
spec:
  namespaceSelector:
    matchNames: [{{ quote $.Release.Namespace }}]
  selector:
    matchLabels: {{ include "podrunner.selector" $ }}
  {{ $endpoints }}:
    - port: {{ quote $metrics.portName }}
      {{- include "podrunner.pick" (list $monitor "interval" "scrapeTimeout" "scheme" "path" "tlsConfig" "honorLabels" "relabelings" "metricRelabelings") | indent 6 }}
{{- end }}
{{- end }}
