package pipeline

import (
	"cmp"
	"encoding/json"
	"path"
	"slices"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/compose"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/tree"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/variables"
)

// defaultTimeout is that of a new GitLab project.
const defaultTimeout = time.Hour

// readPayload reads what a runner is told of a job, less what differs between attempts.
func (r *reader) readPayload(name string, definition tree.Value) job.Payload {
	timeout := defaultTimeout
	if v := definition.Get("timeout"); v.IsSet() {
		timeout = readDuration(v)
	}
	payload := job.Payload{
		Info:      job.Info{ProjectID: r.event.projectID(), ProjectName: path.Base(r.event.ProjectPath)},
		Git:       r.event.git(),
		Runner:    job.RunnerInfo{TimeoutSeconds: int64(timeout.Seconds())},
		Steps:     readSteps(definition),
		Inputs:    readInputs(definition.Get("inputs")),
		Image:     readImage(definition.Get("image")),
		Artifacts: readArtifacts(definition.Get("artifacts"), publishedFolder(name, definition)),
		Caches:    r.readCaches(definition.Get("cache")),
	}
	for _, service := range definition.Get("services").Sequence() {
		payload.Services = append(payload.Services, readImage(service, "alias", "command", "variables"))
	}
	for name, script := range definition.Get("hooks").Allow("pre_get_sources_script").Entries() {
		payload.Hooks = append(payload.Hooks, job.Hook{Name: name, Script: script.Lines()})
	}
	return payload
}

func (e Event) git() job.Git {
	git := job.Git{RepoURL: e.projectURL() + ".git", Ref: e.refName(), RefType: "branch",
		SHA: cmp.Or(e.Commit.SHA, noSHA), BeforeSHA: cmp.Or(e.Commit.BaseSHA, noSHA)}
	if e.Tag != "" {
		git.RefType = "tag"
	}
	return git
}

func readSteps(definition tree.Value) []job.Step {
	script := slices.Concat(definition.Get("before_script").Lines(), definition.Get("script").Lines())
	steps := []job.Step{{Name: "script", Script: script, When: job.OnSuccess}}
	if after := definition.Get("after_script").Lines(); len(after) > 0 {
		steps = append(steps, job.Step{Name: "after_script", Script: after, When: job.Always, AllowFailure: true})
	}
	return steps
}

func readImage(v tree.Value, serviceKeywords ...string) job.Image {
	if v.Kind != tree.Map {
		return job.Image{Name: v.Str()}
	}
	v.Allow(append(serviceKeywords, "name", "entrypoint", "pull_policy", "ports", "docker", "kubernetes")...)
	image := job.Image{
		Name:       v.Require("name").Str(),
		Alias:      v.Get("alias").Str(),
		Entrypoint: v.Get("entrypoint").Texts(),
		Command:    v.Get("command").Texts(),
		Variables:  variables.Read(v.Get("variables")),
	}
	image.Options.Kubernetes.User = job.User(v.Get("kubernetes").Allow("user").Get("user").Str())
	for _, policy := range v.Get("pull_policy").List() {
		image.PullPolicies = append(image.PullPolicies, policy.OneOf("always", "if-not-present", "never"))
	}
	if docker := v.Get("docker"); docker.IsSet() {
		docker.Allow("platform", "user")
		docker.Notef("docker is ignored: in a pod, set the user under kubernetes, and the platform with a node selector")
	}
	noteIgnored(v, "ports")
	return image
}

// readInputs gives each of a job's inputs its default.
func readInputs(v tree.Value) []job.Input {
	var inputs []job.Input
	for key, declaration := range v.Entries() {
		declaration.Allow("default", "type", "options", "description", "regex")
		input := job.Input{Key: key}
		input.Value.Type = cmp.Or(declaration.Get("type").OneOf("string", "number", "boolean", "array"), "string")
		value := *declaration.Require("default").Node
		compose.CheckInput(declaration)
		if input.Value.Type == "string" {
			value = tree.Node{Kind: tree.String, Text: declaration.Get("default").Scalar()}
		}
		input.Value.Content = json.RawMessage(value.JSON())
		inputs = append(inputs, input)
	}
	return inputs
}
