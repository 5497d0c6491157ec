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
	case request.Owner.ProjectID == 0:
		request.Refusal = "GitLab did not give the project's id"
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
	owner := job.WorkspaceOwner{Server: p.Runner.WebURL(), ProjectID: p.Payload.Info.ProjectID, Protected: isProtected(p.Payload)}
	if owner.ProjectID == 0 {
		owner.ProjectID, _ = strconv.ParseInt(gitLabsOwn(p.Payload, "CI_PROJECT_ID"), 10, 64) // With none, the job gets no workspace.
	}
	if source := gitLabsOwn(p.Payload, "CI_MERGE_REQUEST_SOURCE_PROJECT_ID"); source != strconv.FormatInt(owner.ProjectID, 10) {
		owner.Fork = source
	}
	// Outside a merge request the first such variable can be the job's own, which must not lead to a real fork's files.
	if owner.Fork != "" && !strings.HasPrefix(p.Payload.Git.Ref, "refs/merge-requests/") {
		owner.Fork = "claimed " + owner.Fork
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
