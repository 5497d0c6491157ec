package planner

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/podrunner/gitlab-runner/common/job"
)

// A container's environment is stored in the pod or its Secret, which hold about
// a megabyte each, and passes through exec, which limits every string.
const (
	maxEnvValue     = 64 << 10
	maxContainerEnv = 128 << 10
	maxPodEnv       = 512 << 10
	// envOverhead is about what an entry costs in a pod beyond its text.
	envOverhead = 64
)

// envName is what every supported Kubernetes release accepts.
var envName = regexp.MustCompile(`^[-_a-zA-Z][-._a-zA-Z0-9]*$`)

// environments decides what the containers of one job start with.
type environments struct {
	shared []job.Env
	budget int
	// secrets find the private values that GitLab has already substituted in public ones.
	secrets []string
	holds   map[string]bool
}

func (p *planner) newEnvironments(containers int) *environments {
	secrets := masks(p.Payload, p.variables.all)
	for _, v := range p.Payload.Variables {
		if !v.Public && len(v.Value) >= job.ShortestSecret {
			secrets = append(secrets, v.Value)
		}
	}
	return &environments{
		shared:  p.variables.shared,
		budget:  min(maxContainerEnv, maxPodEnv/containers),
		secrets: secrets,
		holds:   map[string]bool{},
	}
}

// complete adds the shared variables to the container's own, and returns the
// names of those that had to be left out: the largest, and its own ones last.
func (e *environments) complete(c *job.Container) (leftOut []string) {
	rank := map[string]int{}
	for _, own := range c.Env {
		rank[own.Key] = -1
	}
	wanted := lastOfEach(slices.Concat(e.shared, c.Env), func(v job.Env) string { return v.Key })
	byPriority := slices.DeleteFunc(slices.Clone(wanted), func(v job.Env) bool { return len(v.Value) > maxEnvValue })
	slices.SortStableFunc(byPriority, func(a, b job.Env) int {
		return cmp.Or(rank[a.Key]-rank[b.Key], envCost(a)-envCost(b))
	})
	fits, room := map[string]bool{}, e.budget
	for _, v := range byPriority {
		if envCost(v) <= room && envName.MatchString(v.Key) && !strings.Contains(v.Value, "\x00") {
			fits[v.Key], room = true, room-envCost(v)
		}
	}

	c.Env = nil
	for _, v := range wanted {
		if !fits[v.Key] {
			leftOut = append(leftOut, v.Key)
			continue
		}
		v.Private = v.Private || e.holdsSecret(v.Value)
		c.Env = append(c.Env, v)
	}
	return leftOut
}

func envCost(v job.Env) int {
	return envOverhead + 2*len(v.Key) + len(v.Value) + strings.Count(v.Value, "$")
}

func (e *environments) holdsSecret(value string) bool {
	holds, known := e.holds[value]
	if !known {
		holds = slices.ContainsFunc(e.secrets, func(secret string) bool { return strings.Contains(value, secret) })
		e.holds[value] = holds
	}
	return holds
}
