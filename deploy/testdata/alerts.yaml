# For `promtool test rules`. Each replica has a runner_name of its own.
rule_files: [../monitoring/alerts.yaml]
tests:
  - name: no replica is scraped
    interval: 1m
    input_series:
      - {series: 'up{instance="a"}', values: 0x40}
    promql_expr_test:
      - expr: sum by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples: [{labels: '{alertname="PodrunnerAbsent"}', value: 1}]
  - name: one replica of two is not ready
    interval: 1m
    input_series:
      - {series: 'podrunner_runner_ready{runner="r",runner_name="pod-a",instance="a"}', values: 1x40}
      - {series: 'podrunner_runner_ready{runner="r",runner_name="pod-b",instance="b"}', values: 0x40}
    promql_expr_test:
      - expr: sum by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples: [{labels: '{alertname="PodrunnerReplicaNotReady"}', value: 1}]
  - name: neither is ready
    interval: 1m
    input_series:
      - {series: 'podrunner_runner_ready{runner="r",runner_name="pod-a",instance="a"}', values: 0x40}
      - {series: 'podrunner_runner_ready{runner="r",runner_name="pod-b",instance="b"}', values: 0x40}
    promql_expr_test:
      - expr: sum by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples: [{labels: '{alertname="PodrunnerNotTakingJobs"}', value: 1}]
  - name: system failures add up over replicas
    interval: 1m
    input_series:
      - {series: 'podrunner_runner_ready{runner="r",runner_name="pod-a",instance="a"}', values: 1x40}
      - {series: 'gitlab_runner_failed_jobs_total{runner="r",runner_name="pod-a",instance="a",failure_reason="runner_system_failure"}', values: 0x30 2x9}
      - {series: 'gitlab_runner_failed_jobs_total{runner="r",runner_name="pod-b",instance="b",failure_reason="runner_system_failure"}', values: 0x30 2x9}
    promql_expr_test:
      - expr: sum by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples: [{labels: '{alertname="PodrunnerSystemFailures"}', value: 1}]
  - name: so do failures of configuration
    interval: 1m
    input_series:
      - {series: 'podrunner_runner_ready{runner="r",runner_name="pod-a",instance="a"}', values: 1x40}
      - {series: 'gitlab_runner_failed_jobs_total{runner="r",runner_name="pod-a",instance="a",failure_reason="runner_configuration_error"}', values: 0x30 2x9}
      - {series: 'gitlab_runner_failed_jobs_total{runner="r",runner_name="pod-b",instance="b",failure_reason="runner_configuration_error"}', values: 0x30 2x9}
      - {series: 'gitlab_runner_jobs_total{runner="r",runner_name="pod-a",instance="a"}', values: 0x30 4x9}
    promql_expr_test:
      - expr: sum by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples: [{labels: '{alertname="PodrunnerConfigurationFailures"}', value: 1}]
  - name: but not a few among many jobs
    interval: 1m
    input_series:
      - {series: 'podrunner_runner_ready{runner="r",runner_name="pod-a",instance="a"}', values: 1x40}
      - {series: 'gitlab_runner_failed_jobs_total{runner="r",runner_name="pod-a",instance="a",failure_reason="runner_configuration_error"}', values: 0x30 2x9}
      - {series: 'gitlab_runner_failed_jobs_total{runner="r",runner_name="pod-b",instance="b",failure_reason="runner_configuration_error"}', values: 0x30 2x9}
      - {series: 'gitlab_runner_jobs_total{runner="r",runner_name="pod-a",instance="a"}', values: 0+10x40}
    promql_expr_test:
      - expr: sum by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples: []
  - name: one replica of two is full
    interval: 1m
    input_series:
      - {series: 'podrunner_runner_ready{runner="r",runner_name="pod-a",instance="a"}', values: 1x40}
      - {series: 'gitlab_runner_jobs{runner="r",runner_name="pod-a",instance="a"}', values: 2x40}
      - {series: 'gitlab_runner_concurrent{instance="a"}', values: 2x40}
      - {series: 'podrunner_runner_ready{runner="r",runner_name="pod-b",instance="b"}', values: 1x40}
      - {series: 'gitlab_runner_jobs{runner="r",runner_name="pod-b",instance="b"}', values: 1x40}
      - {series: 'gitlab_runner_concurrent{instance="b"}', values: 2x40}
    promql_expr_test:
      - expr: sum by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples: []
  - name: both are full
    interval: 1m
    input_series:
      - {series: 'podrunner_runner_ready{runner="r",runner_name="pod-a",instance="a"}', values: 1x40}
      - {series: 'gitlab_runner_jobs{runner="r",runner_name="pod-a",instance="a"}', values: 2x40}
      - {series: 'gitlab_runner_concurrent{instance="a"}', values: 2x40}
      - {series: 'podrunner_runner_ready{runner="r",runner_name="pod-b",instance="b"}', values: 1x40}
      - {series: 'gitlab_runner_jobs{runner="r",runner_name="pod-b",instance="b"}', values: 2x40}
      - {series: 'gitlab_runner_concurrent{instance="b"}', values: 2x40}
    promql_expr_test:
      - expr: sum by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples: [{labels: '{alertname="PodrunnerFull"}', value: 1}]
  - name: an edit stays refused
    interval: 1m
    input_series:
      - {series: 'podrunner_runner_ready{runner="r",runner_name="pod-a",instance="a"}', values: 1x40}
      - {series: 'podrunner_config_rejected{instance="a"}', values: 1x40}
    promql_expr_test:
      - expr: sum by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples: [{labels: '{alertname="PodrunnerConfigRejected"}', value: 1}]
