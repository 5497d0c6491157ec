# These values have the names and meanings of those in GitLab's chart.
# Any other is accepted, has no effect, and is named in a warning.

# Required: the image that `make images` built, as a whole name or as {registry, image, tag}.
image:
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# Required: GitLab's address, and the runner's token, here or in runners.secret.
gitlabUrl: ""
runnerToken: ""
# A Secret with the certificate of a private CA, under the key HOST.crt.
certsSecretName: ""

replicas: 1
# The most jobs that one replica runs at once.
concurrent: 10
checkInterval: 3
logLevel: info
logFormat: runner
# A replica hands its jobs over when it stops, so it needs little of this.
terminationGracePeriodSeconds: 60

runners:
  # A Secret with the key runner-token.
  secret: ""
  # One [[runners]] entry of config.toml, with no url or token. It is a Helm template.
  config: |
    [[runners]]
      [runners.kubernetes]
        namespace = "{{ .Release.Namespace }}"
        image = "alpine"
  cache:
    # A Secret with accesskey and secretkey; gcs-access-id and gcs-private-key;
    # gcs-application-credentials-file; or azure-account-name and azure-account-key.
    secretName: ""

rbac:
  # Grants the smallest Role that runners.config needs, in the namespace that it names.
  create: false
  # Grants it in every namespace instead.
  clusterWideAccess: false
  # Rules to grant as well.
  rules: []

serviceAccount:
  # Follows rbac.create unless it is set. With no name, an account is made in any case: the runner never uses `default`.
  create:
  name: ""
  annotations: {}
  imagePullSecrets: []

metrics:
  # Announces the port to Prometheus. It is served in any case, for the probes.
  enabled: false
  port: 9252
  portName: metrics
  serviceMonitor:
    enabled: false
    labels: {}
    interval: ""

# These meet the restricted Pod Security Standard, and leave the user to the image or the platform.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# Variables for `register` and `run`, as {name, value} or {name, valueFrom}.
envVars: []
# Secrets to mount in /secrets, as {name} or {name, items}.
secrets: []
volumes: []
volumeMounts: []
resources: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podAnnotations: {}
podLabels: {}
nameOverride: ""
fullnameOverride: ""
