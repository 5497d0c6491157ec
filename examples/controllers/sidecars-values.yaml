# Values for deploy/controllers.
sidecars:
  enabled: true
  settings:
    proxy-image: docker.io/istio/proxyv2:1.27.1
