// Package job describes a CI job: as GitLab hands it out, as the runner
// resolves it, and how it ended.
package job

import "encoding/json"

// Payload is a job as GitLab hands it out. It holds the job's token in several
// places, so all of it is a secret.
type Payload struct {
	ID            int64             `json:"id"`
	Token         string            `json:"token"`
	AllowGitFetch bool              `json:"allow_git_fetch"`
	Info          Info              `json:"job_info"`
	Git           Git               `json:"git_info"`
	Runner        RunnerInfo        `json:"runner_info"`
	Variables     Variables         `json:"variables"`
	Inputs        []Input           `json:"inputs,omitempty"`
	Steps         []Step            `json:"steps"`
	Run           string            `json:"run,omitempty"`
	Hooks         []Hook            `json:"hooks,omitempty"`
	Image         Image             `json:"image"`
	Services      []Image           `json:"services"`
	Artifacts     []Artifact        `json:"artifacts"`
	Caches        []Cache           `json:"cache"`
	Credentials   []Credential      `json:"credentials"`
	Dependencies  []Dependency      `json:"dependencies"`
	Features      Features          `json:"features"`
	Secrets       map[string]Secret `json:"secrets,omitempty"`
}

// Info places the job in its project and in GitLab's queue.
type Info struct {
	Name               string  `json:"name"`
	Stage              string  `json:"stage"`
	ProjectID          int64   `json:"project_id"`
	ProjectName        string  `json:"project_name"`
	RootNamespaceID    int64   `json:"root_namespace_id,omitempty"`
	SecondsInQueue     float64 `json:"time_in_queue_seconds"`
	ProjectJobsRunning string  `json:"project_jobs_running_on_instance_runners_count"`
	QueueSize          int64   `json:"queue_size"`
	QueueDepth         int64   `json:"queue_depth"`
}

// Git says what to check out.
type Git struct {
	RepoURL      string   `json:"repo_url"`
	Ref          string   `json:"ref"`
	RefType      string   `json:"ref_type"`
	SHA          string   `json:"sha"`
	BeforeSHA    string   `json:"before_sha"`
	Refspecs     []string `json:"refspecs"`
	Depth        int      `json:"depth"`
	ObjectFormat string   `json:"repo_object_format,omitempty"`
	// Protected is nil if GitLab is too old to say.
	Protected *bool `json:"protected,omitempty"`
}

// RunnerInfo holds what GitLab leaves to the runner to enforce.
type RunnerInfo struct {
	TimeoutSeconds int64 `json:"timeout"`
}

// Input is the value of one `${{ job.inputs.NAME }}`.
type Input struct {
	Key   string `json:"key"`
	Value struct {
		Type      string          `json:"type"`
		Content   json.RawMessage `json:"content"`
		Sensitive bool            `json:"sensitive"`
	} `json:"value"`
}

// Step is a list of commands that share one shell.
type Step struct {
	Name         string   `json:"name"`
	Script       []string `json:"script"`
	When         When     `json:"when"`
	AllowFailure bool     `json:"allow_failure"`
}

// Hook is a script that runs around the checkout.
type Hook struct {
	Name   string   `json:"name"`
	Script []string `json:"script"`
}

// When ties an action to the outcome of the job's scripts.
type When string

// An empty When means OnSuccess.
const (
	OnSuccess When = "on_success"
	OnFailure When = "on_failure"
	Always    When = "always"
)

// Applies reports whether the action is due for that outcome.
func (w When) Applies(succeeded bool) bool {
	return w == Always || (w == OnFailure) != succeeded
}

// Image is the job's image, or one of its services.
type Image struct {
	Name         string    `json:"name"`
	Alias        string    `json:"alias,omitempty"`
	Entrypoint   []string  `json:"entrypoint,omitempty"`
	Command      []string  `json:"command,omitempty"`
	Ports        []Port    `json:"ports,omitempty"`
	PullPolicies []string  `json:"pull_policy,omitempty"`
	Variables    Variables `json:"variables,omitempty"`
	Options      struct {
		Kubernetes struct {
			User User `json:"user,omitempty"`
		} `json:"kubernetes"`
		// Docker is read only to say that it has no effect.
		Docker map[string]json.RawMessage `json:"docker,omitempty"`
	} `json:"executor_opts"`
}

// User is "uid" or "uid:gid".
type User string

// UnmarshalJSON also takes a bare number, as GitLab passes on what the YAML had.
func (u *User) UnmarshalJSON(data []byte) error {
	var number json.Number
	if json.Unmarshal(data, &number) == nil {
		*u = User(number)
		return nil
	}
	return json.Unmarshal(data, (*string)(u))
}

// Port is a port that an image listens on.
type Port struct {
	Number   int32  `json:"number"`
	Protocol string `json:"protocol,omitempty"`
	Name     string `json:"name,omitempty"`
}

// Artifact is an archive or a report to upload.
type Artifact struct {
	Name      string   `json:"name,omitempty"`
	Paths     []string `json:"paths,omitempty"`
	Exclude   []string `json:"exclude,omitempty"`
	Untracked bool     `json:"untracked,omitempty"`
	When      When     `json:"when,omitempty"`
	ExpireIn  string   `json:"expire_in,omitempty"`
	Type      string   `json:"artifact_type"`
	Format    string   `json:"artifact_format"`
}

// Cache is a set of files kept between jobs.
type Cache struct {
	Key          string   `json:"key"`
	FallbackKeys []string `json:"fallback_keys"`
	Paths        []string `json:"paths,omitempty"`
	Untracked    bool     `json:"untracked,omitempty"`
	Policy       string   `json:"policy,omitempty"`
	When         When     `json:"when,omitempty"`
}

// Credential is a login to a container registry.
type Credential struct {
	Type     string `json:"type"`
	URL      string `json:"url"`
	Username string `json:"username"`
	Password string `json:"password"`
}

// Dependency is an earlier job. It has no File if it left no artifacts.
type Dependency struct {
	ID    int64         `json:"id"`
	Name  string        `json:"name"`
	Token string        `json:"token"`
	File  *ArtifactFile `json:"artifacts_file,omitempty"`
}

// ArtifactFile describes a dependency's archive.
type ArtifactFile struct {
	Name string `json:"filename"`
	Size int64  `json:"size"`
}

// Features lists what this GitLab understands.
type Features struct {
	TraceSections     bool     `json:"trace_sections"`
	FailureReasons    []Reason `json:"failure_reasons"`
	TokenMaskPrefixes []string `json:"token_mask_prefixes,omitempty"`
}

// Secret locates an external secret: one key names its provider, and an
// optional "file" says whether it becomes a file variable.
type Secret map[string]json.RawMessage
