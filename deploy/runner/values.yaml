# These values have the names and meanings of those in GitLab's chart.
# Any other is accepted. If it is set and has no effect, a warning names it.

# Required: the image that `make images` built, as a whole name or as {registry, image, tag}.
image:
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# Required: GitLab's address, and the runner's glrt- token, here or in runners.secret.
gitlabUrl: ""
runnerToken: ""
# Serves as runnerToken if it holds a glrt- token.
runnerRegistrationToken: ""
# A Secret with the certificate of a private CA, under the key HOST.crt.
certsSecretName: ""

replicas: 1
# The spec of a HorizontalPodAutoscaler, which then sets the replicas: minReplicas, maxReplicas, metrics, behavior.
hpa: {}
# minAvailable or maxUnavailable.
podDisruptionBudget: {}
# By default the next replica is ready before the last one hands its jobs over.
strategy: {}
revisionHistoryLimit: 10
# A replica hands its jobs over when it stops, so it needs little of this.
terminationGracePeriodSeconds: 60

# The global keys of config.toml. concurrent is the most jobs that one replica runs at once.
concurrent: 10
checkInterval: 3
logLevel: info
logFormat: runner
shutdown_timeout: 0
connectionMaxAge: ""

runners:
  # A Secret with the key runner-token. A new token in it takes effect with no restart.
  secret: ""
  # The default is the entry's own name, or else the pod's.
  name: ""
  # The [[runners]] entries of config.toml, as a Helm template. If there are several, each may have its own
  # name, url, and token or token_file.
  config: |
    [[runners]]
      [runners.kubernetes]
        image = "alpine"
  # A whole config.toml, as a Helm template. It takes the place of config and of the global keys.
  configOverride: ""
  # The same from a file that `volumes` provides, if config is empty.
  configPath: ""
  # The jobs' namespace for entries that name none. The default is the release's.
  jobNamespace: ""
  # Namespaces that the entries have left, and whose running jobs are taken over. Unless it is set, Helm looks them up.
  previousNamespaces:
  cache:
    # A Secret with accesskey and secretkey; gcs-access-id and gcs-private-key;
    # gcs-application-credentials-file; or azure-account-name and azure-account-key.
    secretName: ""

# A bash script that runs after config.toml is written, and before the runner starts.
preEntrypointScript: ""

rbac:
  # Grants the smallest Role that the entries need, in each of their namespaces.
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
  labels: {}
  imagePullSecrets: []
automountServiceAccountToken:

metrics:
  # Announces the port to Prometheus. It is served in any case, for the probes.
  enabled: false
  port: 9252
  portName: metrics
  # Both also take namespace, labels, annotations, interval, scrapeTimeout, scheme, path, tlsConfig,
  # honorLabels, relabelings and metricRelabelings.
  serviceMonitor:
    enabled: false
  podMonitor:
    enabled: false

# A Service for the metrics port, which a ServiceMonitor gets in any case. It also takes labels, annotations, clusterIP,
# externalIPs, loadBalancerIP, loadBalancerSourceRanges, the two traffic policies, metrics.nodePort and additionalPorts.
service:
  enabled: false
  type: ClusterIP

# GitLab's web terminal. It also takes annotations, nodePort, loadBalancerIP, loadBalancerSourceRanges and the two traffic policies.
sessionServer:
  enabled: false
  timeout: 1800
  internalPort: 8093
  externalPort: 9000
  serviceType: LoadBalancer
  # The host at which GitLab reaches it. The default is that of the Ingress, or else of the Service.
  publicIP: ""
  # It must pass TLS through. It takes host, className, annotations and tls.
  ingress:
    enabled: false

# These meet the restricted Pod Security Standard, and leave the user to the image or the platform.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# The runner's variables: a list of {name, value} or {name, valueFrom}; NAME: value; NAME: valueFrom; and the container's envFrom.
envVars: []
extraEnv: {}
extraEnvFrom: {}
extraEnvFromRefs: []
# Secrets to mount in /secrets, as {name} or {name, items}.
secrets: []
# Files to mount in /configmaps, as NAME: content.
configMaps: {}
# More objects for the release, as Helm templates.
extraObjects: []

# The probes' times and thresholds.
probeTimeoutSeconds: 5
livenessProbe: {}
readinessProbe: {}

# As in a pod or a Deployment. podLabels are Helm templates.
volumes: []
volumeMounts: []
resources: {}
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints:
priorityClassName: ""
schedulerName: ""
runtimeClassName: ""
hostname: ""
hostAliases: []
dnsPolicy: ""
dnsConfig: {}
extraContainers: []
extraInitContainers: []
podAnnotations: {}
podLabels: {}
deploymentAnnotations: {}
deploymentLabels: {}
# The lifecycle of the runner's container.
deploymentLifecycle: {}

nameOverride: ""
fullnameOverride: ""
