//go:build linux

package stages

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/helpers/artifacts"
	"github.com/podrunner/gitlab-runner/helpers/cache"
	"github.com/podrunner/gitlab-runner/helpers/git"
	"github.com/podrunner/gitlab-runner/helpers/inputs"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
	"github.com/podrunner/gitlab-runner/helpers/workspace"
)

// fetching is the job's caches and artifacts on their way. A group is nil if the job has none.
type fetching struct {
	*inputs.Queue
	caches, artifacts *inputs.Group
}

// getInputs puts sources, caches and artifacts in the project folder in that order, and fetches them all at once.
func (p *player) getInputs(ctx context.Context) error {
	defer func() {
		if p.inputs != nil {
			p.inputs.Close()
		}
	}()
	heading := "Getting source from Git repository"
	if p.Plan.Sources.ArchiveURL != "" {
		heading = "Getting source from the runner"
	}
	alongside := func() (stop func() bool) {
		if !needSources(p.job()) {
			p.startFetching(ctx, true)
		}
		return func() bool { return p.inputs != nil && p.inputs.StopWorkingAhead() }
	}
	err := p.stage(ctx, "get_sources", heading, func(ctx context.Context) error { return p.getSources(ctx, alongside) })
	if p.workspace != nil && git.LackedRoom(err) {
		return workspace.Unusable(workspace.ErrFull)
	} else if err != nil {
		return because(err, job.CauseSources)
	}
	p.gotSources = true
	if p.startFetching(ctx, false); p.inputs.caches != nil {
		if err := p.stage(ctx, "restore_cache", "Restoring cache", p.restoreCaches); err != nil {
			return err
		}
	}
	if p.inputs.artifacts == nil {
		return nil
	}
	return p.stage(ctx, "download_artifacts", "Downloading artifacts", func(ctx context.Context) error {
		return because(p.inputs.artifacts.Finish(ctx), job.CauseArtifacts)
	})
}

func (p *player) startFetching(ctx context.Context, besideSources bool) {
	if p.inputs != nil {
		return
	}
	p.inputs = &fetching{Queue: inputs.NewQueue(p.job())}
	if besideSources {
		p.inputs.ExpectSources()
	}
	if cache.PendingRestore(p.Plan) {
		p.inputs.caches = p.inputs.Add(ctx, cache.Restores)
	}
	if artifacts.PendingDownload(p.Plan) {
		p.inputs.artifacts = p.inputs.Add(ctx, artifacts.Downloads)
	}
}

// needSources reports whether the checkout, or the hook after it, may change how caches and artifacts are fetched.
func needSources(j jobenv.Job) bool {
	inProject := func(path string) bool {
		return path != "" && (!filepath.IsAbs(path) || strings.HasPrefix(filepath.Clean(path)+"/", j.Plan.ProjectDir+"/"))
	}
	paths := append(filepath.SplitList(j.Variables.Get("SSL_CERT_DIR")), j.Variables.Get("SSL_CERT_FILE"), j.Plan.Cache.Dir)
	// A staging folder of the job's choice may be on git's volume, or in memory.
	return len(j.Plan.Sources.After) > 0 || j.Variables.Get("ARCHIVER_STAGING_DIR") != "" || slices.ContainsFunc(paths, inProject)
}
