//go:build linux

package stages

import (
	"cmp"
	"context"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/featureflags"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
	"github.com/podrunner/gitlab-runner/helpers/transfer"
	"github.com/podrunner/gitlab-runner/helpers/workspace"
)

func (p *player) openWorkspace() (err error) {
	if p.WorkspaceVolume == "" {
		return nil
	}
	p.workspace, err = workspace.Open(workspace.Setup{
		Volume: p.WorkspaceVolume, ProjectDir: p.Plan.ProjectDir, Started: p.Started, MemoryLimit: p.Memory.Limit,
		Services: len(p.Plan.ServicePorts)+len(p.Plan.OtherServices) > 0 || jobenv.Flag(p.settings(), featureflags.KubernetesHonorEntrypoint),
	})
	return err
}

// judgeWorkspace gives the result of getting the job's inputs, in which a workspace that has failed takes the blame.
func (p *player) judgeWorkspace(ctx context.Context, result error) error {
	switch {
	case p.workspace == nil || ctx.Err() != nil:
		return result
	case p.inputs != nil && p.inputs.LackedRoom(), result != nil && p.workspace.Full():
		return workspace.Unusable(workspace.ErrFull)
	}
	if err := p.workspace.Ready(); err != nil || result != nil {
		return cmp.Or(err, result)
	}
	use, why := p.workspace.Use()
	p.measures.update(func(u *job.Usage) { u.Workspace = use })
	switch {
	case use.Found == job.WorkspaceCold:
		p.notices.Noticef("The workspace was cold: %s", cmp.Or(why, "it had nothing that the job needs"))
	case why != "":
		p.notices.Noticef("The workspace was warm in part: %s did not have to be downloaded, but %s", transfer.Size(use.Saved), why)
	default:
		p.notices.Noticef("The workspace was warm: %s did not have to be downloaded", transfer.Size(use.Saved))
	}
	return nil
}

func (p *player) closeWorkspace() {
	if p.workspace == nil {
		return
	}
	if err := p.workspace.Close(); err != nil {
		p.notices.Warnf("Could not ready the workspace for the next job: %v", err)
	}
}
