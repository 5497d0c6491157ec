package pipeline

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/tree"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/variables"
)

// When says under which outcome of the jobs before it a job runs.
type When string

// The values of the keyword `when`.
const (
	OnSuccess When = "on_success"
	OnFailure When = "on_failure"
	Always    When = "always"
	Manual    When = "manual"
	Delayed   When = "delayed"
)

// Job is one job of a pipeline. Each job of a matrix is one.
type Job struct {
	Name, Stage string
	When        When
	// StartIn is how long a Delayed job waits.
	StartIn      time.Duration
	AllowFailure bool
	// Unsupported says why the job cannot run without GitLab, if it cannot.
	Unsupported string
	// WhyLeftOut says why the job is not in the pipeline, if it is not.
	WhyLeftOut string
	// Environment and ResourceGroup are expanded, and empty if the job has none.
	Environment, ResourceGroup string
	// Trigger is set if the job starts a child pipeline, and has no script.
	Trigger *Trigger

	// After lists the jobs that it waits for: its needs if HasNeeds, else those of all earlier stages.
	After    []*Job
	HasNeeds bool
	// Dependencies are the jobs whose artifacts and dotenv variables it gets.
	Dependencies []*Job
	// Foreign names the jobs of other projects and pipelines whose artifacts it would get.
	Foreign []string

	// group is the name in the file, which the jobs of a matrix share.
	group      string
	definition tree.Value
	pipeline   *Pipeline
	// position is its place among the included jobs, by stage.
	stageIndex, position int
	needs                []need
	foreignNeeds         []tree.Value
	environment          environment
	coverage             *regexp.Regexp

	allowedExitCodes []int
	retry            retry
	template         job.Payload
	// The variables, from the lowest rank to the highest. Those of dotenv reports come before given.
	ofPipeline, predefined, ofEnvironment, own, given job.Variables
}

func (j *Job) included() bool { return j.WhyLeftOut == "" }

// Attempt is one run of a Job.
type Attempt struct {
	ID      int64
	Token   string
	Started time.Time
	// Dotenv holds the variables that the job's Dependencies reported.
	Dotenv       job.Variables
	Dependencies []job.Dependency
}

// Payload returns the job as GitLab would hand it to a runner.
func (j *Job) Payload(attempt Attempt) (*job.Payload, error) {
	payload := j.template
	payload.ID, payload.Token, payload.Dependencies = attempt.ID, attempt.Token, attempt.Dependencies

	id := strconv.FormatInt(attempt.ID, 10)
	ofAttempt := append(predefined([][2]string{
		{"CI_JOB_ID", id},
		{"CI_JOB_URL", j.ofPipeline.Get("CI_PROJECT_URL") + "/-/jobs/" + id},
		{"CI_JOB_STARTED_AT", attempt.Started.UTC().Format(time.RFC3339)},
	}), job.Variable{Key: "CI_JOB_TOKEN", Value: attempt.Token, Masked: true},
		job.Variable{Key: "CI_DEPENDENCY_PROXY_PASSWORD", Value: attempt.Token, Masked: true})
	if j.When == Manual {
		ofAttempt = append(ofAttempt, predefined([][2]string{{"CI_JOB_MANUAL", "true"}})...)
	}
	var err error
	if payload.Variables, err = variables.Expand(slices.Concat(ofAttempt, j.ofPipeline, j.predefined, j.ofEnvironment, j.own, attempt.Dotenv, j.given)); err != nil {
		return nil, fmt.Errorf("expanding the job's variables: %w", err)
	}
	return &payload, nil
}

// Variable returns a variable as the file or the event sets it.
func (j *Job) Variable(key string) string { return j.expand("${" + key + "}") }

// Mentions reports whether a line of the job's scripts holds the text.
func (j *Job) Mentions(text string) bool {
	return slices.ContainsFunc(j.template.Steps, func(step job.Step) bool {
		return slices.ContainsFunc(step.Script, func(line string) bool { return strings.Contains(line, text) })
	})
}

// MayFail reports whether the pipeline goes on after this failure of the job.
func (j *Job) MayFail(failure *job.Failure) bool {
	return j.AllowFailure || slices.Contains(j.allowedExitCodes, failure.ExitCode)
}

// Retries reports whether the job runs again, when it has failed so many times.
func (j *Job) Retries(failure *job.Failure, failures int) bool {
	return failures <= j.retry.max && j.retry.covers(failure)
}
