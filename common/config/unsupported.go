package config

import "time"

// The tables of features that this runner lacks are spelt out, so that a
// setting in them gets its warning and a typing error gets another.

// foreign is a table of another executor. Whatever it holds is left alone.
type foreign struct{}

type sessionServer struct {
	_ string `toml:"listen_address"`
	_ string `toml:"advertise_address"`
	_ int    `toml:"session_timeout" unneeded:"No terminal ever holds a finished job's pod."`
}

type runnerExperimental struct {
	_ struct {
		_ bool          `toml:"enabled"`
		_ time.Duration `toml:"timeout"`
		_ time.Duration `toml:"acquire_min_backoff"`
		_ time.Duration `toml:"acquire_max_backoff"`
	} `toml:"boot_verify"`
}

type monitoring struct {
	_ []struct {
		_ []string      `toml:"periods"`
		_ string        `toml:"timezone"`
		_ time.Duration `toml:"threshold"`
		_ string        `toml:"jobs_running_for_project"`
	} `toml:"job_queuing_durations"`
}

type autoscaler struct {
	_ int      `toml:"max_pause_pods"`
	_ string   `toml:"pause_pod_image"`
	_ []string `toml:"pause_pod_image_pull_secrets"`
	_ string   `toml:"pause_pod_priority_class_name"`
	_ []struct {
		_ []string      `toml:"periods"`
		_ string        `toml:"timezone"`
		_ int           `toml:"idle_count"`
		_ time.Duration `toml:"idle_time"`
		_ float64       `toml:"scale_factor"`
		_ int           `toml:"scale_factor_limit"`
		_ bool          `toml:"preemptive_mode"`
	} `toml:"policy"`
}

type globalExperimental struct {
	_ struct {
		_ bool            `toml:"enabled"`
		_ []string        `toml:"writers"`
		_ usageFiles      `toml:",inline"`
		_ usageFiles      `toml:"logrotate"`
		_ snowplowBilling `toml:"snowplow_billing"`
	} `toml:"usage_logger"`
}

type usageFiles struct {
	_ string            `toml:"log_dir"`
	_ int               `toml:"max_backup_files"`
	_ time.Duration     `toml:"max_rotation_age"`
	_ map[string]string `toml:"labels"`
}

type snowplowBilling struct {
	_ string            `toml:"collector_uri"`
	_ string            `toml:"app_id"`
	_ string            `toml:"category"`
	_ string            `toml:"realm"`
	_ string            `toml:"deployment_type"`
	_ map[string]string `toml:"metadata"`
	_ bool              `toml:"enable_oidc"`
	_ []float64         `toml:"batch_delivery_duration_buckets"`
	_ bool              `toml:"skip_oidc_if_unsupported_cloud"`
	_ bool              `toml:"skip_runner_system_failure"`
}
