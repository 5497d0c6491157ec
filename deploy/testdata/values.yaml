image: {registry: example.test, image: ci/podrunner, tag: "1.5"}
imagePullSecrets: [{name: pull}]
gitlabUrl: https://gitlab.test
certsSecretName: authority
replicas: 3
concurrent: "40"
checkInterval: 7
logLevel: warn
logFormat: json
terminationGracePeriodSeconds: 3600
runners:
  secret: token
  name: "{{ .Release.Name }}: $x"
  cache: {secretName: s3access}
  config: |
    [[runners]]
      name = "{{ include "gitlab-runner.fullname" . }}"
      [runners.kubernetes]
        namespace = "jobs"
rbac: {create: true}
serviceAccount:
  name: robot
  annotations: {role: "{{ .Release.Namespace }}"}
  imagePullSecrets: [shared]
metrics:
  enabled: true
  port: 9000
  serviceMonitor: {enabled: true, interval: 15s, labels: {release: prometheus}}
  podMonitor: {enabled: true, namespace: monitoring, relabelings: [{action: labeldrop, regex: pod}]}
envVars:
  - {name: RUNNER_OUTPUT_LIMIT, value: 10000000}
  - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
secrets: [{name: more}]
volumes: [{name: patches, configMap: {name: patches}}]
volumeMounts: [{name: patches, mountPath: /patches}]
resources: {limits: {memory: 128Mi}}
nodeSelector: {pool: ci}
tolerations: [{key: ci, operator: Exists}]
affinity: {podAntiAffinity: {}}
priorityClassName: high
podAnnotations: {note: 'a: "b"', vault: '{{ with secret "a" }}{{ end }}'}
podLabels: {team: 7, of: "{{ .Release.Name | upper }}"}
shutdown_timeout: 45
connectionMaxAge: 5m
preEntrypointScript: "echo {{ .Release.Name }} \r\n"
extraEnv: {HTTPS_PROXY: "http://proxy.test:3128", RETRIES: 3}
extraEnvFrom:
  PASSWORD: {secretKeyRef: {name: proxy, key: password}}
extraEnvFromRefs: [{configMapRef: {name: shared}}]
configMaps: {patch.yaml: "a: {{ .Values.stays }}"}
extraObjects:
  - {apiVersion: v1, kind: Namespace, metadata: {name: "{{ .Release.Name }}-jobs"}}
  - "apiVersion: v1\nkind: LimitRange\nmetadata: {name: {{ .Release.Name }}}"
hostAliases: [{ip: 192.0.2.1, hostnames: [gitlab.test]}]
hostname: runner
dnsPolicy: Default
dnsConfig: {searches: [test]}
schedulerName: packer
runtimeClassName: sandbox
automountServiceAccountToken: true
topologySpreadConstraints:
  - {maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: '{{ include "gitlab-runner.fullname" . }}'}}}
extraContainers: [{name: beside, image: beside}]
extraInitContainers: [{name: before, image: before}]
deploymentAnnotations: {reload: true}
deploymentLabels: {tier: ci}
deploymentLifecycle: {preStop: {exec: {command: [sleep, "1"]}}}
strategy: {type: Recreate}
revisionHistoryLimit: 0
probeTimeoutSeconds: 9
livenessProbe: {periodSeconds: 60}
readinessProbe: {initialDelaySeconds: "4"}
podDisruptionBudget: {minAvailable: 50%}
service: {enabled: true, type: NodePort, annotations: {a: b}, metrics: {nodePort: 30252}}
