# Turn on one controller or both, after applying its CRD from deploy/crds.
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
    # proxy-image: docker.io/istio/proxyv2:1.27.1   # required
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
