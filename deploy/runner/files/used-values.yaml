# The values that the templates read, as templates cannot see values.schema.json. A test keeps the two alike.
affinity:
certsSecretName:
checkInterval:
concurrent:
envVars:
fullnameOverride:
gitlabUrl:
image: {image: , registry: , tag: }
imagePullPolicy:
imagePullSecrets:
logFormat:
logLevel:
metrics: {enabled: , port: , portName: , serviceMonitor: {enabled: , interval: , labels: }}
nameOverride:
nodeSelector:
podAnnotations:
podLabels:
podSecurityContext:
priorityClassName:
rbac: {clusterWideAccess: , create: , generatedServiceAccountName: , rules: , serviceAccountAnnotations: , serviceAccountName: }
replicas:
resources:
runnerToken:
runners: {cache: {secretName: }, config: , secret: }
secrets:
securityContext:
serviceAccount: {annotations: , create: , imagePullSecrets: , name: }
terminationGracePeriodSeconds:
tolerations:
volumeMounts:
volumes:
