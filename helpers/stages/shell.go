//go:build linux

package stages

import (
	"slices"
	"strings"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/helpers/git"
	"github.com/podrunner/gitlab-runner/helpers/script"
	"github.com/podrunner/gitlab-runner/helpers/shell"
)

func (p *player) offerShell(variables job.Variables) {
	p.OnPlace(shell.Place{Dir: p.Plan.ProjectDir, Env: script.NewEnvironment(variables).Exported})
}

// variablesWithoutLogin are for a job that is over: a shell must not act in its name.
func (p *player) variablesWithoutLogin() job.Variables {
	variables := p.variables()
	login := git.ScriptVariables(p.Plan, variables, p.ScriptsDir)
	return slices.DeleteFunc(variables, func(v job.Variable) bool {
		_, isGits := login.Lookup(v.Key)
		return isGits || strings.Contains(v.Value, p.Plan.Token)
	})
}
