package localexec

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/executors/tty"
	"github.com/podrunner/gitlab-runner/featureflags"
	"github.com/podrunner/gitlab-runner/localexec/internal/store"
	"github.com/podrunner/gitlab-runner/localexec/internal/view"
	"github.com/podrunner/gitlab-runner/localexec/internal/worktree"
	"github.com/podrunner/gitlab-runner/localexec/pipeline"
	"github.com/podrunner/gitlab-runner/providers/cache"
)

// ErrFailed and ErrCanceled are how a pipeline ended. The summary has said so already.
var (
	ErrFailed   = errors.New("the pipeline failed")
	ErrCanceled = errors.New("the pipeline was canceled")
)

// defaultDepth is how much history a new GitLab project gives its jobs.
const defaultDepth = 20

// Settings say where and how to run a pipeline.
type Settings struct {
	Runner      *config.Runner
	NewExecutor executors.Constructor
	LeftoversOf func(executors.Executor) Leftovers
	// Place names the cluster and the namespace, for the user.
	Place string
	// Limit is the most jobs that run at once.
	Limit int
	// DebugShell opens a shell in the container of each job that fails.
	DebugShell bool
	// Verbose shows every line of the logs.
	Verbose bool

	In  io.Reader
	Out io.Writer
	// Logger gives the level and the format of the executor's lines, which are shown with the jobs'.
	Logger *logrus.Logger
	// Interrupts cancels the run the first time, and skips after_script the second.
	Interrupts <-chan os.Signal
}

// run is one run of a pipeline.
type run struct {
	*Project
	Settings
	view     *view.View
	executor executors.Executor
	caches   *cache.Store
	sources  *store.Blob
	sent     worktree.History
	shells   *shells
	record   *store.Run

	canceled, aborted context.Context
	releasing         sync.WaitGroup

	mu                       sync.Mutex
	jobFiles                 map[*pipeline.Job]*store.JobFiles
	hasArtifacts, hasReports bool

	// loading lets one child pipeline be read at a time, and guards what follows.
	loading    sync.Mutex
	jobs       int
	passedOver []string
}

// Run runs the jobs, and removes their pods.
func (p *Project) Run(ctx context.Context, settings Settings) error {
	if len(p.selection.Jobs) == 0 {
		return cmp.Or(p.sayEmpty(settings.Out), ErrFailed)
	}
	fmt.Fprintf(settings.Out, "Running the pipeline for %s, %s.\n", p.describeEvent(), settings.Place)
	r := &run{Project: p, Settings: settings, jobFiles: map[*pipeline.Job]*store.JobFiles{}, jobs: len(p.selection.Jobs), passedOver: p.pipeline.PassedOver}
	r.Runner = p.ownRunner(settings.Runner)
	screen := screenOf(settings.Out)
	screen.Verbose = settings.Verbose
	r.view = view.New(settings.Out, screen)
	defer r.view.Close()
	defer r.watchInterrupts(ctx)()

	err := r.prepare(r.canceled)
	defer r.cleanUp(context.WithoutCancel(ctx))
	if r.canceled.Err() != nil {
		return ErrCanceled
	}
	if err != nil {
		return err
	}
	started := time.Now()
	s := scheduler{limit: r.Limit, run: r.runJob, trigger: r.startChild, tasks: newTasks(p.pipeline, p.selection, nil, r.view)}
	s.schedule(r.canceled)
	r.releasing.Wait()
	return r.summarize(s.tasks, time.Since(started))
}

// ownRunner gives the runner an identity of this checkout's, so that on a shared
// volume its jobs keep out of the folders of CI's own.
func (p *Project) ownRunner(configured *config.Runner) *config.Runner {
	runner := *configured
	host, _ := os.Hostname()
	runner.Token = fmt.Sprintf("exec%x", sha256.Sum256([]byte(host+p.tree.Root)))
	runner.FeatureFlags = map[string]bool{}
	maps.Copy(runner.FeatureFlags, configured.FeatureFlags)
	runner.FeatureFlags[string(featureflags.Timestamps)] = false
	return &runner
}

