package jobenv

import (
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/featureflags"
	"github.com/podrunner/gitlab-runner/helpers/script"
)

// Script makes a step or a hook run as the job's flags say.
func Script(j Job, name string, commands []string, locals job.Variables) script.Script {
	return script.Script{
		Name: name, Dir: j.Plan.ProjectDir, Commands: commands, Locals: locals,
		Trace:       j.Plan.DebugTrace,
		Sections:    j.Plan.Log.Sections && Flag(j, featureflags.ScriptSections),
		CheckStatus: Flag(j, featureflags.EnableBashExitCodeCheck),
	}
}
