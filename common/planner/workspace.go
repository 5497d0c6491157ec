package planner

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
)

const workspaceVariable = "PODRUNNER_WORKSPACE"

// workspace is nil if the runner keeps none.
func (p *planner) workspace() *job.WorkspaceRequest {
	value := strings.ToLower(strings.TrimSpace(p.variables.final.Get(workspaceVariable)))
	wanted, err := strconv.ParseBool(cmp.Or(value, "true"))
	if err != nil {
		p.warnf("%s is neither true nor false, so it is off.", workspaceVariable)
	}
	settings := p.Runner.Kubernetes.Workspaces
	if !settings.Enabled() {
		if wanted && value != "" {
			p.warnf("%s is ignored: the runner's owner can allow it, with [runners.kubernetes.workspaces].", workspaceVariable)
		}
		return nil
	}
	request := &job.WorkspaceRequest{Owner: p.workspaceOwner(), Project: cmp.Or(gitLabsOwn(p.Payload, "CI_PROJECT_PATH"), p.ticket.Project)}
	matches := func(pattern string) bool {
		matched, _ := doublestar.Match(strings.ToLower(pattern), strings.ToLower(request.Project)) // The config warns of a bad one.
		return matched
	}
	switch strategy := p.gitStrategy(); {
	case !wanted:
		request.Refusal = workspaceVariable + " is off"
	case len(settings.Projects) > 0 && !slices.ContainsFunc(settings.Projects, matches):
		request.Refusal = "the project is not among those for which the runner keeps them"
	case strategy != "fetch":
		request.Refusal = "the job's GIT_STRATEGY is " + strategy + ", and only fetch uses one"
	}
	return request
}

// gitStrategy is what the helper will make of the variable, and of the project's setting.
func (p *planner) gitStrategy() string {
	strategy := strings.ToLower(strings.TrimSpace(p.variables.final.Get("GIT_STRATEGY")))
	switch {
	case slices.Contains([]string{"clone", "fetch", "none", "empty"}, strategy):
		return strategy
	case p.Payload.AllowGitFetch:
		return "fetch"
	}
	return "clone"
}

func (p *planner) workspaceOwner() job.WorkspaceOwner {
	owner := job.WorkspaceOwner{
		Server: p.Runner.WebURL(), ProjectID: p.Payload.Info.ProjectID, Protected: gitLabsOwn(p.Payload, "CI_COMMIT_REF_PROTECTED") == "true",
	}
	if p.Payload.Git.Protected != nil {
		owner.Protected = *p.Payload.Git.Protected
	}
	if source := gitLabsOwn(p.Payload, "CI_MERGE_REQUEST_SOURCE_PROJECT_ID"); source != strconv.FormatInt(owner.ProjectID, 10) {
		owner.Fork = source
	}
	return owner
}

// gitLabsOwn is the first variable of a name. A job's own definitions come after the predefined ones.
func gitLabsOwn(payload *job.Payload, key string) string {
	if i := slices.IndexFunc(payload.Variables, func(v job.Variable) bool { return v.Key == key }); i >= 0 {
		return payload.Variables[i].Value
	}
	return ""
}

func cacheKeys(cache plan.Cache) (keys []string) {
	for _, entry := range cache.Entries {
		keys = append(keys, entry.Key)
	}
	return keys
}
