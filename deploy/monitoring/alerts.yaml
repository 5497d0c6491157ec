# Prometheus rules for Podrunner. For the Prometheus Operator, put `groups` under a PrometheusRule's `spec`.
# They group by `runner`, which replicas share. Their `runner_name` is by default that of their pod.
groups:
  - name: podrunner
    rules:
      - alert: PodrunnerAbsent
        expr: absent(podrunner_runner_ready)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Prometheus sees no Podrunner.
          description: Its pods are down, have no runner in their config, or are not scraped.
      - alert: PodrunnerNotTakingJobs
        expr: max by (runner) (podrunner_runner_ready) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No replica of runner {{ $labels.runner }} can take a job.
          description: /health/ready names the cause. After a drain, run gitlab-runner drain --resume.
      - alert: PodrunnerReplicaNotReady
        expr: max by (runner, instance) (podrunner_runner_ready) == 0 and on (runner) max by (runner) (podrunner_runner_ready) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} can take no job, while other replicas of runner {{ $labels.runner }} can."
          description: A rollout may have stopped at a bad config. /health/ready names the cause.
      - alert: PodrunnerSystemFailures
        expr: sum by (runner) (increase(gitlab_runner_failed_jobs_total{failure_reason="runner_system_failure"}[30m])) >= 3
        labels: {severity: warning}
        annotations:
          summary: The platform is failing jobs of runner {{ $labels.runner }}.
          description: The end of each job's log names the cause.
      # A job's own fault, such as a misspelt image, has the same reason. So a few among many jobs do not count.
      - alert: PodrunnerConfigurationFailures
        expr: |
          sum by (runner) (increase(gitlab_runner_failed_jobs_total{failure_reason="runner_configuration_error"}[30m])) >= 3
            unless sum by (runner) (increase(gitlab_runner_failed_jobs_total{failure_reason="runner_configuration_error"}[30m]))
              < sum by (runner) (increase(gitlab_runner_jobs_total[30m])) / 10
        labels: {severity: warning}
        annotations:
          summary: A tenth or more of the jobs of runner {{ $labels.runner }} fail for their configuration.
          description: The end of each job's log names the cause. Run gitlab-runner doctor.
      - alert: PodrunnerGitLabErrors
        expr: |
          sum by (runner) (rate(gitlab_runner_api_request_statuses_total{status=~"0|429|5.."}[5m]))
            / sum by (runner) (rate(gitlab_runner_api_request_statuses_total[5m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a fifth of the calls of runner {{ $labels.runner }} to GitLab fail.
          description: Jobs go on, but their logs and results are late.
      - alert: PodrunnerSlowStarts
        expr: histogram_quantile(0.9, sum by (runner, le) (rate(podrunner_job_start_seconds_bucket{phase="attached"}[30m]))) > 120
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One job in ten of runner {{ $labels.runner }} waits over two minutes for its pod.
          description: The dashboard's waits by cause say for what.
      - alert: PodrunnerFull
        expr: |
          min by (runner) (
            max by (runner, instance) (podrunner_runner_ready == 1) * on (instance) group_left ()
            (sum by (instance) (gitlab_runner_jobs) >= bool max by (instance) (gitlab_runner_concurrent))
          ) == 1
        for: 30m
        labels: {severity: info}
        annotations:
          summary: No replica of runner {{ $labels.runner }} has had a free slot for half an hour.
          description: Raise concurrent, or add a replica.
      - alert: PodrunnerConfigRejected
        expr: max by (instance) (podrunner_config_rejected) == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has refused an edit of its config."
          description: The old config is in use, and after the next start no job is taken. Run gitlab-runner lint.
