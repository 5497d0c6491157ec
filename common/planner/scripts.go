package planner

import (
	"slices"
	"strings"

	"github.com/podrunner/gitlab-runner/common/job"
)

const (
	hookBeforeSources = "pre_get_sources_script"
	hookAfterSources  = "post_get_sources_script"
)

func (p *planner) steps() (steps []job.Step, afterScript []string) {
	for _, step := range p.Payload.Steps {
		if step.Name == "after_script" {
			afterScript = append(afterScript, step.Script...)
			continue
		}
		step.Script = slices.Concat(command(p.Runner.PreBuildScript), step.Script, command(p.Runner.PostBuildScript))
		steps = append(steps, step)
	}
	return steps, afterScript
}

// hooks returns the scripts around the checkout, the runner's outermost.
func (p *planner) hooks() (before, after []string) {
	before = command(p.Runner.PreGetSourcesScript)
	for _, hook := range p.Payload.Hooks {
		switch hook.Name {
		case hookBeforeSources:
			before = append(before, hook.Script...)
		case hookAfterSources:
			after = append(after, hook.Script...)
		default:
			p.warnf("hooks:%s is not supported, and does not run.", hook.Name)
		}
	}
	return before, append(after, command(p.Runner.PostGetSourcesScript)...)
}

// command makes a config's script one entry of a job's script, or none.
func command(script string) []string {
	if strings.TrimSpace(script) == "" {
		return nil
	}
	return []string{script}
}
