{{/* What the runner's pod and the one that uninstalls it have in common. */}}

{{- define "podrunner.podSpec" -}}
serviceAccountName: {{ include "podrunner.account" . | quote }}
{{- if kindIs "bool" .Values.automountServiceAccountToken }}
automountServiceAccountToken: {{ .Values.automountServiceAccountToken }}
{{- end }}
# Settings are taken from variables, which a Service's name could happen to match.
enableServiceLinks: false
securityContext: {{ .Values.podSecurityContext | default dict | toJson }}
{{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" "schedulerName" "runtimeClassName" "hostname" "hostAliases" "dnsPolicy" "dnsConfig" }}
{{- with get $.Values $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- with .Values.extraInitContainers }}
initContainers: {{ include "podrunner.filled" (list $ .) }}
{{- end }}
{{- end }}

{{/* Given (list $ SCRIPT). */}}
{{- define "podrunner.container" -}}
{{- $script := last . }}
{{- with first . -}}
image: {{ include "podrunner.image" . | quote }}
imagePullPolicy: {{ .Values.imagePullPolicy | default "IfNotPresent" }}
command: [sh, -c, {{ .Files.Get $script | quote }}, podrunner]
args:
  - --default-namespace={{ include "podrunner.defaultNamespace" . }}
  {{- if not (include "podrunner.wholeConfig" .) }}
  - --template-config=/secrets/podrunner-template.toml
  {{- end }}
  {{- with .Values.runners.name }}
  - {{ print "--name=" (tpl . (first $)) | toJson }}
  {{- end }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext: {{ .Values.securityContext | default dict | toJson }}
resources: {{ .Values.resources | default dict | toJson }}
{{- with .Values.extraEnvFromRefs }}
envFrom: {{ include "podrunner.filled" (list (first $) .) }}
{{- end }}
env:
  {{- $own := dict "RUNNER_EXECUTOR" "kubernetes" "LISTEN_ADDRESS" (print ":" (int .Values.metrics.port)) "TMPDIR" "/var/tmp/podrunner"
    "CI_SERVER_URL" (include "gitlab-runner.gitlabUrl" .) "CONFIG_FILE" "/home/gitlab-runner/.gitlab-runner/config.toml"
    "PODRUNNER_BASE_CONFIG" (include "podrunner.wholeConfig" . | default "/secrets/podrunner-globals.toml")
    "PODRUNNER_RELEASE" (print .Release.Namespace "/" .Release.Name)
    "PREVIOUS_NAMESPACES" (include "podrunner.previousNamespaces" . | replace " " ",") }}
  {{- $given := include "podrunner.givenEnv" . | fromJsonArray }}
  {{- range $given }}{{ $_ := unset $own .name }}{{ end }}
  {{- range $name, $value := $own }}
  {{- if $value }}
  - {name: {{ $name }}, value: {{ quote $value }}}
  {{- end }}
  {{- end }}
  {{- range $given }}
  - {{ toJson . }}
  {{- end }}
volumeMounts:
  {{- $mounts := dict "/home/gitlab-runner/.gitlab-runner" (dict "name" "podrunner-config") "/var/tmp/podrunner" (dict "name" "podrunner-tmp")
    "/secrets" (dict "name" "podrunner-secrets" "readOnly" true) }}
  {{- if .Values.certsSecretName }}
    {{- $_ := set $mounts "/home/gitlab-runner/.gitlab-runner/certs" (dict "name" "podrunner-certs" "readOnly" true) }}
  {{- end }}
  {{- if .Values.configMaps }}
    {{- $_ := set $mounts "/configmaps" (dict "name" "podrunner-files" "readOnly" true) }}
  {{- end }}
  {{- /* Such scripts write here, and the root is read-only. */}}
  {{- if .Values.preEntrypointScript }}
    {{- $_ := merge $mounts (dict "/tmp" (dict "name" "podrunner-scratch") "/home/gitlab-runner" (dict "name" "podrunner-home")) }}
  {{- end }}
  {{- $givenMounts := include "podrunner.filled" (list . (.Values.volumeMounts | default list)) | fromJsonArray }}
  {{- range $givenMounts }}{{ $_ := unset $mounts (clean .mountPath) }}{{ end }}
  {{- range $path, $mount := $mounts }}
  - {{ set $mount "mountPath" $path | toJson }}
  {{- end }}
  {{- range $givenMounts }}
  - {{ toJson . }}
  {{- end }}
{{- end }}
{{- end }}

{{/* The variables from the values, as a JSON list. Of two with one name, the later stays. */}}
{{- define "podrunner.givenEnv" -}}
{{- $all := .Values.envVars | default list }}
{{- range $name, $value := .Values.extraEnv }}{{ $all = append $all (dict "name" $name "value" $value) }}{{ end }}
{{- range $name, $source := .Values.extraEnvFrom }}{{ $all = append $all (dict "name" $name "valueFrom" $source) }}{{ end }}
{{- $seen := dict }}
{{- $kept := list }}
{{- range include "podrunner.filled" (list . $all) | fromJsonArray | reverse }}
  {{- if hasKey . "value" }}{{ $_ := set . "value" (include "podrunner.text" .value) }}{{ end }}
  {{- if not (hasKey $seen .name) }}{{ $kept = prepend $kept . }}{{ end }}
  {{- $_ := set $seen .name true }}
{{- end }}
{{- toJson $kept }}
{{- end }}

{{/* A JSON list. */}}
{{- define "podrunner.volumes" -}}
{{- $name := include "gitlab-runner.fullname" . }}
{{- $secrets := list (dict "name" (print $name "-config")) }}
{{- if include "podrunner.token" . }}
{{- else if .Values.runners.secret }}
  {{- $secrets = append $secrets (dict "name" (include "gitlab-runner.secret" .)) }}
{{- else }}
  {{- $token := dict "name" (include "gitlab-runner.secret" .) "optional" true }}
  {{- /* A variable keeps its first value, and a file follows its Secret. */}}
  {{- range include "podrunner.givenEnv" . | fromJsonArray }}
    {{- with and (eq .name "CI_SERVER_TOKEN") (.valueFrom).secretKeyRef }}
      {{- $token = dict "name" .name "optional" true "items" (list (dict "key" .key "path" "runner-token")) }}
    {{- end }}
  {{- end }}
  {{- $secrets = append $secrets $token }}
{{- end }}
{{- with (.Values.runners.cache).secretName }}{{ $secrets = append $secrets (dict "name" (tpl . $)) }}{{ end }}
{{- $sources := list }}
{{- range concat $secrets (.Values.secrets | default list) }}{{ $sources = append $sources (dict "secret" .) }}{{ end }}

{{- $volumes := list (dict "name" "podrunner-config" "emptyDir" (dict "medium" "Memory")) (dict "name" "podrunner-secrets" "projected" (dict "sources" $sources)) }}
{{- with .Values.certsSecretName }}{{ $volumes = append $volumes (dict "name" "podrunner-certs" "secret" (dict "secretName" .)) }}{{ end }}
{{- $volumes = concat $volumes (.Values.volumes | default list) }}
{{- if .Values.configMaps }}{{ $volumes = append $volumes (dict "name" "podrunner-files" "configMap" (dict "name" $name)) }}{{ end }}
{{- /* podrunner-tmp holds the running jobs' logs. A sizeLimit would have the kubelet evict the runner. */}}
{{- range empty .Values.preEntrypointScript | ternary (list "tmp") (list "tmp" "scratch" "home") }}
  {{- $volumes = append $volumes (dict "name" (print "podrunner-" .) "emptyDir" dict) }}
{{- end }}
{{- include "podrunner.filled" (list . $volumes) }}
{{- end }}
