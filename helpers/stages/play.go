//go:build linux

// Package stages runs a job's plan, from an empty pod to the job's result.
package stages

import (
	"context"
	"net/http"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/joblog"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/helpers/agent"
	"github.com/podrunner/gitlab-runner/helpers/artifacts"
	"github.com/podrunner/gitlab-runner/helpers/cache"
	"github.com/podrunner/gitlab-runner/helpers/git"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
	"github.com/podrunner/gitlab-runner/helpers/shell"
	"github.com/podrunner/gitlab-runner/helpers/workspace"
)

// Setup is what Play works with.
type Setup struct {
	Plan  *plan.Plan
	Log   *joblog.Log
	Agent *agent.Listener
	// Cancel is closed to cancel the job gracefully.
	Cancel <-chan struct{}
	// Runner carries requests for plan.RunnerURL.
	Runner http.RoundTripper
	// ScriptsDir is a folder that the build container can read, at the same path.
	ScriptsDir string
	// Home is a folder that only the helper container sees.
	Home string
	// OnStage, if set, is told the name of each stage as it starts.
	OnStage func(string)
	// OnPlace is told, as it changes, where a shell would find the job.
	OnPlace func(shell.Place)
	// OnUsage, if set, is told what the job has used so far, after each sample.
	OnUsage func(job.Usage)
	// OnPassed, if set, is told that the job has succeeded whatever comes now, as only caches are left.
	OnPassed func()
	// AllStarted is closed once all of the pod's containers have started, which only a runner can tell.
	AllStarted <-chan struct{}
	// Terminated is closed when the pod is told to stop.
	Terminated <-chan struct{}
	Notice     *Notice
	// MayUpload is asked under Plan.MayRerun, with the result so far. It is false for a job that will run again.
	MayUpload func(context.Context, *job.Failure) bool
	// Deadline is the job's by this node's clock, which the plan's is not. Until
	// AllStarted, it lacks the correction for the time that the pod took to start.
	Deadline func() time.Time
	// Private and Memory are those of jobenv.Job.
	Private []string
	Memory  jobenv.Memory
	// WorkspaceVolume is empty if the job has no workspace. It and Started are those of workspace.Setup.
	WorkspaceVolume string
	Started         time.Time
}

// Play runs the job, and returns nil if it succeeded. The caller sets umask 022,
// aborts the job by cancelling ctx with a *job.Failure as the cause, and writes
// the log's closing line.
func Play(ctx context.Context, setup Setup) *job.Failure {
	p := &player{
		Setup:      setup,
		notices:    setup.Log.Stream(joblog.Runner),
		output:     setup.Log.Stream(joblog.Job),
		projectDir: projectDir{dir: setup.Plan.ProjectDir, tempVolume: setup.Plan.TempVolume},
		status:     "running",
		warned:     map[string]bool{},
		measures:   startMeasuring(setup.OnUsage),
	}
	began := time.Now()
	failure := job.AsFailure(p.play(ctx))
	p.endProcesses(ctx)
	p.cleanUp(ctx, failure)
	p.reportCost(ctx, began, failure)
	p.closeWorkspace()
	return failure
}

type player struct {
	Setup
	notices, output *joblog.Stream
	projectDir      projectDir
	status          string // CI_JOB_STATUS
	warned          map[string]bool
	gotSources      bool

	workspace *workspace.Workspace // set by prepare_script, if the job has one
	sources   *git.Sources         // set by get_sources
	inputs    *fetching            // set once caches and artifacts are on their way
	session   *agent.Session       // set while scripts can run
	account   *agent.Account       // set once the agent has connected
	times     []stageTime
	measures  *measures
}

