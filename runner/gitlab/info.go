package gitlab

import (
	"cmp"
	"runtime"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/version"
)

// info describes the runner to GitLab.
type info struct {
	Name         string            `json:"name"`
	Version      string            `json:"version"`
	Revision     string            `json:"revision"`
	Platform     string            `json:"platform"`
	Architecture string            `json:"architecture"`
	Executor     string            `json:"executor,omitempty"`
	Shell        string            `json:"shell"`
	Features     map[string]bool   `json:"features"`
	Labels       map[string]string `json:"labels,omitempty"`
}

// features are exactly those that work. GitLab fails a job that needs one that
// is not here, and does not leave it for another runner.
var features = []string{
	"artifacts", "artifacts_exclude", "upload_multiple_artifacts", "upload_raw_artifacts",
	"cache", "fallback_cache_keys",
	"cancelable", "cancel_gracefully", "return_exit_code", "multi_build_steps",
	"image", "image_executor_opts", "services", "service_multiple_aliases", "service_variables",
	"variables", "raw_variables", "job_inputs", "masking", "vault_secrets",
	"refspecs", "trace_checksum", "trace_size",
}

func newInfo(runner *config.Runner, terminal bool) info {
	described := info{
		Name: "podrunner",
		// GitLab compares this with GitLab Runner's releases.
		Version:      version.GitLabRunner,
		Revision:     version.Revision,
		Platform:     runtime.GOOS,
		Architecture: runtime.GOARCH,
		Executor:     runner.Executor,
		Shell:        cmp.Or(runner.Shell, "bash"),
		Features:     map[string]bool{},
		Labels:       runner.Labels,
	}
	for _, feature := range features {
		described.Features[feature] = true
	}
	if terminal {
		described.Features["session"], described.Features["terminal"] = true, true
	}
	return described
}