func (r *run) watchInterrupts(ctx context.Context) (stop func()) {
	var cancel, abort context.CancelFunc
	r.aborted, abort = context.WithCancel(ctx)
	r.canceled, cancel = context.WithCancel(r.aborted)
	steps := []struct {
		message string
		act     func()
	}{
		{"Canceling: scripts stop, and after_script runs. Interrupt again to skip it.", cancel},
		{"Removing the pods.", abort},
	}
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for _, step := range steps {
			select {
			case <-r.Interrupts:
				fmt.Fprintln(r.view, step.message)
				step.act()
			case <-r.aborted.Done():
				return
			}
		}
	})
	return func() {
		abort()
		watcher.Wait()
	}
}

func (r *run) prepare(ctx context.Context) (err error) {
	if err := r.openFolder(); err != nil {
		return err
	}
	if err := r.takeKept(r.selection, nil, r.noNeeds); err != nil {
		return err
	}
	logger := logrus.New()
	logger.Out, logger.Formatter, logger.Level = r.view, r.Logger.Formatter, r.Logger.Level
	if logger.Level == logrus.InfoLevel {
		// The jobs' own logs tell the same.
		logger.Level = logrus.WarnLevel
	}
	// With no identity, no runner takes these jobs for its own.
	if r.executor, err = r.NewExecutor(executors.Options{Runner: r.Runner, Logger: logrus.NewEntry(logger)}); err != nil {
		return err
	}
	if err := r.executor.Ready(ctx); err != nil {
		return err
	}
	leftovers := r.LeftoversOf(r.executor)
	r.clearLeftovers(ctx, leftovers)
	if r.record, err = r.folder.BeginRun(leftovers.Holder(), r.Place); err != nil {
		return err
	}
	r.caches = cache.NewFolder(r.folder.Path(store.Cache))
	r.shells = &shells{console: tty.Console{In: r.In, Out: r.Out}, view: r.view}
	if r.tree.IsPartial(ctx) {
		fmt.Fprintln(r.view, "This is a partial clone, so git in the jobs lacks the older files that you have not fetched.")
	}
	r.sent = r.history()
	if r.sources, err = r.folder.NewBlob(func(w io.Writer) error { return r.tree.Snapshot(ctx, w, r.sent) }); err != nil {
		return fmt.Errorf("packing the sources: %w", err)
	}
	return nil
}

// history returns the most history that any job asks for, because all jobs share one snapshot.
func (p *Project) history() worktree.History {
	history := worktree.History{
		Depth: defaultDepth, Branch: p.event.Branch, Tag: p.event.Tag, DefaultBranch: p.event.DefaultBranch,
		Base: p.event.Commit.BaseSHA, OriginURL: p.event.ServerURL + "/" + p.event.ProjectPath + ".git",
	}
	if history.Branch == "HEAD" {
		history.Branch = p.event.DefaultBranch
	}
	for _, j := range p.selection.Jobs {
		history = deepened(history, j)
	}
	return history
}

// deepened adds what one job asks for.
func deepened(history worktree.History, j *pipeline.Job) worktree.History {
	if history.Depth == 0 {
		return history
	}
	if depth, err := strconv.Atoi(j.Variable("GIT_DEPTH")); err == nil && (depth == 0 || depth > history.Depth) {
		history.Depth = depth
	}
	history.WholeOrigin = history.WholeOrigin || j.Mentions("--unshallow") || j.Mentions("--deepen")
	return history
}

func (r *run) cleanUp(ctx context.Context) {
	if r.executor != nil {
		ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
		defer cancel()
		r.executor.Close(ctx)
	}
	r.record.End()
	r.sources.Close()
	for _, files := range r.jobFiles {
		files.Close()
	}
}
