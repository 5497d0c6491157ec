//go:build linux

// Package git puts a job's sources in its project folder, with the real git.
package git

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/podrunner/gitlab-runner/helpers/internal/filemodes"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
)

// allBranches is the refspec of a usual clone.
const allBranches = "+refs/heads/*:refs/remotes/origin/*"

// noMaintenance saves the fetch into a new repository a process.
var noMaintenance = []string{"-c", "gc.auto=0", "-c", "maintenance.auto=false"}

// errUnusable keeps one killed job from failing every later job in its folder.
var errUnusable = errors.New("the checkout that an earlier job left cannot be used")

// Sources is one job's checkout.
type Sources struct {
	jobenv.Job
	options
	// Alongside, if set, may start other work once pre_get_sources_script has ended.
	// The function that it gives stops that work, and reports whether there was any.
	Alongside func() (stop func() bool)
	// BeforeKill, if set, is told of each git or hooks' shell that the end of the context is about to kill. Any goroutine may call it.
	BeforeKill func(pid int)

	dir      string
	files    scriptFiles
	patience patience

	env        environment // of git and the hooks
	connection settings    // those that connect has put in env
	// byHook means that this job's hook made the repository.
	byHook bool
}

// New reads the job's GIT_* variables. It warns of those that it can do without.
// scriptsDir is a folder that scripts can read at the same path, and that goes with the pod.
func New(j jobenv.Job, scriptsDir string) (*Sources, error) {
	options, err := readOptions(j)
	if err != nil {
		return nil, err
	}
	return &Sources{Job: j, options: options, dir: j.Plan.ProjectDir, files: scriptFiles(scriptsDir), patience: usualPatience}, nil
}

// Get makes one attempt at the checkout, with the hooks around it.
func (s *Sources) Get(ctx context.Context) error {
	if err := s.writeScriptFiles(); err != nil {
		return err
	}
	switch {
	case s.strategy == strategyNone:
		s.Log.Noticef("Skipping Git repository setup")
		return nil
	case s.strategy == strategyEmpty:
		s.Log.Noticef("Skipping Git repository setup and creating an empty build directory")
		return s.Wipe()
	case s.strategy == strategyFetch && !exists(s.gitDir()):
		return s.get(ctx, false)
	case s.strategy == strategyFetch && isDir(s.gitDir()):
		err := s.get(ctx, true)
		if !errors.Is(err, errUnusable) {
			return err
		}
		s.Log.Warnf("Starting afresh, because %v.", err)
	}
	if err := s.Wipe(); err != nil {
		return err
	}
	filemodes.ResetModes(s.dir)
	return s.get(ctx, false)
}

// get deals with earlier jobs before the hook, so that what this job puts in the repository stays.
func (s *Sources) get(ctx context.Context, reused bool) error {
	blame := func(err error) error {
		if err == nil || !reused || ctx.Err() != nil || !freshStartMayHelp(err) {
			return err
		}
		return fmt.Errorf("%w (%w)", errUnusable, err)
	}
	if err := s.configure(); err != nil {
		return err
	}
	if err := s.connect(trust{hookPending: len(s.Plan.Sources.Before) > 0}); err != nil {
		return err
	}
	if reused {
		if err := s.forgetEarlierJobs(ctx); err != nil {
			return blame(err)
		}
	}
	work := func() error {
		if s.Plan.Sources.ArchiveURL != "" {
			return receiveArchive(ctx, s.Job)
		}
		if err := validate(s.Plan.Sources.Git); err != nil {
			return err
		}
		if isDir(s.gitDir()) && isRepository(s.gitDir()) {
			return blame(s.update(ctx, reused))
		}
		return s.create(ctx)
	}
	return s.betweenHooks(ctx, s.Plan.Sources.Before, func() error { return s.besideOtherWork(work) })
}

