//go:build linux

// Package git puts a job's sources in its project folder, with the real git.
package git

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/podrunner/gitlab-runner/helpers/internal/projectfiles"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
)

// startingAfresh keeps one killed job from failing every later job in its folder.
const startingAfresh = "The checkout that an earlier job left cannot be used (%v). Starting afresh."

// Sources is one job's checkout.
type Sources struct {
	jobenv.Job
	options
	dir string
	env []string // of git and the hooks
}

// New reads the job's GIT_* variables. It warns of those that it can do without.
func New(j jobenv.Job) (*Sources, error) {
	options, err := readOptions(j)
	if err != nil {
		return nil, err
	}
	return &Sources{Job: j, options: options, dir: j.Plan.ProjectDir}, nil
}

// Get makes one attempt at the checkout, with the hooks around it.
func (s *Sources) Get(ctx context.Context) error {
	switch s.strategy {
	case strategyNone:
		s.Log.Noticef("Skipping Git repository setup")
		return nil
	case strategyEmpty:
		s.Log.Noticef("Skipping Git repository setup and creating an empty build directory")
		return s.Wipe()
	}
	if err := s.configure(); err != nil {
		return err
	}
	// Before the hook, so that what this job puts in the repository stays.
	if s.strategy == strategyFetch && isDir(s.gitDir()) {
		if err := s.forgetEarlierJobs(ctx); ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			s.Log.Warnf(startingAfresh, err)
			if err := s.Wipe(); err != nil {
				return err
			}
		}
	}
	if err := s.runHook(ctx, "pre_get_sources_script", s.Plan.Sources.Before); err != nil {
		return err
	}
	if err := s.obtain(ctx); err != nil {
		return err
	}
	return s.runHook(ctx, "post_get_sources_script", s.Plan.Sources.After)
}

func (s *Sources) obtain(ctx context.Context) error {
	if s.Plan.Sources.ArchiveURL != "" {
		return receiveArchive(ctx, s.Job)
	}
	if err := validate(s.Plan.Sources.Git); err != nil {
		return err
	}
	if s.strategy == strategyFetch && isDir(s.gitDir()) {
		err := s.update(ctx)
		if err == nil || ctx.Err() != nil || blamesRemote(err) {
			return err
		}
		s.Log.Warnf(startingAfresh, err)
	}
	if _, err := os.Lstat(s.gitDir()); err == nil || s.strategy == strategyClone {
		if err := s.Wipe(); err != nil {
			return err
		}
		projectfiles.ResetModes(s.dir)
	}
	return s.create(ctx)
}

// create makes a new repository. Each git that it need not start is time saved for every job.
func (s *Sources) create(ctx context.Context) error {
	leftovers, _ := os.ReadDir(s.dir)
	start := s.initialize
	if s.nativeClone {
		start = s.clone
	}
	if err := start(ctx); err != nil {
		return err
	}
	// The empty template has left these out, and scripts write to them.
	for _, name := range []string{"hooks", "info"} {
		if err := os.MkdirAll(filepath.Join(s.gitDir(), name), 0o777); err != nil {
			return err
		}
	}
	s.Log.Noticef("Created fresh repository.")
	if err := s.fetch(ctx, "-c", "gc.auto=0", "-c", "maintenance.auto=false"); err != nil {
		return err
	}
	return s.checkOut(ctx, len(leftovers) > 0)
}

func (s *Sources) initialize(ctx context.Context) error {
	args := []string{"init", "--quiet", "--template="}
	if s.Plan.Sources.Git.ObjectFormat == "sha256" {
		args = append(args, "--object-format=sha256")
	}
	return s.gitEach(ctx, args, []string{"remote", "add", "--", "origin", s.Plan.Sources.Git.RepoURL})
}

// clone gains bundle URIs and GIT_CLONE_EXTRA_FLAGS. The fetch that follows adds the pipeline's own refs.
func (s *Sources) clone(ctx context.Context) error {
	return s.gitEach(ctx,
		slices.Concat([]string{"clone", "--quiet", "--no-checkout", "--template="}, depthFlag(s.Plan.Sources.Git.Depth),
			s.cloneFlags, []string{"--", s.Plan.Sources.Git.RepoURL, "."}),
		// A shallow clone tracks only the default branch.
		[]string{"remote", "set-branches", "origin", "*"})
}

func (s *Sources) update(ctx context.Context) error {
	s.Log.Noticef("Reusing the existing repository.")
	if err := s.git(ctx, "config", "--replace-all", "remote.origin.url", s.Plan.Sources.Git.RepoURL); err != nil {
		return err
	}
	if err := s.fetch(ctx); err != nil {
		return err
	}
	if err := s.dropEarlierRefs(ctx); err != nil {
		return err
	}
	return s.checkOut(ctx, true)
}

func (s *Sources) fetch(ctx context.Context, gitFlags ...string) error {
	wanted := s.Plan.Sources.Git
	depth := depthFlag(wanted.Depth)
	if wanted.Depth > 0 {
		s.Log.Noticef("Fetching changes with git depth set to %d...", wanted.Depth)
	} else {
		s.Log.Noticef("Fetching changes...")
		if _, err := os.Stat(filepath.Join(s.gitDir(), "shallow")); err == nil {
			depth = []string{"--unshallow"}
		}
	}
	return s.git(ctx, slices.Concat(gitFlags, []string{"fetch", "origin", "--no-recurse-submodules"},
		wanted.Refspecs, depth, s.fetchFlags)...)
}

// checkOut brings the work tree to the job's commit. A used one may hold other files.
func (s *Sources) checkOut(ctx context.Context, used bool) error {
	if !s.checkout {
		s.Log.Noticef("Skipping Git checkout")
		return nil
	}
	wanted := s.Plan.Sources.Git
	s.Log.Noticef("Checking out %.8s as detached HEAD (ref is %s)...", wanted.SHA, wanted.Ref)
	if err := s.git(ctx, "checkout", "--force", "--quiet", "--detach", wanted.SHA, "--"); err != nil {
		return err
	}
	if used {
		if err := s.clean(ctx); err != nil {
			return err
		}
	}
	if err := s.pullLFS(ctx, "."); err != nil {
		return err
	}
	return s.updateSubmodules(ctx, used)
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
