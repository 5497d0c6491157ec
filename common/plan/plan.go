// Package plan is the contract between the runner and the pod: all that the
// helper needs to run a job by itself.
package plan

import (
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
)

// RunnerURL is an address that the helper reaches over the runner's stream,
// not over the network.
const RunnerURL = "http://runner.podrunner.invalid"

// Plan is one job, ready to be played.
type Plan struct {
	JobID    int64         `json:"job_id"`
	Token    string        `json:"token"`
	Deadline time.Time     `json:"deadline"`
	Timeout  time.Duration `json:"timeout"`
	// TimeLeft is what the job had when it was planned. The helper counts it from its own start, since its node's clock may be wrong.
	TimeLeft time.Duration `json:"time_left,omitempty"`
	Server   Server        `json:"server"`
	Log      Log           `json:"log"`
	// UserAgent is the runner's, for git and for transfers. The first release's plans have none.
	UserAgent string `json:"user_agent,omitempty"`

	// Variables are expanded, each key once. A file variable holds the file's
	// content; the file is <ProjectDir>.tmp/<key>.
	Variables job.Variables `json:"variables"`
	// Flags holds each feature flag's resolved value, by name.
	Flags      map[string]bool `json:"flags"`
	ProjectDir string          `json:"project_dir"`
	// SharedBuildsDir means that ProjectDir is on a volume that outlives the pod.
	SharedBuildsDir bool `json:"shared_builds_dir,omitempty"`
	// TempVolume, if set, is a volume that goes with the pod. <ProjectDir>.tmp is then a link into it.
	TempVolume string `json:"temp_volume,omitempty"`
	DebugTrace bool   `json:"debug_trace,omitempty"`
	// HelperMounts are the paths of volumes that the helper has and the build container has not.
	HelperMounts []string `json:"helper_mounts,omitempty"`
	// KeepShell leaves the file variables and git's login in place for a shell, after the job.
	KeepShell bool `json:"keep_shell,omitempty"`
	// MayHold leaves the file variables in place after a failure that is worth holding.
	MayHold bool `json:"may_hold,omitempty"`
	// MayRerun makes the helper ask the runner before it uploads: GitLab would refuse the artifacts of a second run.
	MayRerun bool `json:"may_rerun,omitempty"`
	// RerunAfter is the part of the timeout that went to earlier pods, which were lost.
	RerunAfter time.Duration `json:"rerun_after,omitempty"`
	// Notice is how long the pod has after SIGTERM.
	Notice time.Duration `json:"notice,omitempty"`

	// ServicePorts must accept connections on localhost before scripts start.
	ServicePorts []ServicePort `json:"service_ports,omitempty"`
	// OtherServices get some time to listen, and scripts then start in any case.
	OtherServices []Service `json:"other_services,omitempty"`
	Sources       Sources   `json:"sources"`
	Cache         Cache     `json:"cache"`
	Artifacts     Artifacts `json:"artifacts"`
	// Steps include pre_build_script and post_build_script, and not after_script.
	Steps       []job.Step `json:"steps"`
	AfterScript []string   `json:"after_script,omitempty"`

	Resources Resources `json:"resources,omitzero"`
}

// Resources are those of the build container, as Kubernetes spells them. The
// log shows them beside what the job used. Empty means not set.
type Resources struct {
	CPURequest    string `json:"cpu_request,omitempty"`
	CPULimit      string `json:"cpu_limit,omitempty"`
	MemoryRequest string `json:"memory_request,omitempty"`
	MemoryLimit   string `json:"memory_limit,omitempty"`
}

// Server says how to reach GitLab. The certificates are PEM.
type Server struct {
	URL  string `json:"url"`
	CA   string `json:"ca,omitempty"`
	Cert string `json:"cert,omitempty"`
	Key  string `json:"key,omitempty"`
}

// Log says how output becomes the job's log.
type Log struct {
	Masks         []string `json:"masks,omitempty"`
	TokenPrefixes []string `json:"token_prefixes,omitempty"`
	Timestamps    bool     `json:"timestamps,omitempty"`
	Sections      bool     `json:"sections,omitempty"`
	// Limit is in bytes; 0 means none.
	Limit int64 `json:"limit,omitempty"`
}

// A service with PortVariable holds the job in the stage ServicesStage until that port is open.
const (
	PortVariable  = "HEALTHCHECK_TCP_PORT"
	ServicesStage = "wait_for_services"
)

// ServicePort is a service's PortVariable.
type ServicePort struct {
	Service string `json:"service"`
	Port    int    `json:"port"`
}

// Service is one without PortVariable. Ports are those that it declares.
type Service struct {
	Name  string `json:"name"`
	Ports []int  `json:"ports,omitempty"`
}

// Sources holds what the payload and the config say about the checkout. The
// GIT_* variables say the rest.
type Sources struct {
	// Git.RepoURL has clone_url applied, and holds no credentials.
	Git        job.Git `json:"git"`
	AllowFetch bool    `json:"allow_fetch,omitempty"`
	// Protected means that the job's ref is, so it reuses no files of a job whose ref is not.
	Protected bool `json:"protected,omitempty"`
	// ArchiveURL, when set, names a tar.gz that takes the place of a checkout.
	ArchiveURL string `json:"archive_url,omitempty"`

	Before         []string      `json:"before,omitempty"`
	After          []string      `json:"after,omitempty"`
	Timeout        time.Duration `json:"timeout,omitempty"`
	SafeDirectory  bool          `json:"safe_directory,omitempty"`
	CleanGitConfig *bool         `json:"clean_git_config,omitempty"`
}
