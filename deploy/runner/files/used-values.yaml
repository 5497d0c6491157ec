# The values that the templates read, as templates cannot see values.schema.json. A test keeps the two alike.
affinity:
automountServiceAccountToken:
certsSecretName:
checkInterval:
concurrent:
configMaps:
connectionMaxAge:
deploymentAnnotations:
deploymentLabels:
deploymentLifecycle:
dnsConfig:
dnsPolicy:
envVars:
extraContainers:
extraEnv:
extraEnvFrom:
extraEnvFromRefs:
extraInitContainers:
extraObjects:
fullnameOverride:
gitlabUrl:
hostAliases:
hostname:
hpa: {behavior: , enabled: , maxReplicas: , metrics: , minReplicas: }
image: {image: , registry: , tag: }
imagePullPolicy:
imagePullSecrets:
livenessProbe:
  failureThreshold:
  initialDelaySeconds:
  periodSeconds:
  successThreshold:
  terminationGracePeriodSeconds:
  timeoutSeconds:
logFormat:
logLevel:
metrics:
  enabled:
  podMonitor: {annotations: , enabled: , honorLabels: , interval: , labels: , metricRelabelings: , namespace: , path: , relabelings: , scheme: , scrapeTimeout: , tlsConfig: }
  port:
  portName:
  serviceMonitor: {annotations: , enabled: , honorLabels: , interval: , labels: , metricRelabelings: , namespace: , path: , relabelings: , scheme: , scrapeTimeout: , tlsConfig: }
nameOverride:
nodeSelector:
podAnnotations:
podDisruptionBudget: {enabled: , maxUnavailable: , minAvailable: , unhealthyPodEvictionPolicy: }
podLabels:
podSecurityContext:
preEntrypointScript:
priorityClassName:
probeTimeoutSeconds:
rbac:
  clusterWideAccess:
  create:
  generatedServiceAccountName:
  imagePullSecrets:
  rules:
  serviceAccountAnnotations:
  serviceAccountName:
readinessProbe: {failureThreshold: , initialDelaySeconds: , periodSeconds: , successThreshold: , timeoutSeconds: }
replicas:
resources:
revisionHistoryLimit:
runnerRegistrationToken:
runnerToken:
runners:
  cache: {secretName: }
  config:
  configOverride:
  configPath:
  executor:
  jobNamespace:
  name:
  previousNamespaces:
  secret:
runtimeClassName:
schedulerName:
secrets:
securityContext:
service:
  additionalPorts:
  annotations:
  clusterIP:
  enabled:
  externalIPs:
  externalTrafficPolicy:
  internalTrafficPolicy:
  labels:
  loadBalancerIP:
  loadBalancerSourceRanges:
  metrics: {nodePort: }
  type:
serviceAccount: {annotations: , create: , imagePullSecrets: , labels: , name: }
sessionServer:
  annotations:
  enabled:
  externalPort:
  externalTrafficPolicy:
  ingress: {annotations: , className: , enabled: , host: , tls: }
  internalPort:
  internalTrafficPolicy:
  loadBalancerIP:
  loadBalancerSourceRanges:
  nodePort:
  publicIP:
  serviceType:
  timeout:
shutdown_timeout:
strategy:
terminationGracePeriodSeconds:
tolerations:
topologySpreadConstraints:
volumeMounts:
volumes:
