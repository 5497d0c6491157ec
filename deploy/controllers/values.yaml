# Turn on one controller or both. The runtime controller needs its CRD from deploy/crds first.
# `settings` holds the command's flags, without their dashes: see `podrunner-controllers COMMAND --help`.

image:
  # An image whose entrypoint is podrunner-controllers. Required.
  name: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

runtime:
  enabled: false
  # A Secret in the release's namespace whose key `kubeconfig` reaches Gardener. Required.
  gardenerSecret: ""
  # With `namespace` here, the controller gets rights in that namespace alone.
  settings: {}
    # gardener-project: ci   # required
    # upgrade-timeout: 1h
  replicas: 1
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    limits: {memory: 256Mi}

sidecars:
  enabled: false
  settings: {}
    # istio-namespace: istio-system
  replicas: 1
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    limits: {memory: 256Mi}

# These apply to the pods of both.
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