// play runs the stages in order. An abort, by ctx, ends it wherever it is.
func (p *player) play(ctx context.Context) error {
	cancelable, stop := p.untilCanceled(ctx)
	defer stop()
	cancelable, stop = p.Notice.until(cancelable, scriptStops)
	defer stop()

	if err := p.stage(cancelable, "prepare_script", "Preparing environment", p.prepare); err != nil {
		return err
	}
	err := p.judgeWorkspace(cancelable, p.getInputs(cancelable))
	if err == nil {
		err = p.awaitContainers(cancelable)
	}
	if err == nil {
		// It is judged now, so that long steps do not shorten it.
		afterScriptTimeout := p.afterScriptTimeout()
		err = p.runSteps(ctx, cancelable)
		err = p.runAfterScript(ctx, afterScriptTimeout, err)
		p.endProcesses(ctx)
	} else if job.AsFailure(err).Reason != job.ScriptFailure {
		return err
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return p.saveOutputs(ctx, err)
}

// untilCanceled gives a context that a graceful cancel ends too.
func (p *player) untilCanceled(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		select {
		case <-p.Cancel:
			cancel(job.Failf(job.Canceled, "canceled"))
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}

// saveOutputs returns the job's result, given that of its scripts.
func (p *player) saveOutputs(ctx context.Context, result error) error {
	succeeded := result == nil
	cacheStage, uploadStage, outcome := plan.SaveCacheStage, plan.UploadStage, "successful"
	if !succeeded {
		cacheStage, uploadStage, outcome = "archive_cache_on_failure", "upload_artifacts_on_failure", "failed"
	}
	var err error
	switch {
	case !cache.PendingSave(p.Plan, succeeded):
	case !p.gotSources:
		// None was restored either, so what is there now would replace a good one.
		p.notices.Printf("No cache is saved, as the job did not get its sources")
	default:
		err = p.stage(ctx, cacheStage, "Saving cache for "+outcome+" job", func(ctx context.Context) error {
			return p.saveCaches(ctx, succeeded)
		})
	}
	if artifacts.PendingUpload(p.Plan, succeeded) {
		err = p.stage(ctx, uploadStage, "Uploading artifacts for "+outcome+" job", func(ctx context.Context) error {
			if p.Plan.MayRerun && !p.MayUpload(ctx, job.AsFailure(result)) {
				if ctx.Err() == nil {
					p.notices.Printf("Nothing is uploaded from this pod, as the job will run again")
				}
				return context.Cause(ctx)
			}
			return because(artifacts.Upload(ctx, p.job(), succeeded), job.CauseArtifacts)
		})
	}
	if succeeded {
		return err
	}
	if err != nil {
		p.notices.Errorf("%v", err)
	}
	return result
}

// because names the stage in a failure that would pass for a script's or the platform's.
func because(err error, cause job.Cause) error {
	if failure := job.AsFailure(err); failure != nil && failure.Cause == "" && (failure.Reason == job.ScriptFailure || failure.Reason == job.SystemFailure) {
		return failure.Because(cause)
	}
	return err
}

// stage runs work as one section of the log. If ctx cuts it short, the error is ctx's cause.
func (p *player) stage(ctx context.Context, name, heading string, work func(context.Context) error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if p.OnStage != nil {
		p.OnStage(name)
	}
	defer p.notices.Section(name, heading)()
	start := time.Now()
	err := work(ctx)
	p.times = append(p.times, stageTime{name, time.Since(start)})
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// job is the job as a stage in the helper container finds it now.
func (p *player) job() jobenv.Job {
	return jobenv.Job{Plan: p.Plan, Variables: p.variables(), Log: p.output, Runner: p.Runner, Home: p.Home, Private: p.Private, Memory: p.Memory, Workspace: p.workspace}
}

// settings reads the variables that steer the stages, which $GITLAB_ENV cannot change.
func (p *player) settings() jobenv.Job {
	return jobenv.Job{Plan: p.Plan, Variables: p.Plan.Variables, Log: p.notices}
}

// warnOnce is for what each stage would find again.
func (p *player) warnOnce(warnings ...string) {
	for _, warning := range warnings {
		if !p.warned[warning] {
			p.warned[warning] = true
			p.notices.Warnf("%s", warning)
		}
	}
}
