package gitlab

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/url"
	"path"
	"strings"
	"sync/atomic"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
)

// JobSpec describes a job as a test sees it.
type JobSpec struct {
	Script, AfterScript []string
	Variables           job.Variables
	// Image is empty for the runner's default.
	Image string
	// Timeout is ten minutes if zero.
	Timeout time.Duration
	// Project is a name under group/, "app" if empty.
	Project string
	// Checkout gives the job the head of the project's main. A project with no
	// commit gets one, in which README says "first".
	Checkout bool
	// RunnerID keeps the job for one runner.
	RunnerID int64
	// Deferrals is how many final updates with a checksum are answered 202.
	Deferrals int
	// Edit changes the payload. Fields then replace its top-level JSON fields.
	Edit   func(*job.Payload)
	Fields map[string]json.RawMessage
}

// Mark is a script line that tells the server, at once, that the script got there.
func Mark(name string) string {
	return `wget -q -O /dev/null "$CI_SERVER_URL/mark/$CI_JOB_ID/` + name + `"`
}

var failureReasons = []job.Reason{
	"unknown_failure", "script_failure", "api_failure", "stuck_or_timeout_failure", "runner_system_failure",
	"runner_unsupported", "job_execution_timeout", "runner_configuration_error",
	"runner_external_dependency_failure", "runner_interrupted",
}

// Job ids are unique in the process, so that servers can share a cluster.
var jobsMade atomic.Int64

func (s *Server) newJob(spec JobSpec) *Job {
	payload := s.newPayload(spec)
	if spec.Edit != nil {
		spec.Edit(payload)
	}
	return &Job{
		ID: payload.ID, Token: payload.Token, watched: s.options.Watched,
		server: s, spec: spec, payload: payload, body: encode(payload, spec.Fields),
		status: "pending", graceful: true, times: map[string]time.Time{}, artifacts: map[string]Artifact{},
	}
}

func (s *Server) newPayload(spec JobSpec) *job.Payload {
	id, token := 1000+jobsMade.Add(1), "glcbt-64_"+rand.Text()
	project := cmp.Or(spec.Project, "app")
	server, _ := url.Parse(s.URL)
	repository := *server
	repository.User, repository.Path = url.UserPassword("gitlab-ci-token", token), "/group/"+project+".git"
	sha := strings.Repeat("1", 40)
	if spec.Checkout {
		sha = s.head(project)
	}

	var variables job.Variables
	for _, pair := range [][2]string{
		{"CI", "true"}, {"GITLAB_CI", "true"}, {"CI_PIPELINE_ID", "7"},
		{"CI_JOB_ID", fmt.Sprint(id)}, {"CI_JOB_NAME", "test"}, {"CI_JOB_STAGE", "test"},
		{"CI_JOB_URL", fmt.Sprintf("%s/group/%s/-/jobs/%d", s.URL, project, id)},
		{"CI_PROJECT_ID", "42"}, {"CI_PROJECT_NAME", path.Base(project)}, {"CI_PROJECT_PATH", "group/" + project},
		{"CI_PROJECT_NAMESPACE", path.Dir("group/" + project)}, {"CI_PROJECT_URL", s.URL + "/group/" + project},
		{"CI_COMMIT_SHA", sha}, {"CI_COMMIT_REF_NAME", "main"},
		{"CI_SERVER_URL", s.URL}, {"CI_SERVER_PROTOCOL", server.Scheme}, {"CI_SERVER_FQDN", server.Host},
		{"CI_SERVER_HOST", server.Hostname()}, {"CI_SERVER_PORT", server.Port()}, {"CI_API_V4_URL", s.URL + "/api/v4"},
	} {
		variables = append(variables, job.Variable{Key: pair[0], Value: pair[1], Public: true})
	}
	variables = append(variables,
		job.Variable{Key: "CI_JOB_TOKEN", Value: token, Masked: true},
		job.Variable{Key: "CI_REPOSITORY_URL", Value: repository.String()})
	if !spec.Checkout {
		variables = append(variables, job.Variable{Key: "GIT_STRATEGY", Value: "none", Public: true})
	}

	steps := []job.Step{{Name: "script", Script: spec.Script, When: job.OnSuccess}}
	if len(spec.AfterScript) > 0 {
		steps = append(steps, job.Step{Name: "after_script", Script: spec.AfterScript, When: job.Always, AllowFailure: true})
	}
	return &job.Payload{
		ID: id, Token: token, AllowGitFetch: true,
		Info: job.Info{Name: "test", Stage: "test", ProjectID: 42, ProjectName: path.Base(project), ProjectJobsRunning: "0"},
		Git: job.Git{
			RepoURL: repository.String(), Ref: "main", RefType: "branch", SHA: sha, BeforeSHA: strings.Repeat("0", len(sha)), Depth: 20,
			Refspecs: []string{"+" + sha + ":refs/pipelines/7", "+refs/heads/main:refs/remotes/origin/main"},
		},
		Runner:      job.RunnerInfo{TimeoutSeconds: int64(cmp.Or(spec.Timeout, 10*time.Minute).Seconds())},
		Variables:   append(variables, spec.Variables...),
		Steps:       steps,
		Image:       job.Image{Name: spec.Image},
		Credentials: []job.Credential{{Type: "registry", URL: "registry.example.com", Username: "gitlab-ci-token", Password: token}},
		Features:    job.Features{TraceSections: true, FailureReasons: failureReasons},
	}
}

// encode gives the JSON as GitLab does: id and token first, and null for no image.
func encode(payload *job.Payload, overrides map[string]json.RawMessage) []byte {
	var fields map[string]json.RawMessage
	must(json.Unmarshal(marshal(payload), &fields))
	if payload.Image.Name == "" {
		fields["image"] = json.RawMessage("null")
	}
	for name, value := range overrides {
		fields[name] = value
	}
	head := fmt.Appendf(nil, `{"id":%s,"token":%s,`, fields["id"], fields["token"])
	delete(fields, "id")
	delete(fields, "token")
	return append(head, bytes.TrimPrefix(marshal(fields), []byte("{"))...)
}

func marshal(value any) []byte {
	data, err := json.Marshal(value)
	must(err)
	return data
}

// must is for a test's own mistakes in setting the server up.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
