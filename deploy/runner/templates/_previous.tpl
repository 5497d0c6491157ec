{{/*
The namespaces, apart by spaces, that the entries have left and in which jobs may still run. The runner
keeps its rights there, and takes those jobs over. Each is dropped by the first upgrade that finds no job and no workspace in it.
*/}}
{{- define "podrunner.previousNamespaces" -}}
{{- $now := (include "podrunner.entries" . | fromJson).namespaces }}
{{- $previous := .Values.runners.previousNamespaces }}
{{- if not (kindIs "slice" $previous) }}
  {{- $previous = list }}
  {{- $name := include "gitlab-runner.fullname" . }}
  {{- $installed := lookup "apps/v1" "Deployment" .Release.Namespace $name }}
  {{- $before := include "podrunner.installedNamespaces" (list . $installed) | splitList " " | compact }}
  {{- $left := deepEqual $before $now | ternary list $before }}
  {{- $earlier := $installed | dig "metadata" "annotations" "podrunner.dev/previous-namespaces" "" | splitList " " | compact }}
  {{- /* A pod of an older version may be taking jobs. */}}
  {{- $rolling := or (ne (dig "status" "replicas" 0 $installed | int) (dig "status" "updatedReplicas" 0 $installed | int))
    (ne (dig "status" "observedGeneration" 0 $installed | int) (dig "metadata" "generation" 0 $installed | int)) }}
  {{- range $namespace := concat $left $earlier | uniq }}
    {{- $keep := true }}
    {{- /* Where the chart has granted nothing, Helm's user may lack the right to look. */}}
    {{- if $.Values.rbac.create }}
      {{- if not (or $rolling (has $namespace $left)) }}
        {{- $keep = include "podrunner.workspacesLeft" (list $ $namespace) | empty | not }}
        {{- range (lookup "v1" "Secret" $namespace "").items }}
          {{- if dig "metadata" "labels" "podrunner.dev/job" "" . }}{{ $keep = true }}{{ end }}
        {{- end }}
      {{- end }}
      {{- /* Every namespace has this account, and no Role can be made in one that is gone. */}}
      {{- $keep = and $keep (lookup "v1" "ServiceAccount" $namespace "default") }}
    {{- end }}
    {{- if $keep }}{{ $previous = append $previous $namespace }}{{ end }}
  {{- end }}
{{- end }}
{{- if eq (uniq $now | len) 1 }}{{ $previous = without $previous (first $now) }}{{ end }}
{{- $previous | uniq | join " " }}
{{- end }}

{{/* Each entry's namespace in the installed release, given (list $ DEPLOYMENT). */}}
{{- define "podrunner.installedNamespaces" -}}
{{- $top := first . }}
{{- $installed := last . }}
{{- with dig "metadata" "annotations" "podrunner.dev/namespaces" "" $installed }}
  {{- . }}
{{- else }}
  {{- /* Version 0.1 of this chart kept no such note, and its default was `default`. */}}
  {{- if eq (dig "metadata" "labels" "app.kubernetes.io/name" "" $installed) "podrunner" }}
    {{- $toml := lookup "v1" "Secret" $top.Release.Namespace (print $installed.metadata.name "-config") | dig "data" "podrunner-template.toml" "" | b64dec }}
    {{- $env := (first $installed.spec.template.spec.containers).env }}
    {{- (include "podrunner.read" (dict "toml" $toml "env" $env "home" $top.Release.Namespace "namespace" "default") | fromJson).namespaces | join " " }}
  {{- end }}
{{- end }}
{{- end }}

{{/*
Not empty if an earlier config has left workspaces, given (list $ NAMESPACE). The runner keeps its rights until they have expired.
*/}}
{{- define "podrunner.workspacesLeft" -}}
{{- $namespace := last . }}
{{- $kind := (first .).Values.rbac.clusterWideAccess | default false | ternary "ClusterRole" "Role" }}
{{- $role := lookup "rbac.authorization.k8s.io/v1" $kind $namespace (include "gitlab-runner.fullname" (first .)) }}
{{- /* Only where the chart has granted that right is Helm's user sure to have it. */}}
{{- range $role.rules }}
  {{- if and (has "persistentvolumeclaims" (.resources | default list)) (has "list" .verbs) }}
    {{- range (lookup "v1" "PersistentVolumeClaim" $namespace "").items }}
      {{- dig "metadata" "labels" "podrunner.dev/workspaces" "" . }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
