apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: runtimes.infrastructuremanager.kyma-project.io
spec:
  group: infrastructuremanager.kyma-project.io
  names:
    kind: Runtime
    listKind: RuntimeList
    plural: runtimes
    singular: runtime
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .spec.shoot.name
      name: Shoot
      type: string
    - jsonPath: .spec.shoot.provider.type
      name: Provider
      type: string
    - jsonPath: .spec.shoot.region
      name: Region
      type: string
    - jsonPath: .metadata.labels.kyma-project\.io/shoot-dirty
      name: Dirty
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[-1:].message
      name: Message
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: Runtime describes a cluster, which is made and kept as a Gardener
          Shoot.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: |-
              RuntimeSpec is the cluster as its owner wants it. Kyma's further fields, such as
              security, are stored and ignored.
            properties:
              shoot:
                description: Shoot is the part of a Gardener Shoot that a Runtime
                  decides.
                properties:
                  controlPlane:
                    description: ControlPlane is copied to the Shoot.
                    properties:
                      highAvailability:
                        description: |-
                          HighAvailability holds the configuration settings for high availability of the
                          control plane of a shoot.
                        properties:
                          failureTolerance:
                            description: FailureTolerance holds information about
                              failure tolerance level of a highly available resource.
                            properties:
                              type:
                                description: Type specifies the type of failure that
                                  the highly available resource can tolerate
                                type: string
                            required:
                            - type
                            type: object
                        required:
                        - failureTolerance
                        type: object
                      zones:
                        description: |-
                          Zones is a list of availability zones in which the control plane components should be placed.
                          Requires the referenced CloudProfile to have spec.controlPlane.allowZonePinning set to true.
                          This field is immutable once set.
                        items:
                          type: string
                        type: array
                    type: object
                  credentialsBindingName:
                    description: CredentialsBindingName names the provider's credentials.
                      Set this or secretBindingName.
                    maxLength: 253
                    type: string
                  kubernetes:
                    description: Kubernetes chooses the cluster's version.
                    properties:
                      version:
                        description: Version defaults to the controller's setting
                          at creation. A Shoot is never downgraded.
                        maxLength: 63
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  name:
                    description: Name names the Shoot. With the Gardener project's
                      name it has at most 21 characters.
                    maxLength: 63
                    minLength: 1
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                    x-kubernetes-validations:
                    - message: is immutable; create another Runtime
                      rule: self == oldSelf
                  networking:
                    description: Networking holds the cluster's network plugin and
                      address ranges.
                    properties:
                      nodes:
                        description: Nodes is the workers' CIDR, from which the zones'
                          subnets are cut.
                        maxLength: 63
                        type: string
                      pods:
                        description: Pods is the pods' CIDR.
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: is immutable; create another Runtime
                          rule: self == oldSelf
                      services:
                        description: Services is the services' CIDR.
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: is immutable; create another Runtime
                          rule: self == oldSelf
                      type:
                        description: Type is the network plugin, such as cilium. A
                          new Shoot gets calico without it.
                        maxLength: 63
                        minLength: 1
                        type: string
                        x-kubernetes-validations:
                        - message: is immutable; create another Runtime
                          rule: self == oldSelf
                    required:
                    - nodes
                    - pods
                    - services
                    type: object
                  provider:
                    description: Provider holds the cloud and the node pools.
                    properties:
                      additionalWorkers:
                        description: AdditionalWorkers are further node pools, such
                          as those for CI jobs.
                        items:
                          description: Worker is the base definition of a worker group.
                          properties:
                            annotations:
                              additionalProperties:
                                type: string
                              description: Annotations is a map of key/value pairs
                                for annotations for all the `Node` objects in this
                                worker pool.
                              type: object
                            caBundle:
                              description: CABundle is a certificate bundle which
                                will be installed onto every machine of this worker
                                pool.
                              type: string
                            clusterAutoscaler:
                              description: ClusterAutoscaler contains the cluster
                                autoscaler configurations for the worker pool.
                              properties:
                                maxNodeProvisionTime:
                                  description: MaxNodeProvisionTime defines how long
                                    CA waits for node to be provisioned.
                                  type: string
                                scaleDownGpuUtilizationThreshold:
                                  description: ScaleDownGpuUtilizationThreshold defines
                                    the threshold in fraction (0.0 - 1.0) of gpu resources
                                    under which a node is being removed.
                                  type: number
                                scaleDownUnneededTime:
                                  description: ScaleDownUnneededTime defines how long
                                    a node should be unneeded before it is eligible
                                    for scale down.
                                  type: string
                                scaleDownUnreadyTime:
                                  description: ScaleDownUnreadyTime defines how long
                                    an unready node should be unneeded before it is
                                    eligible for scale down.
                                  type: string
                                scaleDownUtilizationThreshold:
                                  description: ScaleDownUtilizationThreshold defines
                                    the threshold in fraction (0.0 - 1.0) under which
                                    a node is being removed.
                                  type: number
                              type: object
                            controlPlane:
                              description: |-
                                ControlPlane specifies that the shoot cluster control plane components should be running in this worker pool.
                                This is only relevant for self-hosted shoot clusters.
                              properties:
                                backup:
                                  description: |-
                                    Backup holds the object store configuration for the backups of shoot (currently only etcd).
                                    If it is not specified, then there won't be any backups taken.
                                  properties:
                                    credentialsRef:
                                      description: |-
                                        CredentialsRef is reference to a resource holding the credentials used for
                                        authentication with the object store service where the backups are stored.
                                        Supported referenced resources are v1.Secrets and
                                        security.gardener.cloud/v1alpha1.WorkloadIdentity
                                      properties:
                                        apiVersion:
                                          description: API version of the referent.
                                          type: string
                                        fieldPath:
                                          description: |-
                                            If referring to a piece of an object instead of an entire object, this string
                                            should contain a valid JSON/Go field access statement, such as desiredState.manifest.containers[2].
                                            For example, if the object reference is to a container within a pod, this would take on a value like:
                                            "spec.containers{name}" (where "name" refers to the name of the container that triggered
                                            the event) or if no container name is specified "spec.containers[2]" (container with
                                            index 2 in this pod). This syntax is chosen only to have some well-defined way of
                                            referencing a part of an object.
                                          type: string
                                        kind:
                                          description: |-
                                            Kind of the referent.
                                            More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
                                          type: string
                                        name:
                                          description: |-
                                            Name of the referent.
                                            More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                          type: string
                                        namespace:
                                          description: |-
                                            Namespace of the referent.
                                            More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/namespaces/
                                          type: string
                                        resourceVersion:
                                          description: |-
                                            Specific resourceVersion to which this reference is made, if any.
                                            More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#concurrency-control-and-consistency
                                          type: string
                                        uid:
                                          description: |-
                                            UID of the referent.
                                            More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#uids
                                          type: string
                                      type: object
                                      x-kubernetes-map-type: atomic
                                    provider:
                                      description: Provider is a provider name. This
                                        field is immutable.
                                      type: string
                                    providerConfig:
                                      description: ProviderConfig is the configuration
                                        passed to BackupBucket resource.
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    region:
                                      description: Region is a region name. This field
                                        is immutable.
                                      type: string
                                  required:
                                  - provider
                                  type: object
                                exposure:
                                  description: Exposure holds the exposure configuration
                                    for the shoot (either `extension` or `dns` or
                                    omitted/empty).
                                  properties:
                                    dns:
                                      description: |-
                                        DNS specifies that this shoot will be exposed by DNS.
                                        Mutually exclusive with Extension.
                                      type: object
                                    extension:
                                      description: |-
                                        Extension holds the type and provider config of the exposure extension.
                                        Mutually exclusive with DNS.
                                      properties:
                                        providerConfig:
                                          description: ProviderConfig holds the extension
                                            specific configuration.
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        type:
                                          description: |-
                                            Type defines the type of the extension exposure.
                                            Defaults to `.spec.provider.type`
                                          type: string
                                      type: object
                                  type: object
                                loadBalancerServices:
                                  description: LoadBalancerServices controls settings
                                    for the load balancer service of the istio ingress
                                    gateway.
                                  properties:
                                    annotations:
                                      additionalProperties:
                                        type: string
                                      description: Annotations is a map of annotations
                                        that will be injected/merged into the load
                                        balancer service object.
                                      type: object
                                    class:
                                      description: |-
                                        Class configures the Service.spec.loadBalancerClass field for the load balancer service.
                                        Note that changing the loadBalancerClass of existing LoadBalancer services is denied by Kubernetes.
                                      type: string
                                    externalTrafficPolicy:
                                      description: |-
                                        ExternalTrafficPolicy describes how nodes distribute service traffic they
                                        receive on one of the service's "externally-facing" addresses.
                                        Defaults to "Cluster".
                                      type: string
                                    proxyProtocol:
                                      description: |-
                                        ProxyProtocol controls whether ProxyProtocol is (optionally) allowed for the load balancer services.
                                        Defaults to nil, which is equivalent to not allowing ProxyProtocol.
                                      properties:
                                        allowed:
                                          description: |-
                                            Allowed controls whether the ProxyProtocol is optionally allowed for the load balancer services.
                                            This should only be enabled if the load balancer services are already using ProxyProtocol or will be reconfigured to use it soon.
                                            Until the load balancers are configured with ProxyProtocol, enabling this setting may allow clients to spoof their source IP addresses.
                                            The option allows a migration from non-ProxyProtocol to ProxyProtocol without downtime (depending on the infrastructure).
                                            Defaults to false.
                                          type: boolean
                                      required:
                                      - allowed
                                      type: object
                                  type: object
                              type: object
                            cri:
                              description: |-
                                CRI contains configurations of CRI support of every machine in the worker pool.
                                Defaults to a CRI with name `containerd`.
                              properties:
                                containerRuntimes:
                                  description: ContainerRuntimes is the list of the
                                    required container runtimes supported for a worker
                                    pool.
                                  items:
                                    description: ContainerRuntime contains information
                                      about worker's available container runtime
                                    properties:
                                      providerConfig:
                                        description: ProviderConfig is the configuration
                                          passed to container runtime resource.
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type:
                                        description: Type is the type of the Container
                                          Runtime.
                                        type: string
                                    required:
                                    - type
                                    type: object
                                  type: array
                                name:
                                  description: The name of the CRI library. Supported
                                    values are `containerd`.
                                  type: string
                              required:
                              - name
                              type: object
                            dataVolumes:
                              description: DataVolumes contains a list of additional
                                worker volumes.
                              items:
                                description: DataVolume contains information about
                                  a data volume.
                                properties:
                                  encrypted:
                                    description: Encrypted determines if the volume
                                      should be encrypted.
                                    type: boolean
                                  name:
                                    description: Name of the volume to make it referenceable.
                                    type: string
                                  size:
                                    description: VolumeSize is the size of the volume.
                                    type: string
                                  type:
                                    description: Type is the type of the volume.
                                    type: string
                                required:
                                - name
                                - size
                                type: object
                              type: array
                            kubeletDataVolumeName:
                              description: KubeletDataVolumeName contains the name
                                of a dataVolume that should be used for storing kubelet
                                state.
                              type: string
                            kubernetes:
                              description: Kubernetes contains configuration for Kubernetes
                                components related to this worker pool.
                              properties:
                                kubelet:
                                  description: |-
                                    Kubelet contains configuration settings for all kubelets of this worker pool.
                                    If set, all `spec.kubernetes.kubelet` settings will be overwritten for this worker pool (no merge of settings).
                                  properties:
                                    containerLogMaxFiles:
                                      description: Maximum number of container log
                                        files that can be present for a container.
                                      format: int32
                                      type: integer
                                    containerLogMaxSize:
                                      anyOf:
                                      - type: integer
                                      - type: string
                                      description: |-
                                        A quantity defines the maximum size of the container log file before it is rotated. For example: "5Mi" or "256Ki".
                                        Default: 100Mi
                                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                      x-kubernetes-int-or-string: true
                                    cpuCFSQuota:
                                      description: CPUCFSQuota allows you to disable/enable
                                        CPU throttling for Pods.
                                      type: boolean
                                    cpuManagerPolicy:
                                      description: 'CPUManagerPolicy allows to set
                                        alternative CPU management policies (default:
                                        none).'
                                      type: string
                                    evictionHard:
                                      description: |-
                                        EvictionHard describes a set of eviction thresholds (e.g. memory.available<1Gi) that if met would trigger a Pod eviction.
                                        Default:
                                          memory.available:   "100Mi/1Gi/5%"
                                          nodefs.available:   "5%"
                                          nodefs.inodesFree:  "5%"
                                          imagefs.available:  "5%"
                                          imagefs.inodesFree: "5%"
                                      properties:
                                        imageFSAvailable:
                                          description: ImageFSAvailable is the threshold
                                            for the free disk space in the imagefs
                                            filesystem (docker images and container
                                            writable layers).
                                          type: string
                                        imageFSInodesFree:
                                          description: ImageFSInodesFree is the threshold
                                            for the available inodes in the imagefs
                                            filesystem.
                                          type: string
                                        memoryAvailable:
                                          description: MemoryAvailable is the threshold
                                            for the free memory on the host server.
                                          type: string
                                        nodeFSAvailable:
                                          description: NodeFSAvailable is the threshold
                                            for the free disk space in the nodefs
                                            filesystem (docker volumes, logs, etc).
                                          type: string
                                        nodeFSInodesFree:
                                          description: NodeFSInodesFree is the threshold
                                            for the available inodes in the nodefs
                                            filesystem.
                                          type: string
                                      type: object
                                    evictionMaxPodGracePeriod:
                                      description: |-
                                        EvictionMaxPodGracePeriod describes the maximum allowed grace period (in seconds) to use when terminating pods in response to a soft eviction threshold being met.
                                        Default: 90
                                      format: int32
                                      type: integer
                                    evictionMinimumReclaim:
                                      description: |-
                                        EvictionMinimumReclaim configures the amount of resources below the configured eviction threshold that the kubelet attempts to reclaim whenever the kubelet observes resource pressure.
                                        Default: 0 for each resource
                                      properties:
                                        imageFSAvailable:
                                          anyOf:
                                          - type: integer
                                          - type: string
                                          description: ImageFSAvailable is the threshold
                                            for the disk space reclaim in the imagefs
                                            filesystem (docker images and container
                                            writable layers).
                                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                          x-kubernetes-int-or-string: true
                                        imageFSInodesFree:
                                          anyOf:
                                          - type: integer
                                          - type: string
                                          description: ImageFSInodesFree is the threshold
                                            for the inodes reclaim in the imagefs
                                            filesystem.
                                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                          x-kubernetes-int-or-string: true
                                        memoryAvailable:
                                          anyOf:
                                          - type: integer
                                          - type: string
                                          description: MemoryAvailable is the threshold
                                            for the memory reclaim on the host server.
                                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                          x-kubernetes-int-or-string: true
                                        nodeFSAvailable:
                                          anyOf:
                                          - type: integer
                                          - type: string
                                          description: NodeFSAvailable is the threshold
                                            for the disk space reclaim in the nodefs
                                            filesystem (docker volumes, logs, etc).
                                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                          x-kubernetes-int-or-string: true
                                        nodeFSInodesFree:
                                          anyOf:
                                          - type: integer
                                          - type: string
                                          description: NodeFSInodesFree is the threshold
                                            for the inodes reclaim in the nodefs filesystem.
                                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                          x-kubernetes-int-or-string: true
                                      type: object
                                    evictionPressureTransitionPeriod:
                                      description: |-
                                        EvictionPressureTransitionPeriod is the duration for which the kubelet has to wait before transitioning out of an eviction pressure condition.
                                        Default: 4m0s
                                      type: string
                                    evictionSoft:
                                      description: |-
                                        EvictionSoft describes a set of eviction thresholds (e.g. memory.available<1.5Gi) that if met over a corresponding grace period would trigger a Pod eviction.
                                        Default:
                                          memory.available:   "200Mi/1.5Gi/10%"
                                          nodefs.available:   "10%"
                                          nodefs.inodesFree:  "10%"
                                          imagefs.available:  "10%"
                                          imagefs.inodesFree: "10%"
                                      properties:
                                        imageFSAvailable:
                                          description: ImageFSAvailable is the threshold
                                            for the free disk space in the imagefs
                                            filesystem (docker images and container
                                            writable layers).
                                          type: string
                                        imageFSInodesFree:
                                          description: ImageFSInodesFree is the threshold
                                            for the available inodes in the imagefs
                                            filesystem.
                                          type: string
                                        memoryAvailable:
                                          description: MemoryAvailable is the threshold
                                            for the free memory on the host server.
                                          type: string
                                        nodeFSAvailable:
                                          description: NodeFSAvailable is the threshold
                                            for the free disk space in the nodefs
                                            filesystem (docker volumes, logs, etc).
                                          type: string
                                        nodeFSInodesFree:
                                          description: NodeFSInodesFree is the threshold
                                            for the available inodes in the nodefs
                                            filesystem.
                                          type: string
                                      type: object
                                    evictionSoftGracePeriod:
                                      description: |-
                                        EvictionSoftGracePeriod describes a set of eviction grace periods (e.g. memory.available=1m30s) that correspond to how long a soft eviction threshold must hold before triggering a Pod eviction.
                                        Default:
                                          memory.available:   1m30s
                                          nodefs.available:   1m30s
                                          nodefs.inodesFree:  1m30s
                                          imagefs.available:  1m30s
                                          imagefs.inodesFree: 1m30s
                                      properties:
                                        imageFSAvailable:
                                          description: ImageFSAvailable is the grace
                                            period for the ImageFSAvailable eviction
                                            threshold.
                                          type: string
                                        imageFSInodesFree:
                                          description: ImageFSInodesFree is the grace
                                            period for the ImageFSInodesFree eviction
                                            threshold.
                                          type: string
                                        memoryAvailable:
                                          description: MemoryAvailable is the grace
                                            period for the MemoryAvailable eviction
                                            threshold.
                                          type: string
                                        nodeFSAvailable:
                                          description: NodeFSAvailable is the grace
                                            period for the NodeFSAvailable eviction
                                            threshold.
                                          type: string
                                        nodeFSInodesFree:
                                          description: NodeFSInodesFree is the grace
                                            period for the NodeFSInodesFree eviction
                                            threshold.
                                          type: string
                                      type: object
                                    failSwapOn:
                                      description: FailSwapOn makes the Kubelet fail
                                        to start if swap is enabled on the node. (default
                                        true).
                                      type: boolean
                                    featureGates:
                                      additionalProperties:
                                        type: boolean
                                      description: FeatureGates contains information
                                        about enabled feature gates.
                                      type: object
                                    imageGCHighThresholdPercent:
                                      description: |-
                                        ImageGCHighThresholdPercent describes the percent of the disk usage which triggers image garbage collection.
                                        Default: 50
                                      format: int32
                                      type: integer
                                    imageGCLowThresholdPercent:
                                      description: |-
                                        ImageGCLowThresholdPercent describes the percent of the disk to which garbage collection attempts to free.
                                        Default: 40
                                      format: int32
                                      type: integer
                                    imageMaximumGCAge:
                                      description: |-
                                        ImageMaximumGCAge is the maximum age of an unused image before it can be garbage collected.
                                        Default: 0s
                                      type: string
                                    imageMinimumGCAge:
                                      description: |-
                                        ImageMinimumGCAge is the minimum age of an unused image before it can be garbage collected.
                                        Default: 2m0s
                                      type: string
                                    imagePullCredentialsVerificationPolicy:
                                      description: |-
                                        ImagePullCredentialsVerificationPolicy determines how credentials should be verified when pulling images that
                                        already exist on the node. It corresponds to the kubelet's `imagePullCredentialsVerificationPolicy` field and is only
                                        effective for Kubernetes versions >= 1.35. May be one of {"NeverVerify", "NeverVerifyPreloadedImages",
                                        "NeverVerifyAllowlistedImages", "AlwaysVerify"}. Defaults to "NeverVerifyPreloadedImages" (the kubelet default).
                                      type: string
                                    kubeReserved:
                                      description: |-
                                        KubeReserved is the configuration for resources reserved for kubernetes node components (mainly kubelet and container runtime).
                                        When updating these values, be aware that cgroup resizes may not succeed on active worker nodes. Look for the NodeAllocatableEnforced event to determine if the configuration was applied.
                                        Default: cpu=80m,memory=1Gi,pid=20k
                                      properties:
                                        cpu:
                                          anyOf:
                                          - type: integer
                                          - type: string
                                          description: CPU is the reserved cpu.
                                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                          x-kubernetes-int-or-string: true
                                        ephemeralStorage:
                                          anyOf:
                                          - type: integer
                                          - type: string
                                          description: EphemeralStorage is the reserved
                                            ephemeral-storage.
                                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                          x-kubernetes-int-or-string: true
                                        memory:
                                          anyOf:
                                          - type: integer
                                          - type: string
                                          description: Memory is the reserved memory.
                                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                          x-kubernetes-int-or-string: true
                                        pid:
                                          anyOf:
                                          - type: integer
                                          - type: string
                                          description: PID is the reserved process-ids.
                                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                          x-kubernetes-int-or-string: true
                                      type: object
                                    maxParallelImagePulls:
                                      description: |-
                                        MaxParallelImagePulls describes the maximum number of image pulls in parallel. The value must be a positive number.
                                        This field cannot be set if SerializeImagePulls (pull one image at a time) is set to true.
                                        Setting it to nil means no limit.
                                        Default: nil
                                      format: int32
                                      type: integer
                                    maxPods:
                                      description: |-
                                        MaxPods is the maximum number of Pods that are allowed by the Kubelet.
                                        Default: 110
                                      format: int32
                                      type: integer
                                    memorySwap:
                                      description: MemorySwap configures swap memory
                                        available to container workloads.
                                      properties:
                                        swapBehavior:
                                          description: |-
                                            SwapBehavior configures swap memory available to container workloads. May be one of {"NoSwap", "LimitedSwap"}
                                            defaults to: LimitedSwap
                                          type: string
                                      type: object
                                    podPidsLimit:
                                      description: PodPIDsLimit is the maximum number
                                        of process IDs per pod allowed by the kubelet.
                                      format: int64
                                      type: integer
                                    preloadedImagesVerificationAllowlist:
                                      description: |-
                                        PreloadedImagesVerificationAllowlist specifies a list of images that are exempted from credential
                                        re-verification for the "NeverVerifyAllowlistedImages" ImagePullCredentialsVerificationPolicy. The list accepts a
                                        full path segment wildcard suffix "/*". Only image specs without an image tag or digest must be used. It
                                        corresponds to the kubelet's `preloadedImagesVerificationAllowlist` field and is only effective for Kubernetes versions
                                        >= 1.35.
                                      items:
                                        type: string
                                      type: array
                                    protectKernelDefaults:
                                      description: |-
                                        ProtectKernelDefaults ensures that the kernel tunables are equal to the kubelet defaults.
                                        Defaults to true.
                                      type: boolean
                                    registryBurst:
                                      description: |-
                                        RegistryBurst is the maximum size of bursty pulls, temporarily allows pulls to burst to this number,
                                        while still not exceeding registryPullQPS. The value must not be a negative number.
                                        Only used if registryPullQPS is greater than 0.
                                        Default: 10
                                      format: int32
                                      type: integer
                                    registryPullQPS:
                                      description: |-
                                        RegistryPullQPS is the limit of registry pulls per second. The value must not be a negative number.
                                        Setting it to 0 means no limit.
                                        Default: 5
                                      format: int32
                                      type: integer
                                    seccompDefault:
                                      description: SeccompDefault enables the use
                                        of `RuntimeDefault` as the default seccomp
                                        profile for all workloads.
                                      type: boolean
                                    serializeImagePulls:
                                      description: |-
                                        SerializeImagePulls describes whether the images are pulled one at a time.
                                        Default: true
                                      type: boolean
                                    singleProcessOOMKill:
                                      description: |-
                                        SingleProcessOOMKill, if true, will prevent the `memory.oom.group` flag from being set for container
                                        cgroups in cgroups v2. This causes processes in the container to be OOM killed individually instead of
                                        as a group. It means that if true, the behavior aligns with the behavior of cgroups v1.
                                      type: boolean
                                    streamingConnectionIdleTimeout:
                                      description: |-
                                        StreamingConnectionIdleTimeout is the maximum time a streaming connection can be idle before the connection is automatically closed.
                                        This field cannot be set lower than "30s" or greater than "4h".
                                        Default: "5m".
                                      type: string
                                  type: object
                                version:
                                  description: |-
                                    Version is the semantic Kubernetes version to use for the Kubelet in this Worker Group.
                                    If not specified the kubelet version is derived from the global shoot cluster kubernetes version.
                                    version must be equal or lower than the version of the shoot kubernetes version.
                                    Only one minor version difference to other worker groups and global kubernetes version is allowed.
                                  type: string
                              type: object
                            labels:
                              additionalProperties:
                                type: string
                              description: Labels is a map of key/value pairs for
                                labels for all the `Node` objects in this worker pool.
                              type: object
                            machine:
                              description: Machine contains information about the
                                machine type and image.
                              properties:
                                architecture:
                                  description: Architecture is CPU architecture of
                                    machines in this worker pool.
                                  type: string
                                image:
                                  description: |-
                                    Image holds information about the machine image to use for all nodes of this pool. It will default to the
                                    latest version of the first image stated in the referenced CloudProfile if no value has been provided.
                                  properties:
                                    name:
                                      description: Name is the name of the image.
                                      type: string
                                    providerConfig:
                                      description: ProviderConfig is the shoot's individual
                                        configuration passed to an extension resource.
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    version:
                                      description: |-
                                        Version is the version of the shoot's image.
                                        If version is not provided, it will be defaulted to the latest version from the CloudProfile.
                                      type: string
                                  type: object
                                type:
                                  description: Type is the machine type of the worker
                                    group.
                                  type: string
                              type: object
                            machineControllerManager:
                              description: MachineControllerManagerSettings contains
                                configurations for different worker-pools. Eg. MachineDrainTimeout,
                                MachineHealthTimeout.
                              properties:
                                autoPreserveFailedMachineMax:
                                  description: |-
                                    AutoPreserveFailedMachineMax is the maximum number of machines that can be auto-preserved by MCM for the worker pool.
                                    This value is distributed across zones like Minimum and Maximum.
                                  format: int32
                                  type: integer
                                disableHealthTimeout:
                                  description: |-
                                    DisableHealthTimeout if set to true, health timeout will be ignored. Leading to machine never being declared failed.
                                    This is intended to be used only for in-place updates.
                                  type: boolean
                                inPlaceUpdateTimeout:
                                  description: MachineInPlaceUpdateTimeout is the
                                    timeout after which in-place update is declared
                                    failed.
                                  type: string
                                machineCreationTimeout:
                                  description: MachineCreationTimeout is the period
                                    after which creation of the machine is declared
                                    failed.
                                  type: string
                                machineDrainTimeout:
                                  description: MachineDrainTimeout is the period after
                                    which machine is forcefully deleted.
                                  type: string
                                machineHealthTimeout:
                                  description: MachineHealthTimeout is the period
                                    after which machine is declared failed.
                                  type: string
                                machinePreserveTimeout:
                                  description: |-
                                    MachinePreserveTimeout defines the duration after which machine preservation is disabled.
                                    If preservation is disabled while the machine is in the Failed phase, the machine transitions
                                    to the Terminating phase. For machines in any other phase, disabling preservation does not
                                    alter the current phase, and normal behavior and phase transitions continue as usual.
                                    However, the Cluster Autoscaler (CA) may scale down the machine if required.
                                  type: string
                                maxEvictRetries:
                                  description: MaxEvictRetries are the number of eviction
                                    retries on a pod after which drain is declared
                                    failed, and forceful deletion is triggered.
                                  format: int32
                                  type: integer
                                nodeConditions:
                                  description: NodeConditions are the set of conditions
                                    if set to true for the period of MachineHealthTimeout,
                                    machine will be declared failed.
                                  items:
                                    type: string
                                  type: array
                              type: object
                            maxSurge:
                              anyOf:
                              - type: integer
                              - type: string
                              description: |-
                                MaxSurge is maximum number of machines that are created during an update.
                                This value is divided by the number of configured zones for a fair distribution.
                                Defaults to 0 in case of an in-place update.
                                Defaults to 1 in case of a rolling update.
                              x-kubernetes-int-or-string: true
                            maxUnavailable:
                              anyOf:
                              - type: integer
                              - type: string
                              description: |-
                                MaxUnavailable is the maximum number of machines that can be unavailable during an update.
                                This value is divided by the number of configured zones for a fair distribution.
                                Defaults to 1 in case of an in-place update.
                                Defaults to 0 in case of a rolling update.
                              x-kubernetes-int-or-string: true
                            maximum:
                              description: |-
                                Maximum is the maximum number of machines to create.
                                This value is divided by the number of configured zones for a fair distribution.
                              format: int32
                              type: integer
                            minimum:
                              description: |-
                                Minimum is the minimum number of machines to create.
                                This value is divided by the number of configured zones for a fair distribution.
                              format: int32
                              type: integer
                            name:
                              description: Name is the name of the worker group.
                              type: string
                            priority:
                              description: Priority (or weight) is the importance
                                by which this worker group will be scaled by cluster
                                autoscaling.
                              format: int32
                              type: integer
                            providerConfig:
                              description: ProviderConfig is the provider-specific
                                configuration for this worker pool.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            sysctls:
                              additionalProperties:
                                type: string
                              description: |-
                                Sysctls is a map of kernel settings to apply on all machines in this worker pool. If set, it fully
                                overrides the global `.spec.provider.workersSettings.sysctls` for this pool; the two maps are not merged.
                              type: object
                            systemComponents:
                              description: SystemComponents contains configuration
                                for system components related to this worker pool
                              properties:
                                allow:
                                  description: Allow determines whether the pool should
                                    be allowed to host system components or not (defaults
                                    to true)
                                  type: boolean
                              required:
                              - allow
                              type: object
                            taints:
                              description: Taints is a list of taints for all the
                                `Node` objects in this worker pool.
                              items:
                                description: |-
                                  The node this Taint is attached to has the "effect" on
                                  any pod that does not tolerate the Taint.
                                properties:
                                  effect:
                                    description: |-
                                      Required. The effect of the taint on pods
                                      that do not tolerate the taint.
                                      Valid effects are NoSchedule, PreferNoSchedule and NoExecute.
                                    type: string
                                  key:
                                    description: Required. The taint key to be applied
                                      to a node.
                                    type: string
                                  timeAdded:
                                    description: TimeAdded represents the time at
                                      which the taint was added.
                                    format: date-time
                                    type: string
                                  value:
                                    description: The taint value corresponding to
                                      the taint key.
                                    type: string
                                required:
                                - effect
                                - key
                                type: object
                              type: array
                            updateStrategy:
                              description: UpdateStrategy specifies the machine update
                                strategy for the worker pool.
                              type: string
                            volume:
                              description: Volume contains information about the volume
                                type and size.
                              properties:
                                encrypted:
                                  description: Encrypted determines if the volume
                                    should be encrypted.
                                  type: boolean
                                name:
                                  description: Name of the volume to make it referenceable.
                                  type: string
                                size:
                                  description: VolumeSize is the size of the volume.
                                  type: string
                                type:
                                  description: Type is the type of the volume.
                                  type: string
                              type: object
                            zones:
                              description: |-
                                Zones is a list of availability zones that are used to evenly distribute this worker pool. Optional
                                as not every provider may support availability zones.
                              items:
                                type: string
                              type: array
                          required:
                          - maximum
                          - minimum
                          - name
                          type: object
                        maxItems: 100
                        type: array
                      controlPlaneConfig:
                        description: ControlPlaneConfig is sent unchanged. Without
                          it, one is generated at creation and then kept.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      infrastructureConfig:
                        description: InfrastructureConfig is sent unchanged. Without
                          it, one is generated at creation and then kept.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type:
                        description: Type is the cloud.
                        enum:
                        - aws
                        - azure
                        - gcp
                        - openstack
                        type: string
                        x-kubernetes-validations:
                        - message: is immutable; create another Runtime
                          rule: self == oldSelf
                      workers:
                        description: Workers has exactly one entry, the main worker.
                        items:
                          description: Worker is the base definition of a worker group.
                          properties:
                            annotations:
                              additionalProperties:
                                type: string
                              description: Annotations is a map of key/value pairs
                                for annotations for all the `Node` objects in this
                                worker pool.
                              type: object
                            caBundle:
                              description: CABundle is a certificate bundle which
                                will be installed onto every machine of this worker
                                pool.
                              type: string
                            clusterAutoscaler:
                              description: ClusterAutoscaler contains the cluster
                                autoscaler configurations for the worker pool.
                              properties:
                                maxNodeProvisionTime:
                                  description: MaxNodeProvisionTime defines how long
                                    CA waits for node to be provisioned.
                                  type: string
                                scaleDownGpuUtilizationThreshold:
                                  description: ScaleDownGpuUtilizationThreshold defines
                                    the threshold in fraction (0.0 - 1.0) of gpu resources
                                    under which a node is being removed.
                                  type: number
                                scaleDownUnneededTime:
                                  description: ScaleDownUnneededTime defines how long
                                    a node should be unneeded before it is eligible
                                    for scale down.
                                  type: string
                                scaleDownUnreadyTime:
                                  description: ScaleDownUnreadyTime defines how long
                                    an unready node should be unneeded before it is
                                    eligible for scale down.
                                  type: string
                                scaleDownUtilizationThreshold:
                                  description: ScaleDownUtilizationThreshold defines
                                    the threshold in fraction (0.0 - 1.0) under which
                                    a node is being removed.
                                  type: number
                              type: object
                            controlPlane:
                              description: |-
                                ControlPlane specifies that the shoot cluster control plane components should be running in this worker pool.
                                This is only relevant for self-hosted shoot clusters.
                              properties:
                                backup:
                                  description: |-
                                    Backup holds the object store configuration for the backups of shoot (currently only etcd).
                                    If it is not specified, then there won't be any backups taken.
                                  properties:
                                    credentialsRef:
                                      description: |-
                                        CredentialsRef is reference to a resource holding the credentials used for
                                        authentication with the object store service where the backups are stored.
                                        Supported referenced resources are v1.Secrets and
                                        security.gardener.cloud/v1alpha1.WorkloadIdentity
                                      properties:
                                        apiVersion:
                                          description: API version of the referent.
                                          type: string
                                        fieldPath:
                                          description: |-
                                            If referring to a piece of an object instead of an entire object, this string
                                            should contain a valid JSON/Go field access statement, such as desiredState.manifest.containers[2].
                                            For example, if the object reference is to a container within a pod, this would take on a value like:
                                            "spec.containers{name}" (where "name" refers to the name of the container that triggered
                                            the event) or if no container name is specified "spec.containers[2]" (container with
                                            index 2 in this pod). This syntax is chosen only to have some well-defined way of
                                            referencing a part of an object.
                                          type: string
                                        kind:
                                          description: |-
                                            Kind of the referent.
                                            More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
                                          type: string
                                        name:
                                          description: |-
                                            Name of the referent.
                                            More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                          type: string
                                        namespace:
                                          description: |-
                                            Namespace of the referent.
                                            More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/namespaces/
                                          type: string
                                        resourceVersion:
                                          description: |-
                                            Specific resourceVersion to which this reference is made, if any.
                                            More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#concurrency-control-and-consistency
                                          type: string
                                        uid:
                                          description: |-
                                            UID of the referent.
                                            More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#uids
                                          type: string
                                      type: object
                                      x-kubernetes-map-type: atomic
                                    provider:
                                      description: Provider is a provider name. This
                                        field is immutable.
                                      type: string
                                    providerConfig:
                                      description: ProviderConfig is the configuration
                                        passed to BackupBucket resource.
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    region:
                                      description: Region is a region name. This field
                                        is immutable.
                                      type: string
                                  required:
                                  - provider
                                  type: object
                                exposure:
                                  description: Exposure holds the exposure configuration
                                    for the shoot (either `extension` or `dns` or
                                    omitted/empty).
                                  properties:
                                    dns:
                                      description: |-
                                        DNS specifies that this shoot will be exposed by DNS.
                                        Mutually exclusive with Extension.
                                      type: object
                                    extension:
                                      description: |-
                                        Extension holds the type and provider config of the exposure extension.
                                        Mutually exclusive with DNS.
                                      properties:
                                        providerConfig:
                                          description: ProviderConfig holds the extension
                                            specific configuration.
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        type:
                                          description: |-
                                            Type defines the type of the extension exposure.
                                            Defaults to `.spec.provider.type`
                                          type: string
                                      type: object
                                  type: object
                                loadBalancerServices:
                                  description: LoadBalancerServices controls settings
                                    for the load balancer service of the istio ingress
                                    gateway.
                                  properties:
                                    annotations:
                                      additionalProperties:
                                        type: string
                                      description: Annotations is a map of annotations
                                        that will be injected/merged into the load
                                        balancer service object.
                                      type: object
                                    class:
                                      description: |-
                                        Class configures the Service.spec.loadBalancerClass field for the load balancer service.
                                        Note that changing the loadBalancerClass of existing LoadBalancer services is denied by Kubernetes.
                                      type: string
                                    externalTrafficPolicy:
                                      description: |-
                                        ExternalTrafficPolicy describes how nodes distribute service traffic they
                                        receive on one of the service's "externally-facing" addresses.
                                        Defaults to "Cluster".
                                      type: string
                                    proxyProtocol:
                                      description: |-
                                        ProxyProtocol controls whether ProxyProtocol is (optionally) allowed for the load balancer services.
                                        Defaults to nil, which is equivalent to not allowing ProxyProtocol.
                                      properties:
                                        allowed:
                                          description: |-
                                            Allowed controls whether the ProxyProtocol is optionally allowed for the load balancer services.
                                            This should only be enabled if the load balancer services are already using ProxyProtocol or will be reconfigured to use it soon.
                                            Until the load balancers are configured with ProxyProtocol, enabling this setting may allow clients to spoof their source IP addresses.
                                            The option allows a migration from non-ProxyProtocol to ProxyProtocol without downtime (depending on the infrastructure).
                                            Defaults to false.
                                          type: boolean
                                      required:
                                      - allowed
                                      type: object
                                  type: object
                              type: object
                            cri:
                              description: |-
                                CRI contains configurations of CRI support of every machine in the worker pool.
                                Defaults to a CRI with name `containerd`.
                              properties:
                                containerRuntimes:
                                  description: ContainerRuntimes is the list of the
                                    required container runtimes supported for a worker
                                    pool.
                                  items:
                                    description: ContainerRuntime contains information
                                      about worker's available container runtime
                                    properties:
                                      providerConfig:
                                        description: ProviderConfig is the configuration
                                          passed to container runtime resource.
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type:
                                        description: Type is the type of the Container
                                          Runtime.
                                        type: string
                                    required:
                                    - type
                                    type: object
                                  type: array
                                name:
                                  description: The name of the CRI library. Supported
                                    values are `containerd`.
                                  type: string
                              required:
                              - name
                              type: object
                            dataVolumes:
                              description: DataVolumes contains a list of additional
                                worker volumes.
                              items:
                                description: DataVolume contains information about
                                  a data volume.
                                properties:
                                  encrypted:
                                    description: Encrypted determines if the volume
                                      should be encrypted.
                                    type: boolean
                                  name:
                                    description: Name of the volume to make it referenceable.
                                    type: string
                                  size:
                                    description: VolumeSize is the size of the volume.
                                    type: string
                                  type:
                                    description: Type is the type of the volume.
                                    type: string
                                required:
                                - name
                                - size
                                type: object
                              type: array
                            kubeletDataVolumeName:
                              description: KubeletDataVolumeName contains the name
                                of a dataVolume that should be used for storing kubelet
                                state.
                              type: string
                            kubernetes:
                              description: Kubernetes contains configuration for Kubernetes
                                components related to this worker pool.
                              properties:
                                kubelet:
                                  description: |-
                                    Kubelet contains configuration settings for all kubelets of this worker pool.
                                    If set, all `spec.kubernetes.kubelet` settings will be overwritten for this worker pool (no merge of settings).
                                  properties:
                                    containerLogMaxFiles:
                                      description: Maximum number of container log
                                        files that can be present for a container.
                                      format: int32
                                      type: integer
                                    containerLogMaxSize:
                                      anyOf:
                                      - type: integer
                                      - type: string
                                      description: |-
                                        A quantity defines the maximum size of the container log file before it is rotated. For example: "5Mi" or "256Ki".
                                        Default: 100Mi
                                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                      x-kubernetes-int-or-string: true
                                    cpuCFSQuota:
                                      description: CPUCFSQuota allows you to disable/enable
                                        CPU throttling for Pods.
                                      type: boolean
                                    cpuManagerPolicy:
                                      description: 'CPUManagerPolicy allows to set
                                        alternative CPU management policies (default:
                                        none).'
                                      type: string
                                    evictionHard:
                                      description: |-
                                        EvictionHard describes a set of eviction thresholds (e.g. memory.available<1Gi) that if met would trigger a Pod eviction.
                                        Default:
                                          memory.available:   "100Mi/1Gi/5%"
                                          nodefs.available:   "5%"
                                          nodefs.inodesFree:  "5%"
                                          imagefs.available:  "5%"
                                          imagefs.inodesFree: "5%"
                                      properties:
                                        imageFSAvailable:
                                          description: ImageFSAvailable is the threshold
                                            for the free disk space in the imagefs
                                            filesystem (docker images and container
                                            writable layers).
                                          type: string
                                        imageFSInodesFree:
                                          description: ImageFSInodesFree is the threshold
                                            for the available inodes in the imagefs
                                            filesystem.
                                          type: string
                                        memoryAvailable:
                                          description: MemoryAvailable is the threshold
                                            for the free memory on the host server.
                                          type: string
                                        nodeFSAvailable:
                                          description: NodeFSAvailable is the threshold
                                            for the free disk space in the nodefs
                                            filesystem (docker volumes, logs, etc).
                                          type: string
                                        nodeFSInodesFree:
                                          description: NodeFSInodesFree is the threshold
                                            for the available inodes in the nodefs
                                            filesystem.
                                          type: string
                                      type: object
                                    evictionMaxPodGracePeriod:
                                      description: |-
                                        EvictionMaxPodGracePeriod describes the maximum allowed grace period (in seconds) to use when terminating pods in response to a soft eviction threshold being met.
                                        Default: 90
                                      format: int32
                                      type: integer
                                    evictionMinimumReclaim:
                                      description: |-
                                        EvictionMinimumReclaim configures the amount of resources below the configured eviction threshold that the kubelet attempts to reclaim whenever the kubelet observes resource pressure.
                                        Default: 0 for each resource
                                      properties:
                                        imageFSAvailable:
                                          anyOf:
                                          - type: integer
                                          - type: string
                                          description: ImageFSAvailable is the threshold
                                            for the disk space reclaim in the imagefs
                                            filesystem (docker images and container
                                            writable layers).
                                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                          x-kubernetes-int-or-string: true
                                        imageFSInodesFree:
                                          anyOf:
                                          - type: integer
                                          - type: string
                                          description: ImageFSInodesFree is the threshold
                                            for the inodes reclaim in the imagefs
                                            filesystem.
                                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                          x-kubernetes-int-or-string: true
                                        memoryAvailable:
                                          anyOf:
                                          - type: integer
                                          - type: string
                                          description: MemoryAvailable is the threshold
                                            for the memory reclaim on the host server.
                                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                          x-kubernetes-int-or-string: true
                                        nodeFSAvailable:
                                          anyOf:
                                          - type: integer
                                          - type: string
                                          description: NodeFSAvailable is the threshold
                                            for the disk space reclaim in the nodefs
                                            filesystem (docker volumes, logs, etc).
                                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                          x-kubernetes-int-or-string: true
                                        nodeFSInodesFree:
                                          anyOf:
                                          - type: integer
                                          - type: string
                                          description: NodeFSInodesFree is the threshold
                                            for the inodes reclaim in the nodefs filesystem.
                                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                          x-kubernetes-int-or-string: true
                                      type: object
                                    evictionPressureTransitionPeriod:
                                      description: |-
                                        EvictionPressureTransitionPeriod is the duration for which the kubelet has to wait before transitioning out of an eviction pressure condition.
                                        Default: 4m0s
                                      type: string
                                    evictionSoft:
                                      description: |-
                                        EvictionSoft describes a set of eviction thresholds (e.g. memory.available<1.5Gi) that if met over a corresponding grace period would trigger a Pod eviction.
                                        Default:
                                          memory.available:   "200Mi/1.5Gi/10%"
                                          nodefs.available:   "10%"
                                          nodefs.inodesFree:  "10%"
                                          imagefs.available:  "10%"
                                          imagefs.inodesFree: "10%"
                                      properties:
                                        imageFSAvailable:
                                          description: ImageFSAvailable is the threshold
                                            for the free disk space in the imagefs
                                            filesystem (docker images and container
                                            writable layers).
                                          type: string
                                        imageFSInodesFree:
                                          description: ImageFSInodesFree is the threshold
                                            for the available inodes in the imagefs
                                            filesystem.
                                          type: string
                                        memoryAvailable:
                                          description: MemoryAvailable is the threshold
                                            for the free memory on the host server.
                                          type: string
                                        nodeFSAvailable:
                                          description: NodeFSAvailable is the threshold
                                            for the free disk space in the nodefs
                                            filesystem (docker volumes, logs, etc).
                                          type: string
                                        nodeFSInodesFree:
                                          description: NodeFSInodesFree is the threshold
                                            for the available inodes in the nodefs
                                            filesystem.
                                          type: string
                                      type: object
                                    evictionSoftGracePeriod:
                                      description: |-
                                        EvictionSoftGracePeriod describes a set of eviction grace periods (e.g. memory.available=1m30s) that correspond to how long a soft eviction threshold must hold before triggering a Pod eviction.
                                        Default:
                                          memory.available:   1m30s
                                          nodefs.available:   1m30s
                                          nodefs.inodesFree:  1m30s
                                          imagefs.available:  1m30s
                                          imagefs.inodesFree: 1m30s
                                      properties:
                                        imageFSAvailable:
                                          description: ImageFSAvailable is the grace
                                            period for the ImageFSAvailable eviction
                                            threshold.
                                          type: string
                                        imageFSInodesFree:
                                          description: ImageFSInodesFree is the grace
                                            period for the ImageFSInodesFree eviction
                                            threshold.
                                          type: string
                                        memoryAvailable:
                                          description: MemoryAvailable is the grace
                                            period for the MemoryAvailable eviction
                                            threshold.
                                          type: string
                                        nodeFSAvailable:
                                          description: NodeFSAvailable is the grace
                                            period for the NodeFSAvailable eviction
                                            threshold.
                                          type: string
                                        nodeFSInodesFree:
                                          description: NodeFSInodesFree is the grace
                                            period for the NodeFSInodesFree eviction
                                            threshold.
                                          type: string
                                      type: object
                                    failSwapOn:
                                      description: FailSwapOn makes the Kubelet fail
                                        to start if swap is enabled on the node. (default
                                        true).
                                      type: boolean
                                    featureGates:
                                      additionalProperties:
                                        type: boolean
                                      description: FeatureGates contains information
                                        about enabled feature gates.
                                      type: object
                                    imageGCHighThresholdPercent:
                                      description: |-
                                        ImageGCHighThresholdPercent describes the percent of the disk usage which triggers image garbage collection.
                                        Default: 50
                                      format: int32
                                      type: integer
                                    imageGCLowThresholdPercent:
                                      description: |-
                                        ImageGCLowThresholdPercent describes the percent of the disk to which garbage collection attempts to free.
                                        Default: 40
                                      format: int32
                                      type: integer
                                    imageMaximumGCAge:
                                      description: |-
                                        ImageMaximumGCAge is the maximum age of an unused image before it can be garbage collected.
                                        Default: 0s
                                      type: string
                                    imageMinimumGCAge:
                                      description: |-
                                        ImageMinimumGCAge is the minimum age of an unused image before it can be garbage collected.
                                        Default: 2m0s
                                      type: string
                                    imagePullCredentialsVerificationPolicy:
                                      description: |-
                                        ImagePullCredentialsVerificationPolicy determines how credentials should be verified when pulling images that
                                        already exist on the node. It corresponds to the kubelet's `imagePullCredentialsVerificationPolicy` field and is only
                                        effective for Kubernetes versions >= 1.35. May be one of {"NeverVerify", "NeverVerifyPreloadedImages",
                                        "NeverVerifyAllowlistedImages", "AlwaysVerify"}. Defaults to "NeverVerifyPreloadedImages" (the kubelet default).
                                      type: string
                                    kubeReserved:
                                      description: |-
                                        KubeReserved is the configuration for resources reserved for kubernetes node components (mainly kubelet and container runtime).
                                        When updating these values, be aware that cgroup resizes may not succeed on active worker nodes. Look for the NodeAllocatableEnforced event to determine if the configuration was applied.
                                        Default: cpu=80m,memory=1Gi,pid=20k
                                      properties:
                                        cpu:
                                          anyOf:
                                          - type: integer
                                          - type: string
                                          description: CPU is the reserved cpu.
                                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                          x-kubernetes-int-or-string: true
                                        ephemeralStorage:
                                          anyOf:
                                          - type: integer
                                          - type: string
                                          description: EphemeralStorage is the reserved
                                            ephemeral-storage.
                                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                          x-kubernetes-int-or-string: true
                                        memory:
                                          anyOf:
                                          - type: integer
                                          - type: string
                                          description: Memory is the reserved memory.
                                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                          x-kubernetes-int-or-string: true
                                        pid:
                                          anyOf:
                                          - type: integer
                                          - type: string
                                          description: PID is the reserved process-ids.
                                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                          x-kubernetes-int-or-string: true
                                      type: object
                                    maxParallelImagePulls:
                                      description: |-
                                        MaxParallelImagePulls describes the maximum number of image pulls in parallel. The value must be a positive number.
                                        This field cannot be set if SerializeImagePulls (pull one image at a time) is set to true.
                                        Setting it to nil means no limit.
                                        Default: nil
                                      format: int32
                                      type: integer
                                    maxPods:
                                      description: |-
                                        MaxPods is the maximum number of Pods that are allowed by the Kubelet.
                                        Default: 110
                                      format: int32
                                      type: integer
                                    memorySwap:
                                      description: MemorySwap configures swap memory
                                        available to container workloads.
                                      properties:
                                        swapBehavior:
                                          description: |-
                                            SwapBehavior configures swap memory available to container workloads. May be one of {"NoSwap", "LimitedSwap"}
                                            defaults to: LimitedSwap
                                          type: string
                                      type: object
                                    podPidsLimit:
                                      description: PodPIDsLimit is the maximum number
                                        of process IDs per pod allowed by the kubelet.
                                      format: int64
                                      type: integer
                                    preloadedImagesVerificationAllowlist:
                                      description: |-
                                        PreloadedImagesVerificationAllowlist specifies a list of images that are exempted from credential
                                        re-verification for the "NeverVerifyAllowlistedImages" ImagePullCredentialsVerificationPolicy. The list accepts a
                                        full path segment wildcard suffix "/*". Only image specs without an image tag or digest must be used. It
                                        corresponds to the kubelet's `preloadedImagesVerificationAllowlist` field and is only effective for Kubernetes versions
                                        >= 1.35.
                                      items:
                                        type: string
                                      type: array
                                    protectKernelDefaults:
                                      description: |-
                                        ProtectKernelDefaults ensures that the kernel tunables are equal to the kubelet defaults.
                                        Defaults to true.
                                      type: boolean
                                    registryBurst:
                                      description: |-
                                        RegistryBurst is the maximum size of bursty pulls, temporarily allows pulls to burst to this number,
                                        while still not exceeding registryPullQPS. The value must not be a negative number.
                                        Only used if registryPullQPS is greater than 0.
                                        Default: 10
                                      format: int32
                                      type: integer
                                    registryPullQPS:
                                      description: |-
                                        RegistryPullQPS is the limit of registry pulls per second. The value must not be a negative number.
                                        Setting it to 0 means no limit.
                                        Default: 5
                                      format: int32
                                      type: integer
                                    seccompDefault:
                                      description: SeccompDefault enables the use
                                        of `RuntimeDefault` as the default seccomp
                                        profile for all workloads.
                                      type: boolean
                                    serializeImagePulls:
                                      description: |-
                                        SerializeImagePulls describes whether the images are pulled one at a time.
                                        Default: true
                                      type: boolean
                                    singleProcessOOMKill:
                                      description: |-
                                        SingleProcessOOMKill, if true, will prevent the `memory.oom.group` flag from being set for container
                                        cgroups in cgroups v2. This causes processes in the container to be OOM killed individually instead of
                                        as a group. It means that if true, the behavior aligns with the behavior of cgroups v1.
                                      type: boolean
                                    streamingConnectionIdleTimeout:
                                      description: |-
                                        StreamingConnectionIdleTimeout is the maximum time a streaming connection can be idle before the connection is automatically closed.
                                        This field cannot be set lower than "30s" or greater than "4h".
                                        Default: "5m".
                                      type: string
                                  type: object
                                version:
                                  description: |-
                                    Version is the semantic Kubernetes version to use for the Kubelet in this Worker Group.
                                    If not specified the kubelet version is derived from the global shoot cluster kubernetes version.
                                    version must be equal or lower than the version of the shoot kubernetes version.
                                    Only one minor version difference to other worker groups and global kubernetes version is allowed.
                                  type: string
                              type: object
                            labels:
                              additionalProperties:
                                type: string
                              description: Labels is a map of key/value pairs for
                                labels for all the `Node` objects in this worker pool.
                              type: object
                            machine:
                              description: Machine contains information about the
                                machine type and image.
                              properties:
                                architecture:
                                  description: Architecture is CPU architecture of
                                    machines in this worker pool.
                                  type: string
                                image:
                                  description: |-
                                    Image holds information about the machine image to use for all nodes of this pool. It will default to the
                                    latest version of the first image stated in the referenced CloudProfile if no value has been provided.
                                  properties:
                                    name:
                                      description: Name is the name of the image.
                                      type: string
                                    providerConfig:
                                      description: ProviderConfig is the shoot's individual
                                        configuration passed to an extension resource.
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    version:
                                      description: |-
                                        Version is the version of the shoot's image.
                                        If version is not provided, it will be defaulted to the latest version from the CloudProfile.
                                      type: string
                                  type: object
                                type:
                                  description: Type is the machine type of the worker
                                    group.
                                  type: string
                              type: object
                            machineControllerManager:
                              description: MachineControllerManagerSettings contains
                                configurations for different worker-pools. Eg. MachineDrainTimeout,
                                MachineHealthTimeout.
                              properties:
                                autoPreserveFailedMachineMax:
                                  description: |-
                                    AutoPreserveFailedMachineMax is the maximum number of machines that can be auto-preserved by MCM for the worker pool.
                                    This value is distributed across zones like Minimum and Maximum.
                                  format: int32
                                  type: integer
                                disableHealthTimeout:
                                  description: |-
                                    DisableHealthTimeout if set to true, health timeout will be ignored. Leading to machine never being declared failed.
                                    This is intended to be used only for in-place updates.
                                  type: boolean
                                inPlaceUpdateTimeout:
                                  description: MachineInPlaceUpdateTimeout is the
                                    timeout after which in-place update is declared
                                    failed.
                                  type: string
                                machineCreationTimeout:
                                  description: MachineCreationTimeout is the period
                                    after which creation of the machine is declared
                                    failed.
                                  type: string
                                machineDrainTimeout:
                                  description: MachineDrainTimeout is the period after
                                    which machine is forcefully deleted.
                                  type: string
                                machineHealthTimeout:
                                  description: MachineHealthTimeout is the period
                                    after which machine is declared failed.
                                  type: string
                                machinePreserveTimeout:
                                  description: |-
                                    MachinePreserveTimeout defines the duration after which machine preservation is disabled.
                                    If preservation is disabled while the machine is in the Failed phase, the machine transitions
                                    to the Terminating phase. For machines in any other phase, disabling preservation does not
                                    alter the current phase, and normal behavior and phase transitions continue as usual.
                                    However, the Cluster Autoscaler (CA) may scale down the machine if required.
                                  type: string
                                maxEvictRetries:
                                  description: MaxEvictRetries are the number of eviction
                                    retries on a pod after which drain is declared
                                    failed, and forceful deletion is triggered.
                                  format: int32
                                  type: integer
                                nodeConditions:
                                  description: NodeConditions are the set of conditions
                                    if set to true for the period of MachineHealthTimeout,
                                    machine will be declared failed.
                                  items:
                                    type: string
                                  type: array
                              type: object
                            maxSurge:
                              anyOf:
                              - type: integer
                              - type: string
                              description: |-
                                MaxSurge is maximum number of machines that are created during an update.
                                This value is divided by the number of configured zones for a fair distribution.
                                Defaults to 0 in case of an in-place update.
                                Defaults to 1 in case of a rolling update.
                              x-kubernetes-int-or-string: true
                            maxUnavailable:
                              anyOf:
                              - type: integer
                              - type: string
                              description: |-
                                MaxUnavailable is the maximum number of machines that can be unavailable during an update.
                                This value is divided by the number of configured zones for a fair distribution.
                                Defaults to 1 in case of an in-place update.
                                Defaults to 0 in case of a rolling update.
                              x-kubernetes-int-or-string: true
                            maximum:
                              description: |-
                                Maximum is the maximum number of machines to create.
                                This value is divided by the number of configured zones for a fair distribution.
                              format: int32
                              type: integer
                            minimum:
                              description: |-
                                Minimum is the minimum number of machines to create.
                                This value is divided by the number of configured zones for a fair distribution.
                              format: int32
                              type: integer
                            name:
                              description: Name is the name of the worker group.
                              type: string
                            priority:
                              description: Priority (or weight) is the importance
                                by which this worker group will be scaled by cluster
                                autoscaling.
                              format: int32
                              type: integer
                            providerConfig:
                              description: ProviderConfig is the provider-specific
                                configuration for this worker pool.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            sysctls:
                              additionalProperties:
                                type: string
                              description: |-
                                Sysctls is a map of kernel settings to apply on all machines in this worker pool. If set, it fully
                                overrides the global `.spec.provider.workersSettings.sysctls` for this pool; the two maps are not merged.
                              type: object
                            systemComponents:
                              description: SystemComponents contains configuration
                                for system components related to this worker pool
                              properties:
                                allow:
                                  description: Allow determines whether the pool should
                                    be allowed to host system components or not (defaults
                                    to true)
                                  type: boolean
                              required:
                              - allow
                              type: object
                            taints:
                              description: Taints is a list of taints for all the
                                `Node` objects in this worker pool.
                              items:
                                description: |-
                                  The node this Taint is attached to has the "effect" on
                                  any pod that does not tolerate the Taint.
                                properties:
                                  effect:
                                    description: |-
                                      Required. The effect of the taint on pods
                                      that do not tolerate the taint.
                                      Valid effects are NoSchedule, PreferNoSchedule and NoExecute.
                                    type: string
                                  key:
                                    description: Required. The taint key to be applied
                                      to a node.
                                    type: string
                                  timeAdded:
                                    description: TimeAdded represents the time at
                                      which the taint was added.
                                    format: date-time
                                    type: string
                                  value:
                                    description: The taint value corresponding to
                                      the taint key.
                                    type: string
                                required:
                                - effect
                                - key
                                type: object
                              type: array
                            updateStrategy:
                              description: UpdateStrategy specifies the machine update
                                strategy for the worker pool.
                              type: string
                            volume:
                              description: Volume contains information about the volume
                                type and size.
                              properties:
                                encrypted:
                                  description: Encrypted determines if the volume
                                    should be encrypted.
                                  type: boolean
                                name:
                                  description: Name of the volume to make it referenceable.
                                  type: string
                                size:
                                  description: VolumeSize is the size of the volume.
                                  type: string
                                type:
                                  description: Type is the type of the volume.
                                  type: string
                              type: object
                            zones:
                              description: |-
                                Zones is a list of availability zones that are used to evenly distribute this worker pool. Optional
                                as not every provider may support availability zones.
                              items:
                                type: string
                              type: array
                          required:
                          - maximum
                          - minimum
                          - name
                          type: object
                        maxItems: 100
                        type: array
                    required:
                    - type
                    type: object
                  purpose:
                    description: Purpose tells Gardener what the cluster is for.
                    enum:
                    - evaluation
                    - testing
                    - development
                    - production
                    - infrastructure
                    type: string
                  region:
                    description: Region is the provider's region.
                    maxLength: 253
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: is immutable; create another Runtime
                      rule: self == oldSelf
                  secretBindingName:
                    description: SecretBindingName names the provider's credentials.
                      Gardener refuses it from Kubernetes 1.34 on.
                    maxLength: 253
                    type: string
                required:
                - name
                - networking
                - provider
                - purpose
                - region
                type: object
                x-kubernetes-preserve-unknown-fields: true
            required:
            - shoot
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: RuntimeStatus is what the controller last saw.
            properties:
              conditions:
                description: Conditions are Provisioned, Deprovisioned once deletion
                  has begun, and GardenerCallFailed while a call fails.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              provisioningCompleted:
                description: ProvisioningCompleted turns true at the first Ready,
                  and stays.
                type: boolean
              recovering:
                description: Recovering is true from a client's request to retry a
                  timed-out operation until Gardener has the request.
                type: boolean
              state:
                description: State sums up a Runtime's conditions.
                enum:
                - Pending
                - Ready
                - Terminating
                - Failed
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
