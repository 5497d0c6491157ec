# Values for deploy/controllers.
runtime:
  enabled: true
  gardenerSecret: gardener
  settings:
    gardener-project: ci
    namespace: ci-system
    provisioning-timeout: 1h
    upgrade-timeout: 2h
    deprovisioning-timeout: 2h30m
