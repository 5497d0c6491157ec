bearer_token: bearer
budget:
  metadata:
    name: runner-abcdefhi-project-1-concurrent-0-12345678-pdb
    namespace: ci-job-1
  spec:
    minAvailable: 1
    selector:
      matchLabels:
        podrunner.dev/pod: runner-abcdefhi-project-1-concurrent-0-12345678
  status:
    currentHealthy: 0
    desiredHealthy: 0
    disruptionsAllowed: 0
    expectedPods: 0
dirs:
  logs: /var/run/logs-podrunner
  plan: /opt/plan-podrunner
  scripts: /opt/scripts-podrunner
namespace:
  metadata:
    name: ci-job-1
  spec: {}
  status: {}
notes:
- 'Overwritten by the job: KUBERNETES_BEARER_TOKEN'
- 'Overwritten by the job: KUBERNETES_POD_LABELS_1="cost=project"'
- 'Overwritten by the job: KUBERNETES_POD_ANNOTATIONS_1="note=a=b"'
- 'Overwritten by the job: KUBERNETES_NODE_SELECTOR_1="disk=ssd"'
- 'Overwritten by the job: KUBERNETES_CPU_LIMIT="4"'
- 'Overwritten by the job: KUBERNETES_SERVICE_MEMORY_LIMIT="5Gi"'
- 'Overwritten by the job: KUBERNETES_SERVICE_ACCOUNT_OVERWRITE="ci-deploy"'
- 'Overwritten by the job: KUBERNETES_NODE_TOLERATIONS_1="gpu=yes:NoExecute"'
- 'Pod deadline: activeDeadlineSeconds=61, the job''s timeout + 1 (FF_USE_POD_ACTIVE_DEADLINE_SECONDS
  is on, from the default)'
