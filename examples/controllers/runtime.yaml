# A CI cluster on AWS: a small pool for the system, and one for builds that scales from zero.
apiVersion: infrastructuremanager.kyma-project.io/v1
kind: Runtime
metadata:
  name: ci-eu
  namespace: ci-system
spec:
  shoot:
    name: ci-eu
    purpose: development
    region: eu-west-1
    credentialsBindingName: ci-aws
    networking:
      type: calico
      nodes: 10.180.0.0/22
      pods: 100.96.0.0/13
      services: 100.104.0.0/16
    provider:
      type: aws
      workers:
        - name: system
          machine: {type: m6i.large}
          volume: {type: gp3, size: 50Gi}
          minimum: 2
          maximum: 4
          zones: [eu-west-1a, eu-west-1b]
      additionalWorkers:
        - name: builds
          machine: {type: c6i.4xlarge}
          volume: {type: gp3, size: 200Gi}
          minimum: 0
          maximum: 20
          zones: [eu-west-1c, eu-west-1a]
