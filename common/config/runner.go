package config

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/podrunner/gitlab-runner/common/config/internal/keys"
	"github.com/podrunner/gitlab-runner/featureflags"
)

// Runner is one [[runners]] entry.
type Runner struct {
	Name            string    `toml:"name" flag:"name,description" doc:"The runner's name in logs, metrics and pod labels."`
	URL             string    `toml:"url" flag:"url,u" env:"=CI_SERVER_URL" check:"url" doc:"GitLab's address. $NAME is taken from the runner's process."`
	ID              int64     `toml:"id" flag:"-" doc:"The runner's number in GitLab, which register writes."`
	Token           string    `toml:"token" flag:"token,t" env:"=CI_SERVER_TOKEN" doc:"The runner's authentication token. $NAME is taken from the runner's process."`
	TokenFile       string    `toml:"token_file" flag:"-" doc:"A file with the token, for an entry with no token key. A new token in it takes effect with no restart."`
	TokenObtainedAt time.Time `toml:"token_obtained_at" flag:"-" doc:"When the token was issued."`
	TokenExpiresAt  time.Time `toml:"token_expires_at" flag:"-" doc:"When the token expires. It is replaced once three quarters of its life have passed."`
	TLSCAFile       string    `toml:"tls-ca-file" env:"=CI_SERVER_TLS_CA_FILE" default:"certs/HOST.crt beside the config" doc:"A CA to trust for GitLab, besides the system's."`
	TLSCertFile     string    `toml:"tls-cert-file" env:"=CI_SERVER_TLS_CERT_FILE" doc:"A client certificate that the runner and its jobs show to GitLab."`
	TLSKeyFile      string    `toml:"tls-key-file" env:"=CI_SERVER_TLS_KEY_FILE" doc:"The client certificate's key."`
	Executor        string    `toml:"executor" doc:"Must be kubernetes. An entry with another executor takes no jobs."`

	Limit                          int               `toml:"limit" doc:"The most jobs that this runner holds at once. With 0, only concurrent applies."`
	OutputLimit                    int               `toml:"output_limit" default:"4096" doc:"KiB of a job's log that are kept: its start, and up to 64 KiB of its end. The job goes on past it."`
	RequestConcurrency             int               `toml:"request_concurrency" default:"1" max:"1000" doc:"The most requests for a job that are open at once, up to 1000."`
	StrictCheckInterval            bool              `toml:"strict_check_interval" doc:"Waits check_interval even after a request that brought a job."`
	UnhealthyRequestsLimit         int               `toml:"unhealthy_requests_limit" default:"3" doc:"How often in a row GitLab may reject the token before the runner pauses its requests. Other failures do not count."`
	UnhealthyInterval              time.Duration     `toml:"unhealthy_interval" default:"60m" doc:"How long the runner pauses after unhealthy_requests_limit."`
	JobStatusFinalUpdateRetryLimit int               `toml:"job_status_final_update_retry_limit" default:"while the job's token lives" doc:"How often to try to report a job's result."`
	Labels                         map[string]string `toml:"labels" flag:"-" doc:"Labels that this runner reports to GitLab, over the global ones."`
	MetricsProjectPaths            bool              `toml:"metrics_project_paths" doc:"Labels every project by its path in the metrics, which any pod can read. Without it, a project that is not public has its id."`

	BuildsDir             string          `toml:"builds_dir" default:"/builds" doc:"The directory in the pod under which projects are checked out."`
	CacheDir              string          `toml:"cache_dir" default:"/cache" doc:"The directory in the pod that holds cache archives. Mount a volume there for a cache with no bucket."`
	CloneURL              string          `toml:"clone_url" env:"=CLONE_URL" doc:"The address that git uses in place of GitLab's own."`
	Environment           []string        `toml:"environment" flag:"env" env:"ENV" check:"assignment" doc:"NAME=value variables for every job. A job's own variables win."`
	PreGetSourcesScript   string          `toml:"pre_get_sources_script" doc:"Commands for the helper container, before the checkout."`
	PostGetSourcesScript  string          `toml:"post_get_sources_script" doc:"Commands for the helper container, after the checkout."`
	PreBuildScript        string          `toml:"pre_build_script" doc:"Commands that run before the job's script, in its shell."`
	PostBuildScript       string          `toml:"post_build_script" doc:"Commands that run after the job's script has passed, in its shell."`
	PrepareTimeout        time.Duration   `toml:"prepare_timeout" default:"the job's timeout" doc:"How long a job may wait for its pod."`
	GetSourcesTimeout     time.Duration   `toml:"get_sources_timeout" default:"the job's timeout" doc:"How long the checkout may take, with all its attempts."`
	DebugTraceDisabled    bool            `toml:"debug_trace_disabled" doc:"Stops jobs from turning on CI_DEBUG_TRACE and CI_DEBUG_SERVICES."`
	SafeDirectoryCheckout *bool           `toml:"safe_directory_checkout" default:"true" doc:"Tells git to trust the project directory, whoever owns it."`
	CleanGitConfig        *bool           `toml:"clean_git_config" default:"true, but false under GIT_STRATEGY=none" doc:"Removes the git settings and hooks that an earlier job left in the checkout."`
	Shell                 string          `toml:"shell" default:"bash" check:"shell" doc:"bash or sh. Either way, scripts run in bash where the image has it, and in sh elsewhere."`
	CustomBuildDir        CustomBuildDir  `toml:"custom_build_dir" env:"=CUSTOM_BUILD_DIR"`
	Artifact              Artifact        `toml:"artifact" env:"=ARTIFACT"`
	FeatureFlags          map[string]bool `toml:"feature_flags" env:"=FEATURE_FLAGS" doc:"Feature flags that no job can change."`
	Cache                 Cache           `toml:"cache" env:"=CACHE"`
	Secrets               Secrets         `toml:"secrets" env:"=SECRETS"`
	Kubernetes            Kubernetes      `toml:"kubernetes" env:"=KUBERNETES"`

	_ bool           `toml:"proxy_exec" unsupported:"Scripts cannot add masks while they run."`
	_ string         `toml:"step_runner_image" unsupported:"Jobs run as shell scripts."`
	_ keys.Unchecked `toml:"experimental" unsupported:"No trial job runs at start-up. Use 'gitlab-runner doctor --pod'."`
	_ keys.Unchecked `toml:"monitoring" unsupported:"No threshold is counted. Alert on gitlab_runner_job_queue_duration_seconds."`

	_ keys.Unchecked `toml:"autoscaler"`
	_ keys.Unchecked `toml:"custom"`
	_ keys.Unchecked `toml:"docker"`
	_ keys.Unchecked `toml:"instance"`
	_ keys.Unchecked `toml:"machine"`
	_ keys.Unchecked `toml:"parallels"`
	_ keys.Unchecked `toml:"referees"`
	_ keys.Unchecked `toml:"ssh"`
	_ keys.Unchecked `toml:"virtualbox"`
}

