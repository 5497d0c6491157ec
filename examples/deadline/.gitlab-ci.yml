variables:
  FF_USE_POD_ACTIVE_DEADLINE_SECONDS: "true"

# The pod gets activeDeadlineSeconds: 61. At 60 seconds the job fails as a timeout.
# If the runner is gone by then, the kubelet ends the pod a second later.
sleeper:
  timeout: 60 seconds
  script:
    - sleep 6000s
  after_script:
    - echo "$CI_JOB_STATUS"
