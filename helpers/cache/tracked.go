package cache

import (
	"context"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/podrunner/gitlab-runner/helpers/jobenv"
)

// tracked tells the files of the job's commit, and git's own, from the others in the project.
// Call it before anything is unpacked. Git is asked only once a cache meets a file.
func tracked(ctx context.Context, j jobenv.Job) func(name string) bool {
	dir, err := filepath.EvalSymlinks(j.Plan.ProjectDir)
	if err != nil {
		return nil
	}
	list := sync.OnceValues(func() (map[string]bool, error) { return listIndex(ctx, dir) })
	if j.Plan.Sources.ArchiveURL != "" {
		received, err := listFiles(dir)
		list = func() (map[string]bool, error) { return received, err }
	} else if _, err := os.Lstat(filepath.Join(dir, ".git")); err != nil {
		return nil
	}
	return func(name string) bool {
		// A symlink can give a tracked file a second name.
		if parent, err := filepath.EvalSymlinks(filepath.Join(dir, filepath.Dir(name))); err == nil {
			name = strings.TrimPrefix(filepath.Join(parent, filepath.Base(name)), dir+"/")
		}
		names, err := list()
		// With no list, any file may be the commit's.
		return err != nil || names[name] || strings.HasPrefix(name+"/", ".git/")
	}
}

func listIndex(ctx context.Context, dir string) (map[string]bool, error) {
	git := exec.CommandContext(ctx, "git", "-c", "safe.directory=*", "-c", "core.fsmonitor=", "ls-files", "--recurse-submodules", "-z")
	git.Dir = dir
	listing, err := git.Output()
	names := map[string]bool{}
	for name := range strings.SplitSeq(string(listing), "\x00") {
		names[name] = true
	}
	return names, err
}

func listFiles(dir string) (map[string]bool, error) {
	names := map[string]bool{}
	return names, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names[path[len(dir)+1:]] = true
		}
		return err
	})
}
