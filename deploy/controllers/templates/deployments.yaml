{{- if not (or .Values.runtime.enabled .Values.sidecars.enabled) }}
{{- fail "set runtime.enabled or sidecars.enabled" }}
{{- end }}
{{- range $command := list "runtime" "sidecars" }}
{{- $values := get $.Values $command }}
{{- if $values.enabled }}
{{- $this := dict "root" $ "command" $command }}
{{- if eq $command "runtime" }}
{{- $_ := required "set runtime.settings.gardener-project" (get $values.settings "gardener-project") }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "controllers.name" $this }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "controllers.labels" $this | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "controllers.name" $this }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "controllers.labels" $this | nindent 4 }}
spec:
  replicas: {{ $values.replicas }}
  selector:
    matchLabels: {{- include "controllers.labels" $this | nindent 6 }}
  template:
    metadata:
      labels: {{- include "controllers.labels" $this | nindent 8 }}
        # The controllers talk to API servers only, and must not depend on the mesh that they repair.
        sidecar.istio.io/inject: "false"
      annotations: {{ toJson $.Values.podAnnotations }}
    spec:
      serviceAccountName: {{ include "controllers.name" $this }}
      nodeSelector: {{ toJson $.Values.nodeSelector }}
      tolerations: {{ toJson $.Values.tolerations }}
      affinity: {{ toJson $.Values.affinity }}
      priorityClassName: {{ $.Values.priorityClassName | quote }}
      {{- with $.Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ . | quote }}
        {{- end }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: {{ required "set image.name" $.Values.image.name | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args:
            - {{ $command }}
            - --leader-elect
            - --metrics-bind-address=:8080
            - --health-probe-bind-address=:8081
            {{- if eq $command "runtime" }}
            - --gardener-kubeconfig=/etc/gardener/kubeconfig
            {{- end }}
            {{- range $flag, $value := $values.settings }}
            - {{ printf "--%s=%v" $flag $value | quote }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: probes, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
          resources: {{ toJson $values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      {{- if eq $command "runtime" }}
          volumeMounts:
            - {name: gardener, mountPath: /etc/gardener, readOnly: true}
      volumes:
        - name: gardener
          secret:
            secretName: {{ required "set runtime.gardenerSecret" $values.gardenerSecret | quote }}
      {{- end }}
{{- end }}
{{- end }}
