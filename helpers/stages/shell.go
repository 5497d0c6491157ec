//go:build linux

package stages

import (
	"bytes"
	"slices"
	"strings"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/helpers/git"
	"github.com/podrunner/gitlab-runner/helpers/script"
	"github.com/podrunner/gitlab-runner/helpers/shell"
)

func (p *player) offerShell(variables job.Variables) {
	p.OnPlace(p.place(script.NewEnvironment(variables)))
}

func (p *player) place(env script.Environment) shell.Place {
	return shell.Place{Dir: p.Plan.ProjectDir, Env: env.Exported, Account: p.account}
}

// offerShellWithoutLogin is for a job that is over: a shell must not act in its name.
// The build container's own environment has some of the job's variables too.
func (p *player) offerShellWithoutLogin() {
	variables := p.variables()
	login := git.ScriptVariables(p.Plan, variables, p.ScriptsDir)
	var unset []string
	place := p.place(script.NewEnvironment(slices.DeleteFunc(variables, func(v job.Variable) bool {
		_, isGits := login.Lookup(v.Key)
		hasToken := strings.Contains(v.Value, p.Plan.Token)
		if hasToken {
			unset = append(unset, v.Key)
		}
		return isGits || hasToken
	})))
	if p.account != nil {
		account := *p.account
		account.Env = slices.DeleteFunc(slices.Clone(account.Env), func(entry []byte) bool { return bytes.Contains(entry, []byte(p.Plan.Token)) })
		place.Account = &account
	}
	place.Unset = unset
	p.OnPlace(place)
}
