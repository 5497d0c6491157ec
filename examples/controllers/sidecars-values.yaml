# Values for deploy/controllers.
sidecars:
  enabled: true
  settings:
    istio-namespace: istio-system
