package localexec

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/executors"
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
	// Place names the cluster and the namespace, for the user.
	Place string
	// Limit is the most jobs that run at once.
	Limit int
	// DebugShell opens a shell in the container of each job that fails.
	DebugShell bool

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
	shells   *shells

	fileNames            map[*pipeline.Job]string
	logDir, artifactsDir string
	canceled, aborted    context.Context
	releasing            sync.WaitGroup
	mu                   sync.Mutex
	jobFiles             map[*pipeline.Job]*store.JobFiles
	hasArtifacts         bool
}

// Run runs the jobs, and removes their pods.
func (p *Project) Run(ctx context.Context, settings Settings) error {
	if len(p.selection.Jobs) == 0 {
		return p.sayEmpty(settings.Out)
	}
	fmt.Fprintf(settings.Out, "Running the pipeline for %s, %s.\n", p.describeEvent(), settings.Place)
	r := &run{Project: p, Settings: settings, jobFiles: map[*pipeline.Job]*store.JobFiles{}}
	r.Runner = p.ownRunner(settings.Runner)
	r.view = view.New(settings.Out, screenOf(settings.Out))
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
	s := scheduler{limit: r.Limit, run: r.runJob}
	for _, j := range p.byStage() {
		s.tasks = append(s.tasks, &task{Job: j, named: p.selection.Named[j], row: r.view.Add(j.Name, j.Stage)})
	}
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
	var cacheDir string
	for name, dir := range map[string]*string{"cache": &cacheDir, "logs": &r.logDir, "artifacts": &r.artifactsDir} {
		if *dir, err = r.folder.Dir(name); err != nil {
			return err
		}
	}
	r.caches = cache.NewFolder(cacheDir)
	r.shells = &shells{in: r.In, out: r.Out, view: r.view}
	r.fileNames = map[*pipeline.Job]string{}
	for i, name := range store.FileNames(names(r.pipeline.Jobs)) {
		r.fileNames[r.pipeline.Jobs[i]] = name
	}
	if r.sources, err = r.folder.NewBlob(func(w io.Writer) error { return r.tree.Snapshot(ctx, w, r.history()) }); err != nil {
		return fmt.Errorf("packing the sources: %w", err)
	}
	return nil
}

// history serves the job that asks for the most, as all share one snapshot.
func (p *Project) history() worktree.History {
	history := worktree.History{Depth: defaultDepth, Branch: p.event.Branch, OriginURL: p.event.ServerURL + "/" + p.event.ProjectPath + ".git"}
	if history.Branch == "" || history.Branch == "HEAD" {
		history.Branch = p.event.DefaultBranch
	}
	for _, j := range p.selection.Jobs {
		if depth, err := strconv.Atoi(j.Variable("GIT_DEPTH")); err == nil && history.Depth > 0 && (depth == 0 || depth > history.Depth) {
			history.Depth = depth
		}
	}
	return history
}

func (r *run) cleanUp(ctx context.Context) {
	if r.executor != nil {
		ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
		defer cancel()
		r.executor.Close(ctx)
	}
	r.sources.Close()
	for _, files := range r.jobFiles {
		files.Close()
	}
}

func (r *run) summarize(tasks []*task, took time.Duration) error {
	has := func(state view.State) bool {
		return slices.ContainsFunc(tasks, func(t *task) bool { return t.state == state })
	}
	var err error
	verdict := "passed"
	switch {
	case has(view.Canceled):
		verdict, err = "was canceled", ErrCanceled
	case has(view.Failed):
		verdict, err = "failed", ErrFailed
	case has(view.Blocked):
		verdict = "stopped at a manual job"
	}
	r.view.Summarize()
	fmt.Fprintf(r.Out, "\nThe pipeline %s after %s: %s.\n", verdict, took.Round(time.Second), r.view.Tally())
	fmt.Fprintf(r.Out, "Logs are in %s\n", shortPath(r.logDir))
	if r.hasArtifacts {
		fmt.Fprintf(r.Out, "Artifacts are in %s\n", shortPath(r.artifactsDir))
	}
	return err
}

// shortPath gives a path from the current folder, where it can.
func shortPath(path string) string {
	if dir, err := os.Getwd(); err == nil {
		if short, err := filepath.Rel(dir, path); err == nil && len(short) < len(path) {
			return short
		}
	}
	return path
}
