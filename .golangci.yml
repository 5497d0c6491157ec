version: "2"
run:
  timeout: 15m
linters:
  enable: [bodyclose, depguard, errorlint, gocritic, misspell, nilerr, revive, unconvert, unparam, usestdlibvars, usetesting]
  settings:
    # Which folder may import which. docs/develop/architecture.md draws it.
    depguard:
      rules:
        commands:
          list-mode: lax
          files: ['${base-path}/commands/**', '!$test']
          deny: &ours [{pkg: github.com/podrunner/gitlab-runner, desc: docs/develop/architecture.md says what this folder may import}]
          allow:
            - github.com/podrunner/gitlab-runner/commands
            - github.com/podrunner/gitlab-runner/runner
            - github.com/podrunner/gitlab-runner/localexec
            - github.com/podrunner/gitlab-runner/providers
            - github.com/podrunner/gitlab-runner/executors
            - github.com/podrunner/gitlab-runner/common
            - github.com/podrunner/gitlab-runner/featureflags
        runner:
          list-mode: lax
          files: ['${base-path}/runner/**', '!$test']
          deny: *ours
          allow:
            - github.com/podrunner/gitlab-runner/runner
            - github.com/podrunner/gitlab-runner/providers
            - github.com/podrunner/gitlab-runner/executors$
            - github.com/podrunner/gitlab-runner/common
            - github.com/podrunner/gitlab-runner/featureflags
        localexec:
          list-mode: lax
          files: ['${base-path}/localexec/**', '!${base-path}/localexec/pipeline/**', '!$test']
          deny: *ours
          allow:
            - github.com/podrunner/gitlab-runner/localexec
            - github.com/podrunner/gitlab-runner/providers/cache
            - github.com/podrunner/gitlab-runner/executors$
            - github.com/podrunner/gitlab-runner/executors/tty
            - github.com/podrunner/gitlab-runner/common
            - github.com/podrunner/gitlab-runner/featureflags
        pipeline:
          list-mode: lax
          files: ['${base-path}/localexec/pipeline/**', '!$test']
          deny: *ours
          allow:
            - github.com/podrunner/gitlab-runner/localexec/pipeline
            - github.com/podrunner/gitlab-runner/common/job
            - github.com/podrunner/gitlab-runner/common/spelling
            - github.com/podrunner/gitlab-runner/common/textfile
            - github.com/podrunner/gitlab-runner/featureflags
        providers:
          list-mode: lax
          files: ['${base-path}/providers/**', '!$test']
          deny: *ours
          allow:
            - github.com/podrunner/gitlab-runner/providers
            - github.com/podrunner/gitlab-runner/common
            - github.com/podrunner/gitlab-runner/featureflags
        executors:
          list-mode: lax
          files: ['${base-path}/executors/*.go', '${base-path}/executors/tty/**', '!$test']
          deny: *ours
          allow:
            - github.com/podrunner/gitlab-runner/executors$
            - github.com/podrunner/gitlab-runner/common
            - github.com/podrunner/gitlab-runner/featureflags
        kubernetes:
          list-mode: lax
          files: ['${base-path}/executors/kubernetes/**', '!$test']
          deny: *ours
          allow:
            - github.com/podrunner/gitlab-runner/executors
            - github.com/podrunner/gitlab-runner/common
            - github.com/podrunner/gitlab-runner/featureflags
        helpers:
          list-mode: lax
          files: ['${base-path}/helpers/**', '${base-path}/cmd/podrunner-helper/**', '!$test']
          deny: *ours
          allow:
            - github.com/podrunner/gitlab-runner/helpers
            - github.com/podrunner/gitlab-runner/common/job$
            - github.com/podrunner/gitlab-runner/common/plan$
            - github.com/podrunner/gitlab-runner/common/wire
            - github.com/podrunner/gitlab-runner/common/joblog
            - github.com/podrunner/gitlab-runner/common/version
            - github.com/podrunner/gitlab-runner/common/latch
            - github.com/podrunner/gitlab-runner/common/retryafter
            - github.com/podrunner/gitlab-runner/common/atomicfile
            - github.com/podrunner/gitlab-runner/common/shellquote
            - github.com/podrunner/gitlab-runner/common/cgroup
            - github.com/podrunner/gitlab-runner/featureflags
        common:
          list-mode: lax
          files: ['${base-path}/common/**', '!$test']
          deny: *ours
          allow:
            - github.com/podrunner/gitlab-runner/common
            - github.com/podrunner/gitlab-runner/featureflags
        featureflags:
          list-mode: lax
          files: ['${base-path}/featureflags/**', '!$test']
          deny: *ours
        controllers:
          list-mode: lax
          files: ['${base-path}/controllers/**', '${base-path}/cmd/podrunner-controllers/**', '!$test']
          deny: *ours
          allow:
            - github.com/podrunner/gitlab-runner/controllers
            - github.com/podrunner/gitlab-runner/common/version
        deploy:
          list-mode: lax
          files: ['${base-path}/deploy/**', '!$test']
          deny: *ours
          allow:
            - github.com/podrunner/gitlab-runner/common/version
        client-go:
          list-mode: lax
          files: [$all, '!$test', '!${base-path}/executors/kubernetes/**', '!${base-path}/controllers/**', '!${base-path}/test/**']
          deny: [{pkg: k8s.io/client-go, desc: only the executor and the controllers call Kubernetes}]
        small-helper:
          list-mode: lax
          files: ['${base-path}/helpers/**', '${base-path}/cmd/podrunner-helper/**', '!$test']
          deny: [{pkg: k8s.io, desc: the helper is sent to every pod and must stay small}]
        cloud-sdks:
          list-mode: lax
          files: [$all, '!$test', '!${base-path}/providers/**', '!${base-path}/test/**']
          deny:
            - {pkg: github.com/aws, desc: cloud SDKs belong in providers}
            - {pkg: github.com/Azure, desc: cloud SDKs belong in providers}
            - {pkg: cloud.google.com, desc: cloud SDKs belong in providers}
  exclusions:
    generated: lax
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/podrunner/gitlab-runner]