// besideOtherWork repeats work alone, in an empty folder, if it lacked room or memory.
// That would lose what a hook has put in the folder, so nothing then runs beside it.
func (s *Sources) besideOtherWork(work func() error) error {
	if left, _ := os.ReadDir(s.dir); s.Alongside == nil || len(left) > 0 && len(s.Plan.Sources.Before) > 0 {
		return work()
	}
	stop := s.Alongside()
	err := work()
	if !LackedRoom(err) && faultOf(err) != noMemory || !stop() {
		return err
	}
	s.Log.Warnf("%v. Trying again, with no cache or artifact fetched meanwhile.", err)
	if err := s.Wipe(); err != nil {
		return err
	}
	return work()
}

// create makes a new repository. Each git that it need not start is time saved for every job.
func (s *Sources) create(ctx context.Context) error {
	// Of what a hook has left, only a folder .git is meant to stay.
	begun := isDir(s.gitDir())
	if !begun && (s.strategy == strategyClone || exists(s.gitDir())) {
		if err := s.Wipe(); err != nil {
			return err
		}
	}
	leftovers, _ := os.ReadDir(s.dir)
	if done, err := s.createKept(ctx, len(leftovers) == 0); done {
		return err
	}
	start := s.initialize
	if s.nativeClone && !begun {
		start = s.clone
	}
	if err := s.begin(ctx, start); err != nil {
		return err
	}
	if err := s.fetch(ctx, noMaintenance); err != nil {
		return err
	}
	return s.checkOut(ctx, len(leftovers) > 0)
}

// begin makes the repository with start, and furnishes it.
func (s *Sources) begin(ctx context.Context, start func(context.Context) error) error {
	if err := start(ctx); err != nil {
		return err
	}
	if err := s.furnish(); err != nil {
		return err
	}
	s.Log.Noticef("Created fresh repository.")
	return nil
}

func (s *Sources) initialize(ctx context.Context) error {
	s.warnOfCloneFlags()
	args := []string{"init", "--quiet", "--template=" + s.template()}
	if s.Plan.Sources.Git.ObjectFormat == "sha256" {
		args = append(args, "--object-format=sha256")
	}
	if err := s.git(ctx, args...); err != nil {
		return err
	}
	return addConfig(s.gitDir(), settings{{"remote.origin.url", s.Plan.Sources.Git.RepoURL}}.text())
}

func (s *Sources) warnOfCloneFlags() {
	if s.nativeClone && len(s.cloneFlags) > 0 {
		s.Log.Warnf("GIT_CLONE_EXTRA_FLAGS has no effect, because %s has already made the repository.", hookBefore)
	}
}

// template is where GitLab Runner's manual has hooks put a repository's first files. It is empty if there are none.
func (s *Sources) template() string {
	if dir := filepath.Join(s.dir+".tmp", "git-template"); isDir(dir) {
		return dir
	}
	return ""
}

// furnish adds what scripts expect of a repository.
func (s *Sources) furnish() error {
	text := s.files.include()
	if config, _ := readFile(filepath.Join(s.gitDir(), "config")); !strings.Contains(config, ":refs/remotes/origin/") {
		text = settings{{"remote.origin.fetch", allBranches}}.text() + text
	}
	return errors.Join(addConfig(s.gitDir(), text),
		os.MkdirAll(filepath.Join(s.gitDir(), "hooks"), 0o777), os.MkdirAll(filepath.Join(s.gitDir(), "info"), 0o777), s.narrow())
}

// clone gains bundle URIs and GIT_CLONE_EXTRA_FLAGS. The fetch that follows adds the pipeline's own refs.
func (s *Sources) clone(ctx context.Context) error {
	return s.gitEach(ctx,
		slices.Concat([]string{"clone", "--no-checkout", "--template=" + s.template()}, depthFlag(s.Plan.Sources.Git.Depth),
			s.filterFlag(), s.cloneFlags, []string{"--", s.Plan.Sources.Git.RepoURL, "."}),
		// A shallow clone tracks only the default branch.
		[]string{"remote", "set-branches", "origin", "*"})
}

