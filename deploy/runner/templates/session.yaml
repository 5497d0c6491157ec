{{- $session := .Values.sessionServer }}
{{- if ($session).enabled }}
{{- $name := include "podrunner.sessionName" . }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ quote $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "podrunner.labels" . | nindent 4 }}
  annotations: {{ include "podrunner.texts" (list . $session.annotations) }}
spec:
  type: {{ $session.serviceType }}
  selector: {{ include "podrunner.selector" . }}
  {{- include "podrunner.pick" (list $session "loadBalancerIP" "loadBalancerSourceRanges" "externalTrafficPolicy" "internalTrafficPolicy") | indent 2 }}
  ports:
    - name: session-server
      port: {{ int $session.externalPort }}
      targetPort: session-server
      {{- with $session.nodePort }}
      nodePort: {{ int . }}
      {{- end }}

{{- if ($session.ingress).enabled }}
{{- $host := include "podrunner.sessionIngressHost" . }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ quote $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "podrunner.labels" . | nindent 4 }}
  annotations: {{ include "podrunner.texts" (list . $session.ingress.annotations) }}
spec:
  {{- with $session.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    {{- range $session.ingress.tls }}
    - {{ merge (include "podrunner.filled" (list $ .) | fromJson) (dict "hosts" (list $host)) | toJson }}
    {{- end }}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend: {service: {name: {{ quote $name }}, port: {name: session-server}}}
{{- end }}
{{- end }}
