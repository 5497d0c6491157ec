stages: [test, release]

default:
  image: golang:1.26-bookworm

variables:
  GOMODCACHE: $CI_PROJECT_DIR/.cache/go/modules
  GOCACHE: $CI_PROJECT_DIR/.cache/go/build

.cached:
  cache:
    key:
      files: [go.sum]
      prefix: $CI_JOB_NAME
    paths: [.cache/go]

# The test cluster runs a kubelet, so this job needs root on a Debian machine, with Go, make and
# micromamba: a runner with the shell executor on a throwaway virtual machine.
test:
  extends: .cached
  stage: test
  tags: [vm]
  timeout: 45 minutes
  variables:
    GIT_DEPTH: 0 # a test builds the first release
  script:
    - .ci/run

.release:
  extends: .cached
  stage: release
  rules:
    - if: $CI_COMMIT_TAG

archives:
  extends: .release
  script:
    - make dist VERSION="$CI_COMMIT_TAG"
  artifacts:
    paths: [dist/archives]
    expire_in: never

images:
  extends: .release
  variables:
    DOCKER_CONFIG: /tmp/docker
  script:
    - mkdir -p "$DOCKER_CONFIG"
    - |
      printf '{"auths": {"%s": {"username": "%s", "password": "%s"}}}' \
        "$CI_REGISTRY" "$CI_REGISTRY_USER" "$CI_REGISTRY_PASSWORD" >"$DOCKER_CONFIG/config.json"
    - make images VERSION="$CI_COMMIT_TAG" REGISTRY="$CI_REGISTRY_IMAGE"
