metadata:
  name: ci-eu
  namespace: garden-ci
  annotations:
    infrastructuremanager.kyma-project.io/runtime-generation: "1"
    infrastructuremanager.kyma-project.io/runtime-id: ci-system/ci-eu
spec:
  cloudProfile: {kind: CloudProfile, name: aws}
  controlPlane: {highAvailability: {failureTolerance: {type: zone}}}
  credentialsBindingName: ci-aws
  kubernetes: {version: "1.34"}
  networking: {type: calico, nodes: 10.180.0.0/22, pods: 100.96.0.0/13, services: 100.104.0.0/16}
  purpose: development
  region: eu-west-1
  provider:
    type: aws
    controlPlaneConfig:
      apiVersion: aws.provider.extensions.gardener.cloud/v1alpha1
      kind: ControlPlaneConfig
    infrastructureConfig:
      apiVersion: aws.provider.extensions.gardener.cloud/v1alpha1
      kind: InfrastructureConfig
      networks:
        vpc: {cidr: 10.180.0.0/22}
        zones:
          - {name: eu-west-1a, workers: 10.180.0.0/25, public: 10.180.0.128/26, internal: 10.180.0.192/26}
          - {name: eu-west-1b, workers: 10.180.1.0/25, public: 10.180.1.128/26, internal: 10.180.1.192/26}
          - {name: eu-west-1c, workers: 10.180.2.0/25, public: 10.180.2.128/26, internal: 10.180.2.192/26}
    workersSettings: {sshAccess: {enabled: false}}
    workers:
      - name: system
        machine: {type: m6i.large, image: {name: gardenlinux, version: "1877"}}
        volume: {type: gp3, size: 50Gi}
        minimum: 2
        maximum: 4
        zones: [eu-west-1a, eu-west-1b]
      - name: builds
        labels: {pool: ci}
        machine: {type: c6i.4xlarge, image: {name: gardenlinux, version: "1877"}}
        volume: {type: gp3, size: 200Gi}
        minimum: 0
        maximum: 20
        zones: [eu-west-1c, eu-west-1a]
status:
  gardener: {id: "", name: "", version: ""}
  hibernated: false
  technicalID: ""
  uid: ""
