{{/* What the containers that register and run have in common. */}}
{{- define "podrunner.container" -}}
image: {{ include "podrunner.image" . | quote }}
imagePullPolicy: {{ .Values.imagePullPolicy | default "IfNotPresent" }}
securityContext: {{ toJson .Values.securityContext }}
resources: {{ toJson .Values.resources }}
env:
  {{- $url := .Values.gitlabUrl | required "gitlabUrl is required, such as https://gitlab.example.com" }}
  {{- $own := dict "CI_SERVER_URL" (tpl $url .) "RUNNER_EXECUTOR" "kubernetes" "LISTEN_ADDRESS" (print ":" (int .Values.metrics.port))
    "CONFIG_FILE" "/home/gitlab-runner/.gitlab-runner/config.toml" "TMPDIR" "/var/tmp/podrunner" }}
  {{- range .Values.envVars }}
  {{- $_ := unset $own .name }}
  {{- if hasKey . "value" }}
  - {name: {{ quote .name }}, value: {{ include "podrunner.text" .value }}}
  {{- else }}
  - {{ toJson . }}
  {{- end }}
  {{- end }}
  {{- range $name, $value := $own }}
  - {name: {{ $name }}, value: {{ quote $value }}}
  {{- end }}
volumeMounts:
  - {name: podrunner-config, mountPath: /home/gitlab-runner/.gitlab-runner}
  - {name: podrunner-tmp, mountPath: /var/tmp/podrunner}
  - {name: podrunner-secrets, mountPath: /secrets, readOnly: true}
  {{- if .Values.certsSecretName }}
  - {name: podrunner-certs, mountPath: /home/gitlab-runner/.gitlab-runner/certs, readOnly: true}
  {{- end }}
  {{- range .Values.volumeMounts }}
  - {{ toJson . }}
  {{- end }}
{{- end }}

{{/* A scalar as a quoted string. toString would write a large number with an exponent. */}}
{{- define "podrunner.text" -}}
{{ if kindIs "float64" . }}{{ toJson . | quote }}{{ else if kindIs "invalid" . }}""{{ else }}{{ toString . | toJson }}{{ end }}
{{- end }}
