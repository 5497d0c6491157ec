package cache

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/podrunner/gitlab-runner/helpers/archive"
	"github.com/podrunner/gitlab-runner/helpers/internal/gitindex"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
)

// tracked tells the files of the job's commit, and git's own, from the others in the project.
// Call it before anything is unpacked. Git is asked only once a cache meets a file, or if the checkout is sparse.
func tracked(ctx context.Context, j jobenv.Job) archive.Protect {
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
	_, err = os.Lstat(filepath.Join(dir, ".git/info/sparse-checkout"))
	sparse := err == nil
	return func(name string, exists bool) bool {
		if !exists && !sparse {
			return false
		}
		name, isFolder := strings.CutSuffix(name, "/")
		// A symlink can give a tracked file a second name.
		if parent, err := filepath.EvalSymlinks(filepath.Join(dir, filepath.Dir(name))); err == nil {
			name = strings.TrimPrefix(filepath.Join(parent, filepath.Base(name)), dir+"/")
		}
		names, err := list()
		if isFolder {
			name += "/"
		}
		// With no list, any file may be the commit's.
		return names[name] || exists && (err != nil || strings.HasPrefix(name+"/", ".git/"))
	}
}

// listIndex gives the files, and with a slash at their end the folders above them.
func listIndex(ctx context.Context, dir string) (map[string]bool, error) {
	listing, err := gitindex.List(ctx, dir, "--recurse-submodules").Output()
	names := map[string]bool{}
	for name := range strings.SplitSeq(string(listing), "\x00") {
		for ; name != "" && !names[name]; name, _ = filepath.Split(strings.TrimSuffix(name, "/")) {
			names[name] = true
		}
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
