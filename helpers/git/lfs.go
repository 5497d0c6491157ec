//go:build linux

package git

import (
	"context"
	"path/filepath"

	"github.com/podrunner/gitlab-runner/common/job"
)

// pullLFS replaces the pointers in the repository at dir. One pull after the
// checkout fetches in batches, where the smudge filter would fetch file by file.
func (s *Sources) pullLFS(ctx context.Context, dir string) error {
	if s.skipLFS {
		return nil
	}
	_, err := s.ask(ctx, "-C", dir, "grep", "--cached", "--quiet", "--threads=1", "-e", "^[^#]*filter=lfs", "--", ":(glob)**/.gitattributes")
	if err != nil && job.AsFailure(err).ExitCode == 1 {
		return nil
	} else if err != nil {
		return err
	}
	if s.find("git-lfs") == "" {
		return job.Failf(job.ConfigurationError, "%s uses Git LFS, and the helper image has no git-lfs; set helper_image to an image that has it, "+
			"or set GIT_LFS_SKIP_SMUDGE=true if the job can do with pointers", filepath.Join(s.dir, dir))
	}
	s.Log.Noticef("Pulling LFS files of %s...", filepath.Join(s.dir, dir))
	// Without the filters, which the image need not have set up, the pull leaves the work tree alone.
	flags := []string{
		"-C", dir, "-c", "filter.lfs.process=git-lfs filter-process", "-c", "filter.lfs.required=true",
		"-c", "filter.lfs.clean=git-lfs clean -- %f", "-c", "filter.lfs.smudge=git-lfs smudge -- %f",
	}
	if err := s.git(ctx, append(flags, "lfs", "pull")...); err != nil || dir != "." {
		return err
	}
	return s.narrowAgain(ctx, flags)
}
