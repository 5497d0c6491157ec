package planner

import (
	"path"
	"slices"
	"strings"

	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/featureflags"
)

const fallbackKeyVariable = "CACHE_FALLBACK_KEY"

var cachePolicies = []string{"", "pull", "push", "pull-push"}

// cache expands keys and policies. Paths are left to the pod, where $GITLAB_ENV counts.
func (p *planner) cache() plan.Cache {
	if len(p.Payload.Caches) == 0 {
		return plan.Cache{}
	}
	cache := plan.Cache{Dir: path.Join("/", p.Runner.EffectiveCacheDir(), p.ticket.Project)}
	lastResort := p.cacheFallbackKey()
	for _, entry := range p.Payload.Caches {
		if entry.Key == "" {
			entry.Key = path.Join(p.Payload.Info.Name, p.Payload.Git.Ref)
		} else {
			entry.Key = p.variables.Expand(entry.Key)
		}
		entry.Policy = p.variables.Expand(entry.Policy)
		if !slices.Contains(cachePolicies, entry.Policy) {
			p.warnf("The cache %.200q is not used: its policy %.200q is none of pull, push and pull-push.", entry.Key, entry.Policy)
			continue
		}
		if clean := plan.CleanCacheKey(entry.Key); clean != entry.Key && clean != "" && !p.flags.On(featureflags.HashCacheKeys) {
			p.warnf("The cache %.200q is kept under the name %.200q.", entry.Key, clean)
		}
		var fallbacks []string
		for _, key := range entry.FallbackKeys {
			fallbacks = append(fallbacks, p.variables.Expand(key))
		}
		// As a reference, each use of that key counts towards the limit.
		fallbacks = append(fallbacks, p.variables.ExpandWith("$KEY", map[string]string{"KEY": lastResort}))
		entry.FallbackKeys = slices.DeleteFunc(fallbacks, func(key string) bool { return key == "" })
		cache.Entries = append(cache.Entries, entry)
	}
	return cache
}

// cacheFallbackKey is the one key to which GitLab adds no suffix, so it alone
// could reach a protected branch's cache from another branch.
func (p *planner) cacheFallbackKey() string {
	key := p.variables.final.Get(fallbackKeyVariable)
	if strings.HasSuffix(plan.CleanCacheKey(key), "-protected") {
		p.warnf("CACHE_FALLBACK_KEY=%.200q is not used: it may not end in -protected.", key)
		return ""
	}
	return key
}

func (p *planner) artifacts() plan.Artifacts {
	return plan.Artifacts{
		Dependencies:          p.Payload.Dependencies,
		Uploads:               p.Payload.Artifacts,
		UploadTimeout:         p.Runner.Artifact.EffectiveUploadTimeout(),
		ResponseHeaderTimeout: p.Runner.Artifact.EffectiveResponseHeaderTimeout(),
	}
}
