package planner

import (
	"cmp"
	"net/url"
	"path"

	"github.com/podrunner/gitlab-runner/common/plan"
)

func (p *planner) sources() plan.Sources {
	before, after := p.hooks()
	git := p.Payload.Git
	git.RepoURL = p.repositoryURL()
	return plan.Sources{
		Git:            git,
		AllowFetch:     p.Payload.AllowGitFetch,
		Protected:      isProtected(p.Payload),
		Before:         before,
		After:          after,
		Timeout:        p.Runner.GetSourcesTimeout,
		SafeDirectory:  p.Runner.EffectiveSafeDirectoryCheckout(),
		CleanGitConfig: p.Runner.CleanGitConfig,
	}
}

// repositoryURL is where the pod clones from, without credentials.
func (p *planner) repositoryURL() string {
	if p.Runner.CloneURL != "" {
		if base, ok := parseCloneURL(p.Runner.CloneURL); ok {
			// Cleaned by itself first, so that it cannot climb out of clone_url's path.
			project := path.Join("/", cmp.Or(p.variables.final.Get("CI_PROJECT_PATH"), p.ticket.Project))
			base.Path, base.RawPath = path.Join(base.Path, project)+".git", ""
			return base.String()
		}
		p.warnf("The runner's clone_url is not an http, https or ssh URL, so the address from GitLab is used.")
	}
	repository, err := url.Parse(p.Payload.Git.RepoURL)
	if err != nil {
		p.warnf("The repository's address from GitLab is not a URL, so there is nothing to clone.")
		return ""
	}
	repository.User = nil
	return repository.String()
}

func parseCloneURL(text string) (*url.URL, bool) {
	base, err := url.Parse(text)
	if err != nil || base.Host == "" {
		return nil, false
	}
	if base.Scheme == "ssh" {
		base.User = url.User(cmp.Or(base.User.Username(), "git"))
		return base, true
	}
	base.User = nil
	return base, base.Scheme == "http" || base.Scheme == "https"
}
