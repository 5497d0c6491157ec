//go:build linux

package stages

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/featureflags"
	"github.com/podrunner/gitlab-runner/helpers/cache"
	"github.com/podrunner/gitlab-runner/helpers/git"
	"github.com/podrunner/gitlab-runner/helpers/internal/filemodes"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
	"github.com/podrunner/gitlab-runner/helpers/workspace"
)

// cleanupTimeout bounds the tidying of a persistent builds_dir after an abort.
const cleanupTimeout = 5 * time.Second

func (p *player) prepare(ctx context.Context) error {
	if host, err := os.Hostname(); err == nil {
		p.notices.Printf("Running on %s...", host)
	}
	if err := p.openWorkspace(); err != nil {
		return err
	}
	if p.Plan.SharedBuildsDir {
		if err := p.projectDir.lock(ctx, p.notices); err != nil {
			return err
		}
		if err := p.projectDir.keepTrustLevelsApart(p.Plan.Sources.Protected); err != nil {
			return err
		}
	}
	if err := p.projectDir.open(p.Plan.Variables); err != nil && p.workspace != nil {
		return workspace.Unusable(err)
	} else if err != nil {
		return fmt.Errorf("preparing the project folder, which the helper's user must be able to write: %w", err)
	}
	p.offerShell(p.variables())
	if p.Plan.DebugTrace {
		// Unquoted, since quoting would hide a secret from its mask.
		for _, v := range p.variables() {
			p.notices.Printf("+ export %s=%s", v.Key, v.Value)
		}
	}
	return nil
}

func (p *player) awaitContainers(ctx context.Context) error {
	if err := p.awaitServices(ctx, listeningPorts); err != nil {
		return err
	}
	if err := p.awaitBuild(ctx); err != nil {
		return err
	}
	p.session.OnSample = p.measures.noteBuild
	p.handOver(ctx, p.session.UID, p.session.GID)
	return context.Cause(ctx)
}

// handOver lets the build's user change the project's files: as their owner, or else as one of all users.
func (p *player) handOver(ctx context.Context, uid, gid int) {
	private := jobenv.Flag(p.settings(), featureflags.DisableUmaskForKubernetesExecutor)
	p.projectDir.handOverTemporary(p.Plan.Variables, uid, gid, private)
	if private && uid == os.Geteuid() && !p.projectDir.used {
		return // They are that user's already.
	}
	change := func() {
		if private && filemodes.GiveTo(p.Plan.ProjectDir, uid, gid) {
			return
		}
		if private {
			p.notices.Printf("The helper may not make user %d the owner of the project's files, so every user can write them", uid)
		}
		filemodes.OpenToAll(p.Plan.ProjectDir)
	}
	cache.Disregard(ctx, p.job(), func() { p.workspace.Disregard(change) })
}

// cleanUp runs after an abort too, so that no secret stays on a volume.
func (p *player) cleanUp(ctx context.Context, failure *job.Failure) {
	defer p.projectDir.unlock()
	if p.Plan.KeepShell {
		p.offerShell(p.variables())
		return
	}
	git.EndLogin(p.ScriptsDir)
	p.offerShellWithoutLogin()
	// The files of a pod that may be held are on volumes that go with it.
	if !p.projectDir.opened || p.Plan.MayHold && failure.WorthHolding() {
		return
	}
	if ctx.Err() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer cancel()
	}
	_ = p.stage(ctx, plan.CleanUpStage, "Cleaning up project directory and file based variables", func(ctx context.Context) error {
		err := p.projectDir.removeTemporary()
		// Any other folder goes with the pod, and neither leftovers nor their owners matter.
		if !p.Plan.SharedBuildsDir {
			return nil
		}
		if p.sources != nil {
			err = errors.Join(err, p.sources.CleanUp(ctx))
		}
		if err != nil {
			p.notices.Warnf("Could not clean up: %v", err)
		}
		return nil
	})
}