// update works on the repository of an earlier job, or of a hook.
func (s *Sources) update(ctx context.Context, reused bool) error {
	if s.byHook = !reused; s.Workspace != nil {
		s.missed("a hook or an earlier attempt has already made the repository")
	}
	s.warnOfCloneFlags()
	s.Log.Noticef("Reusing the existing repository.")
	if template := s.template(); template != "" {
		// Git copies the template's files that are missing, and so not its config.
		config, _ := readFile(filepath.Join(template, "config"))
		if err := errors.Join(s.git(ctx, "init", "--quiet", "--template="+template), addConfig(s.gitDir(), config)); err != nil {
			return err
		}
	}
	if err := s.git(ctx, "config", "--replace-all", "remote.origin.url", s.Plan.Sources.Git.RepoURL); err != nil {
		return err
	}
	if err := s.furnish(); err != nil {
		return err
	}
	if err := s.fetch(ctx, nil); err != nil {
		return err
	}
	if reused {
		if err := s.dropEarlierRefs(ctx, ".", s.tips()); err != nil {
			return err
		}
	}
	return s.checkOut(ctx, true)
}

func (s *Sources) fetch(ctx context.Context, gitFlags []string, flags ...string) error {
	wanted := s.Plan.Sources.Git
	depth := depthFlag(wanted.Depth)
	if wanted.Depth > 0 {
		s.Log.Noticef("Fetching changes with git depth set to %d...", wanted.Depth)
	} else {
		s.Log.Noticef("Fetching changes...")
		if isShallow(s.gitDir()) {
			depth = []string{"--unshallow"}
		}
	}
	return s.git(ctx, slices.Concat(gitFlags, []string{"fetch", "origin", "--no-recurse-submodules"},
		wanted.Refspecs, depth, s.filterFlag(), flags, s.fetchFlags)...)
}

// checkOut brings the work tree to the job's commit. A used one may hold other files.
func (s *Sources) checkOut(ctx context.Context, used bool) error {
	if !s.checkout {
		s.Log.Noticef("Skipping Git checkout")
		return nil
	}
	write := s.writeCommit
	if used {
		write = s.writeOverUsedTree
	}
	if err := write(ctx); err != nil {
		return err
	}
	if err := s.pullLFS(ctx, "."); err != nil {
		return err
	}
	return s.updateSubmodules(ctx, used)
}

func (s *Sources) writeCommit(ctx context.Context) error {
	wanted := s.Plan.Sources.Git
	s.Log.Noticef("Checking out %.8s as detached HEAD (ref is %s)...", wanted.SHA, wanted.Ref)
	if err := s.git(ctx, "checkout", "--force", "--quiet", "--detach", wanted.SHA, "--"); err != nil {
		return err
	}
	s.warnOfMissingFolders()
	return nil
}

func (s *Sources) writeOverUsedTree(ctx context.Context) error {
	attributes, err := s.earlierAttributes(ctx, s.gitDir())
	if err != nil {
		return err
	}
	if err := s.writeCommit(ctx); err != nil {
		return err
	}
	if err := s.finishUsedTree(ctx, ".", attributes, !s.byHook && len(s.cleanFlags) > 0); err != nil {
		return err
	}
	return s.clean(ctx)
}

func (s *Sources) clean(ctx context.Context) error {
	if len(s.cleanFlags) == 0 {
		return nil
	}
	return s.git(ctx, append([]string{"clean"}, s.cleanFlags...)...)
}

func (s *Sources) gitDir() string { return filepath.Join(s.dir, ".git") }

func depthFlag(depth int) []string {
	if depth <= 0 {
		return nil
	}
	return []string{"--depth", strconv.Itoa(depth)}
}

// isDir is false for a link to a folder.
func isDir(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

func isShallow(gitDir string) bool { return exists(filepath.Join(gitDir, "shallow")) }

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
