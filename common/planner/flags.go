package planner

import (
	"slices"
	"strconv"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/featureflags"
)

func resolveFlags(runner *config.Runner, payload *job.Payload) (featureflags.Set, []string) {
	environment := parseEnvironment(runner.Environment)
	expander := job.NewExpander(slices.Concat(environment, payload.Variables))
	lookupIn := func(list job.Variables) func(string) (string, bool) {
		return func(key string) (string, bool) {
			value, found := list.Lookup(key)
			return expander.Expand(value), found
		}
	}
	return featureflags.Resolve(runner.FeatureFlags, lookupIn(payload.Variables), lookupIn(environment))
}

// debugSwitch reads a variable that makes the log show what it otherwise hides.
func (p *planner) debugSwitch(key string) bool {
	value := p.variables.final.Get(key)
	on, err := strconv.ParseBool(value)
	switch {
	case err != nil && value != "":
		p.warnf("%s=%.200q is neither true nor false, so it is off.", key, value)
	case on && p.Runner.DebugTraceDisabled:
		p.warnf("%s is ignored: this runner sets debug_trace_disabled.", key)
		return false
	}
	return on
}
