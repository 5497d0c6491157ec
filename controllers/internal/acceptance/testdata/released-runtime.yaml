# A Runtime in the first release's format, with its Shoot yet to be created. Never adapt it to a later CRD.
apiVersion: infrastructuremanager.kyma-project.io/v1
kind: Runtime
metadata:
  name: old
  labels: {kyma-project.io/runtime-id: old-id}
  finalizers: [runtime-controller.infrastructure-manager.kyma-project.io/deletion-hook]
spec:
  security: {administrators: [root]}
  shoot:
    name: old
    purpose: production
    region: europe-west3
    platformRegion: cf-eu10
    secretBindingName: ci-gcp
    kubernetes: {version: 1.33.4, kubeAPIServer: {oidcConfig: {clientID: ci}}}
    networking: {type: cilium, nodes: 10.180.0.0/22, pods: 100.96.0.0/13, services: 100.104.0.0/16}
    controlPlane: {highAvailability: {failureTolerance: {type: zone}}}
    provider:
      type: gcp
      infrastructureConfig: {apiVersion: gcp.provider.extensions.gardener.cloud/v1alpha1, kind: InfrastructureConfig, networks: {workers: 10.180.0.0/23}}
      controlPlaneConfig: {apiVersion: gcp.provider.extensions.gardener.cloud/v1alpha1, kind: ControlPlaneConfig, zone: b}
      workers:
        - name: system
          machine: {type: m6i.large, image: {name: suse, version: 1.0.0}}
          volume: {type: pd-ssd, size: 50Gi}
          minimum: 2
          maximum: 4
          maxSurge: 50%
          updateStrategy: AutoRollingUpdate
          zones: [a, b]
      additionalWorkers:
        - name: builds
          machine: {type: c6i.4xlarge, image: {name: gardenlinux, version: 2.0.0}}
          minimum: 0
          maximum: 20
          maxSurge: 3
          updateStrategy: AutoRollingUpdate
          zones: [c]
          labels: {pool: ci}
          taints: [{key: ci, effect: NoSchedule}]
          machineControllerManager: {machineDrainTimeout: 2h0m0s}
          providerConfig: {kind: WorkerConfig, minCpuPlatform: newest}
status:
  state: Pending
  conditions:
    - {type: Provisioned, status: Unknown, reason: Pending, message: Shoot creation in progress, observedGeneration: 1, lastTransitionTime: "2026-01-02T03:04:05Z"}