own_memory_limits:
- svc-0
pod:
  metadata:
    annotations:
      example.com/job: https://gitlab.example.com/group/project/-/jobs/1
      job.runner.gitlab.com/before_sha: "0000000000000000000000000000000000000000"
      job.runner.gitlab.com/id: "1"
      job.runner.gitlab.com/name: sample
      job.runner.gitlab.com/ref: main
      job.runner.gitlab.com/sha: "1111111111111111111111111111111111111111"
      job.runner.gitlab.com/timeout: 1m0s
      job.runner.gitlab.com/url: https://gitlab.example.com/group/project/-/jobs/1
      note: a=b
      project.runner.gitlab.com/id: "1"
    labels:
      cost: project
      job.runner.gitlab.com/pod: runner-abcdefhi-project-1-concurrent-0
      manager.runner.gitlab.com/id-short: AbCdEf_hI
      manager.runner.gitlab.com/name: all_keys
      pod: runner-abcdefhi-project-1-concurrent-0
      podrunner.dev/pod: runner-abcdefhi-project-1-concurrent-0-12345678
      project.runner.gitlab.com/id: "1"
      project.runner.gitlab.com/name: project
      project.runner.gitlab.com/namespace: group
      project.runner.gitlab.com/namespace-id: "1"
      project.runner.gitlab.com/root-namespace: group
      project.runner.gitlab.com/root-namespace-id: "2"
      ref: group_project_main
      team: ci
    name: runner-abcdefhi-project-1-concurrent-0-12345678
    namespace: ci-job-1
  spec:
    activeDeadlineSeconds: 61
    affinity:
      nodeAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - preference:
            matchExpressions:
            - key: fast
              operator: Exists
          weight: 1
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - key: zone
              operator: In
              values:
              - a
            matchFields:
            - key: metadata.name
              operator: NotIn
              values:
              - node-1
      podAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
        - labelSelector:
            matchExpressions:
            - key: tier
              operator: Exists
            matchLabels:
              app: cache
          matchLabelKeys:
          - team
          mismatchLabelKeys:
          - ref
          namespaceSelector:
            matchLabels:
              team: ci
          namespaces:
          - shared
          topologyKey: zone
      podAntiAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - podAffinityTerm:
            labelSelector:
              matchLabels:
                app: db
            topologyKey: kubernetes.io/hostname
          weight: 2
    automountServiceAccountToken: false
    containers:
    - env:
      - name: PROXY
        valueFrom:
          secretKeyRef:
            key: env-0
            name: runner-abcdefhi-project-1-concurrent-0-12345678
      - name: CI_PROJECT_DIR
        value: /work/group/project
      - name: PRICE
        value: 5$$ $$(PROXY)
      - name: KUBERNETES_BEARER_TOKEN
        valueFrom:
          secretKeyRef:
            key: env-1
            name: runner-abcdefhi-project-1-concurrent-0-12345678
      image: golang:1
      imagePullPolicy: Always
      lifecycle:
        postStart:
          exec:
            command:
            - "true"
        preStop:
          httpGet:
            host: localhost
            httpHeaders:
            - name: A
              value: b
            path: /stop
            port: 8080
            scheme: HTTP
      name: build
      resources:
        limits:
          cpu: "4"
          ephemeral-storage: 10Gi
          memory: 1Gi
        requests:
          cpu: 100m
          ephemeral-storage: 10Mi
          memory: 100Mi
      securityContext:
        allowPrivilegeEscalation: false
        appArmorProfile:
          localhostProfile: build
          type: Localhost
        capabilities:
          add:
          - CHOWN
          drop:
          - ALL
        privileged: false
        procMount: Default
        readOnlyRootFilesystem: true
        runAsGroup: 1002
        runAsNonRoot: true
        runAsUser: 1001
        seLinuxOptions:
          type: build_t
        seccompProfile:
          localhostProfile: build.json
          type: Localhost
      stdin: true
      terminationMessagePolicy: FallbackToLogsOnError
      volumeMounts:
      - mountPath: /opt/scripts-podrunner
        name: scripts
        readOnly: true
      - mountPath: /host
        mountPropagation: HostToContainer
        name: host
        readOnly: true
        subPath: h
      - mountPath: /certs
        name: certs
        readOnly: true
        subPath: s
      - mountPath: /cache
        mountPropagation: None
        name: cache-0
        readOnly: true
        subPath: group/project
      - mountPath: /settings
        name: settings
        readOnly: true
        subPath: c
      - mountPath: /work/group/project/fast
        mountPropagation: None
        name: fast
        subPath: e
      - mountPath: /store
        name: store
        readOnly: true
        subPath: i
      - mountPath: /share
        name: share
        readOnly: true
        subPath: "n"
      - mountPath: /work
        name: repo
    - env:
      - name: PATCHED
        value: "yes"
      image: mirror.example.com/helper:v19.3.0
      imagePullPolicy: Always
      lifecycle:
        postStart:
          exec:
            command:
            - "true"
        preStop:
          httpGet:
            host: localhost
            httpHeaders:
            - name: A
              value: b
            path: /stop
            port: 8080
            scheme: HTTP
      name: helper
      resources:
        limits:
          cpu: "2"
          ephemeral-storage: 20Gi
          memory: 2Gi
        requests:
          cpu: 200m
          ephemeral-storage: 20Mi
          memory: 200Mi
      securityContext:
        allowPrivilegeEscalation: false
        appArmorProfile:
          localhostProfile: helper
          type: Localhost
        capabilities:
          add:
          - KILL
          drop:
          - ALL
        privileged: false
        procMount: Default
        readOnlyRootFilesystem: true
        runAsGroup: 2002
        runAsNonRoot: true
        runAsUser: 2001
        seLinuxOptions:
          type: helper_t
        seccompProfile:
          localhostProfile: helper.json
          type: Localhost
      stdin: true
      terminationMessagePolicy: FallbackToLogsOnError
      volumeMounts:
      - mountPath: /opt/scripts-podrunner
        name: scripts
      - mountPath: /var/run/logs-podrunner
        name: logs
      - mountPath: /host
        mountPropagation: HostToContainer
        name: host
        readOnly: true
        subPath: h
      - mountPath: /certs
        name: certs
        readOnly: true
        subPath: s
      - mountPath: /cache
        mountPropagation: None
        name: cache-0
        readOnly: true
        subPath: group/project
      - mountPath: /settings
        name: settings
        readOnly: true
        subPath: c
      - mountPath: /work/group/project/fast
        mountPropagation: None
        name: fast
        subPath: e
      - mountPath: /store
        name: store
        readOnly: true
        subPath: i
      - mountPath: /share
        name: share
        readOnly: true
        subPath: "n"
      - mountPath: /work
        name: repo
      - mountPath: /opt/plan-podrunner
        name: podrunner-plan
        readOnly: true
    - args:
      - --save
      - ""
      command:
      - redis-server
      env:
      - name: PROXY
        valueFrom:
          secretKeyRef:
            key: env-0
            name: runner-abcdefhi-project-1-concurrent-0-12345678
      - name: CI_PROJECT_DIR
        value: /work/group/project
      - name: PRICE
        value: 5$$ $$(PROXY)
      - name: KUBERNETES_BEARER_TOKEN
        valueFrom:
          secretKeyRef:
            key: env-1
            name: runner-abcdefhi-project-1-concurrent-0-12345678
      - name: REDIS_PASSWORD
        valueFrom:
          secretKeyRef:
            key: env-2
            name: runner-abcdefhi-project-1-concurrent-0-12345678
      image: library/redis:8
      imagePullPolicy: Always
      lifecycle:
        postStart:
          exec:
            command:
            - "true"
        preStop:
          httpGet:
            host: localhost
            httpHeaders:
            - name: A
              value: b
            path: /stop
            port: 8080
            scheme: HTTP
      name: redis
      resources:
        limits:
          cpu: "3"
          ephemeral-storage: 30Gi
          memory: 3Gi
        requests:
          cpu: 300m
          ephemeral-storage: 30Mi
          memory: 300Mi
      securityContext:
        allowPrivilegeEscalation: true
        appArmorProfile:
          localhostProfile: service
          type: Localhost
        capabilities:
          add:
          - SETUID
          drop:
          - ALL
        privileged: true
        procMount: Default
        readOnlyRootFilesystem: true
        runAsGroup: 3002
        runAsNonRoot: true
        runAsUser: 3001
        seLinuxOptions:
          type: service_t
        seccompProfile:
          localhostProfile: service.json
          type: Localhost
      stdin: true
      volumeMounts:
      - mountPath: /host
        mountPropagation: HostToContainer
        name: host
        readOnly: true
        subPath: h
      - mountPath: /certs
        name: certs
        readOnly: true
        subPath: s
      - mountPath: /cache
        mountPropagation: None
        name: cache-0
        readOnly: true
        subPath: group/project
      - mountPath: /settings
        name: settings
        readOnly: true
        subPath: c
      - mountPath: /work/group/project/fast
        mountPropagation: None
        name: fast
        subPath: e
      - mountPath: /store
        name: store
        readOnly: true
        subPath: i
      - mountPath: /share
        name: share
        readOnly: true
        subPath: "n"
      - mountPath: /work
        name: repo
    - env:
      - name: PROXY
        valueFrom:
          secretKeyRef:
            key: env-0
            name: runner-abcdefhi-project-1-concurrent-0-12345678
      - name: CI_PROJECT_DIR
        value: /work/group/project
      - name: PRICE
        value: 5$$ $$(PROXY)
      - name: KUBERNETES_BEARER_TOKEN
        valueFrom:
          secretKeyRef:
            key: env-1
            name: runner-abcdefhi-project-1-concurrent-0-12345678
      image: postgres:17
      imagePullPolicy: Never
      lifecycle:
        postStart:
          exec:
            command:
            - "true"
        preStop:
          httpGet:
            host: localhost
            httpHeaders:
            - name: A
              value: b
            path: /stop
            port: 8080
            scheme: HTTP
      name: svc-0
      ports:
      - containerPort: 5432
      resources:
        limits:
          cpu: "3"
          ephemeral-storage: 30Gi
          memory: 5Gi
        requests:
          cpu: 300m
          ephemeral-storage: 30Mi
          memory: 300Mi
      securityContext:
        allowPrivilegeEscalation: true
        appArmorProfile:
          localhostProfile: service
          type: Localhost
        capabilities:
          add:
          - SETUID
          drop:
          - ALL
        privileged: true
        procMount: Default
        readOnlyRootFilesystem: true
        runAsGroup: 3002
        runAsNonRoot: true
        runAsUser: 3001
        seLinuxOptions:
          type: service_t
        seccompProfile:
          localhostProfile: service.json
          type: Localhost
      stdin: true
      volumeMounts:
      - mountPath: /host
        mountPropagation: HostToContainer
        name: host
        readOnly: true
        subPath: h
      - mountPath: /certs
        name: certs
        readOnly: true
        subPath: s
      - mountPath: /cache
        mountPropagation: None
        name: cache-0
        readOnly: true
        subPath: group/project
      - mountPath: /settings
        name: settings
        readOnly: true
        subPath: c
      - mountPath: /work/group/project/fast
        mountPropagation: None
        name: fast
        subPath: e
      - mountPath: /store
        name: store
        readOnly: true
        subPath: i
      - mountPath: /share
        name: share
        readOnly: true
        subPath: "n"
      - mountPath: /work
        name: repo
    dnsConfig:
      nameservers:
      - 192.0.2.53
      options:
      - name: ndots
        value: "2"
      searches:
      - example.com
    dnsPolicy: None
    hostAliases:
    - hostnames:
      - library-redis
      - redis
      - cache
      ip: 127.0.0.1
    - hostnames:
      - gitlab.example.com
      ip: 192.0.2.1
    hostname: patched
    imagePullSecrets:
    - name: mirror
    - name: runner-abcdefhi-project-1-concurrent-0-12345678
    initContainers:
    - command:
      - sh
      - -c
      - ':'
      image: mirror.example.com/helper:v19.3.0
      imagePullPolicy: Always
      name: init-permissions
      resources:
        limits:
          cpu: "2"
          ephemeral-storage: 20Gi
          memory: 2Gi
        requests:
          cpu: 200m
          ephemeral-storage: 20Mi
          memory: 200Mi
      securityContext:
        allowPrivilegeEscalation: false
        appArmorProfile:
          localhostProfile: init_permissions
          type: Localhost
        capabilities:
          add:
          - FOWNER
          drop:
          - ALL
        privileged: false
        procMount: Default
        readOnlyRootFilesystem: true
        runAsGroup: 4002
        runAsNonRoot: true
        runAsUser: 4001
        seLinuxOptions:
          type: init_permissions_t
        seccompProfile:
          localhostProfile: init_permissions.json
          type: Localhost
      volumeMounts:
      - mountPath: /opt/scripts-podrunner
        name: scripts
      - mountPath: /var/run/logs-podrunner
        name: logs
      - mountPath: /host
        mountPropagation: HostToContainer
        name: host
        readOnly: true
        subPath: h
      - mountPath: /certs
        name: certs
        readOnly: true
        subPath: s
      - mountPath: /cache
        mountPropagation: None
        name: cache-0
        readOnly: true
        subPath: group/project
      - mountPath: /settings
        name: settings
        readOnly: true
        subPath: c
      - mountPath: /work/group/project/fast
        mountPropagation: None
        name: fast
        subPath: e
      - mountPath: /store
        name: store
        readOnly: true
        subPath: i
      - mountPath: /share
        name: share
        readOnly: true
        subPath: "n"
      - mountPath: /work
        name: repo
      workingDir: /tmp
    nodeSelector:
      disk: ssd
      kubernetes.io/arch: arm64
    priorityClassName: ci-low
    resources:
      limits:
        cpu: "16"
        memory: 16Gi
      requests:
        cpu: "2"
        memory: 2Gi
    restartPolicy: Never
    runtimeClassName: sandbox
    schedulerName: packer
    securityContext:
      appArmorProfile:
        localhostProfile: pod
        type: Localhost
      fsGroup: 3000
      runAsGroup: 2000
      runAsNonRoot: true
      runAsUser: 1000
      seLinuxOptions:
        type: pod_t
      seccompProfile:
        localhostProfile: pod.json
        type: Localhost
      supplementalGroups:
      - 4000
    serviceAccountName: ci-deploy
    terminationGracePeriodSeconds: 0
    tolerations:
    - effect: NoSchedule
      key: ci
      operator: Equal
      value: "true"
    - effect: NoExecute
      key: gpu
      operator: Equal
      value: "yes"
    - key: spot
      operator: Exists
    volumes:
    - hostPath:
        path: /srv
      name: host
    - name: certs
      secret:
        items:
        - key: tls.crt
          path: s/ca.crt
        secretName: certs
    - name: cache-0
      persistentVolumeClaim:
        claimName: cache-0
    - configMap:
        items:
        - key: a
          path: c/1
        - key: b
          path: c/2
        name: settings
      name: settings
    - emptyDir:
        medium: Memory
        sizeLimit: 1Gi
      name: fast
    - csi:
        driver: csi.example.com
        fsType: ext4
        readOnly: true
        volumeAttributes:
          size: 1Gi
      name: store
    - name: share
      nfs:
        path: /export
        readOnly: true
        server: 192.0.2.2
    - emptyDir: {}
      name: repo
    - emptyDir: {}
      name: scripts
    - emptyDir: {}
      name: logs
    - name: podrunner-plan
      secret:
        defaultMode: 292
        items:
        - key: plan
          path: plan
        - key: start
          path: start
        secretName: runner-abcdefhi-project-1-concurrent-0-12345678
  status: {}
secret_data:
  .dockerconfigjson: eyJhdXRocyI6eyJyZWdpc3RyeS5leGFtcGxlLmNvbSI6eyJhdXRoIjoiWjJsMGJHRmlMV05wTFhSdmEyVnVPbk5oYlhCc1pTMXFiMkl0ZEc5clpXND0ifX19
  env-0: aHR0cDovL3VzZXI6d29yZEBwcm94eQ==
  env-1: YmVhcmVy
  env-2: d29yZA==
service_containers:
- redis
- svc-0
services:
- metadata:
    name: proxy-svc-0-12345678
    namespace: ci-job-1
  spec:
    ports:
    - name: port-5432
      port: 5432
      targetPort: 5432
    selector:
      podrunner.dev/pod: runner-abcdefhi-project-1-concurrent-0-12345678
    type: ClusterIP
  status:
    loadBalancer: {}
spare_pull_policies:
  build:
  - IfNotPresent
  helper:
  - IfNotPresent
  init-permissions:
  - IfNotPresent
  redis:
  - IfNotPresent