// CustomBuildDir is [runners.custom_build_dir].
type CustomBuildDir struct {
	Enabled *bool `toml:"enabled" default:"true" doc:"Lets a job choose its project directory with GIT_CLONE_PATH."`
}

// Artifact is [runners.artifact].
type Artifact struct {
	UploadTimeout         *time.Duration `toml:"upload_timeout" default:"1h" doc:"How long one upload of artifacts may take."`
	ResponseHeaderTimeout *time.Duration `toml:"response_header_timeout" default:"10m" doc:"How long GitLab may take to answer an upload."`
}

// Secrets is [runners.secrets].
type Secrets struct {
	AllowRunnerIdentity bool `toml:"allow_runner_identity" doc:"Lets any job that names no role read from AWS Secrets Manager as the runner itself."`
}

var tokenPrefix = regexp.MustCompile(`^(glrtr?-)?(t[123]_)?`)

// ShortToken is the part of the token that names the runner in logs, pod names
// and cache keys. GitLab shows it too, so it is no secret.
func (r *Runner) ShortToken() string {
	token := tokenPrefix.ReplaceAllString(r.Token, "")
	return token[:min(len(token), 9)]
}

// WebURL is GitLab's address as a browser has it: with no login, and no /ci at its end.
func (r *Runner) WebURL() string {
	address := r.URL
	if u, err := url.Parse(address); err == nil {
		u.User = nil
		address = u.String()
	}
	return strings.TrimSuffix(strings.TrimRight(address, "/"), "/ci")
}

// LookupEnvironment returns the value of the last `environment` entry with that name.
func (r *Runner) LookupEnvironment(name string) (string, bool) {
	for _, entry := range slices.Backward(r.Environment) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value, true
		}
	}
	return "", false
}

// Flags returns the feature flags as the config alone sets them.
func (r *Runner) Flags() featureflags.Set {
	flags, _ := featureflags.Resolve(r.FeatureFlags, nil, r.LookupEnvironment)
	return flags
}

// EffectiveOutputLimit is output_limit or its default, in bytes.
func (r *Runner) EffectiveOutputLimit() int64 { return int64(positiveOr(r.OutputLimit, 4096)) << 10 }

// EffectiveRequestConcurrency is request_concurrency or its default.
func (r *Runner) EffectiveRequestConcurrency() int { return positiveOr(r.RequestConcurrency, 1) }

// EffectiveUnhealthyRequestsLimit is unhealthy_requests_limit or its default.
func (r *Runner) EffectiveUnhealthyRequestsLimit() int {
	return positiveOr(r.UnhealthyRequestsLimit, 3)
}

// EffectiveUnhealthyInterval is unhealthy_interval or its default.
func (r *Runner) EffectiveUnhealthyInterval() time.Duration {
	return positiveOr(r.UnhealthyInterval, time.Hour)
}

// EffectiveBuildsDir is builds_dir or its default.
func (r *Runner) EffectiveBuildsDir() string { return cmp.Or(r.BuildsDir, "/builds") }

// EffectiveCacheDir is cache_dir or its default.
func (r *Runner) EffectiveCacheDir() string { return cmp.Or(r.CacheDir, "/cache") }

// EffectiveSafeDirectoryCheckout is safe_directory_checkout or its default.
func (r *Runner) EffectiveSafeDirectoryCheckout() bool { return setOr(r.SafeDirectoryCheckout, true) }

// EffectiveEnabled is enabled or its default.
func (c CustomBuildDir) EffectiveEnabled() bool { return setOr(c.Enabled, true) }

// EffectiveUploadTimeout is upload_timeout or its default. Zero means no limit.
func (a Artifact) EffectiveUploadTimeout() time.Duration { return setOr(a.UploadTimeout, time.Hour) }

// EffectiveResponseHeaderTimeout is response_header_timeout or its default. Zero means no limit.
func (a Artifact) EffectiveResponseHeaderTimeout() time.Duration {
	return setOr(a.ResponseHeaderTimeout, 10*time.Minute)
}

// CheckExecutor refuses an entry that is meant for another kind of runner.
func (r *Runner) CheckExecutor() error {
	if r.Executor != "kubernetes" {
		return fmt.Errorf("executor %q is not supported: set executor to kubernetes, or give this entry to GitLab Runner", r.Executor)
	}
	return nil
}
