# Prometheus rules for Podrunner. For the Prometheus Operator, put `groups` under a PrometheusRule's `spec`.
groups:
  - name: podrunner
    rules:
      - alert: PodrunnerNotTakingJobs
        expr: max by (runner, runner_name) (podrunner_runner_ready) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No replica of runner {{ $labels.runner_name }} can take a job.
          description: /health/ready and the runner's log name the cause.
      - alert: PodrunnerSystemFailures
        expr: sum by (runner, runner_name) (increase(gitlab_runner_failed_jobs_total{failure_reason="runner_system_failure"}[30m])) >= 3
        labels: {severity: warning}
        annotations:
          summary: The platform is failing jobs of runner {{ $labels.runner_name }}.
          description: The end of each job's log names the cause.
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
        expr: histogram_quantile(0.9, sum by (runner_name, le) (rate(podrunner_job_start_seconds_bucket{phase="attached"}[30m]))) > 120
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One job in ten of runner {{ $labels.runner_name }} waits over two minutes for its pod.
          description: The dashboard's waits by cause say for what.
      - alert: PodrunnerFull
        expr: sum by (instance) (gitlab_runner_jobs) >= on (instance) max by (instance) (gitlab_runner_concurrent)
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} has had no free slot for half an hour."
          description: Raise concurrent, or add a replica.
      - alert: PodrunnerConfigRejected
        expr: increase(gitlab_runner_configuration_loading_error_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} could not load an edit of its config."
          description: The old config is in use, and the next start will fail. Run gitlab-runner lint.
