package planner

import (
	"cmp"
	"slices"
	"strings"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/expression"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/featureflags"
)

const personalTokenPrefix = "glpat-"

var otherTokenPrefixes = []string{
	"gloas-", "gldt-", "glrt-", "glrtr-", "glcbt-", "glptt-", "glft-", "glimt-",
	"glagent-", "glsoat-", "glffct-", "gltok-", "_gitlab_session=",
}

// Log gives the settings for the log of a job that could not be planned.
func Log(runner *config.Runner, payload *job.Payload) plan.Log {
	flags, _ := resolveFlags(runner, payload)
	return logSettings(runner, payload, flags, nil)
}

func logSettings(runner *config.Runner, payload *job.Payload, flags featureflags.Set, expanded job.Variables) plan.Log {
	prefixes := append([]string{personalTokenPrefix}, payload.Features.TokenMaskPrefixes...)
	if flags.On(featureflags.MaskAllDefaultTokens) {
		prefixes = append(prefixes, otherTokenPrefixes...)
	}
	return plan.Log{
		Masks:         masks(payload, expanded),
		TokenPrefixes: longestFirst(prefixes),
		Timestamps:    flags.On(featureflags.Timestamps),
		Sections:      payload.Features.TraceSections,
		Limit:         runner.EffectiveOutputLimit(),
	}
}

// masks holds a masked variable both as it was written and as it expanded.
func masks(payload *job.Payload, expanded job.Variables) []string {
	values := []string{payload.Token}
	for _, v := range slices.Concat(payload.Variables, expanded) {
		if v.Masked || v.Key == "KUBERNETES_BEARER_TOKEN" {
			values = append(values, v.Value)
		}
	}
	for _, service := range payload.Services {
		for _, v := range service.Variables {
			if v.Masked {
				values = append(values, v.Value)
			}
		}
	}
	for _, dependency := range payload.Dependencies {
		values = append(values, dependency.Token)
	}
	for _, credential := range payload.Credentials {
		values = append(values, credential.Password)
	}
	return longestFirst(append(values, expression.Masks(payload.Inputs)...))
}

// longestFirst also trims the values, and drops empty and repeated ones.
func longestFirst(values []string) []string {
	var kept []string
	for _, value := range values {
		if value = strings.TrimSpace(value); value != "" {
			kept = append(kept, value)
		}
	}
	slices.SortFunc(kept, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	return slices.Compact(kept)
}
