image: {registry: example.test, image: ci/podrunner, tag: "1.5"}
imagePullSecrets: [{name: pull}]
gitlabUrl: https://gitlab.test
certsSecretName: authority
replicas: 3
concurrent: 40
checkInterval: 7
logLevel: warn
logFormat: json
terminationGracePeriodSeconds: 3600
runners:
  secret: token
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
podAnnotations: {note: 'a: "b"'}
podLabels: {team: 7, app: not-the-selector}
