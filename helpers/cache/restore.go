package cache

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/featureflags"
	"github.com/podrunner/gitlab-runner/helpers/archive"
	"github.com/podrunner/gitlab-runner/helpers/internal/projectfiles"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
)

// Restore unpacks each cache from the first of its keys that has an archive.
func Restore(ctx context.Context, j jobenv.Job) {
	s, err := newStore(j)
	if err != nil {
		j.Log.Warnf("No cache is restored: %v", err)
		return
	}
	defer s.close()
	r := restorer{j, s, jobenv.Attempts(j, "RESTORE_CACHE_ATTEMPTS")}
	for _, c := range j.Plan.Cache.Entries {
		if !plan.Pulls(c) {
			j.Log.Printf("Not restoring the cache %s, because of its policy or because it has no paths", c.Key)
			continue
		}
		for _, key := range slices.Concat([]string{c.Key}, c.FallbackKeys) {
			if ctx.Err() != nil || r.restore(ctx, c, key) {
				break
			}
		}
	}
}

type restorer struct {
	jobenv.Job
	store    store
	attempts int
}

func (r restorer) restore(ctx context.Context, c job.Cache, key string) (found bool) {
	r.Log.Noticef("Checking cache for %s...", key)
	for range r.attempts {
		err := r.unpack(ctx, c, key)
		switch {
		case err == nil:
			r.Log.Noticef("Successfully extracted cache")
			return true
		case ctx.Err() != nil:
			return false
		case errors.Is(err, errMiss):
			r.Log.Printf("There is no cache under this key yet")
			return false
		}
		r.Log.Warnf("Failed to extract cache: %v", err)
	}
	return false
}

func (r restorer) unpack(ctx context.Context, c job.Cache, key string) error {
	file, inPlace, err := r.store.open(ctx, key)
	if err != nil {
		return err
	}
	defer file.Close()
	count, err := projectfiles.Unpack(ctx, r.Job, file)
	if err != nil && jobenv.Flag(r.Job, featureflags.CleanUpFailedCacheExtract) {
		r.cleanUp(ctx, c)
	}
	if err == nil && inPlace && key == c.Key && plan.Pushes(c) {
		r.remember(ctx, c, count)
	}
	return err
}

// remember lets Save skip a cache that the job has not touched. That is safe
// only if the paths hold nothing that the archive lacks.
func (r restorer) remember(ctx context.Context, c job.Cache, unpacked int) {
	files, err := projectfiles.Find(ctx, r.Job, rules(c))
	for _, f := range files {
		if !f.Mode.IsDir() {
			unpacked--
		}
	}
	if err == nil && unpacked == 0 {
		_ = os.WriteFile(notePath(r.Job, c), archive.Fingerprint(files), 0o600) // Without it, the cache is saved again.
	}
}

// cleanUp removes the files under a cache's paths, since some of them may be missing.
func (r restorer) cleanUp(ctx context.Context, c job.Cache) {
	root, err := os.OpenRoot(r.Plan.ProjectDir)
	if err == nil {
		defer root.Close()
		var files []archive.File
		files, err = projectfiles.Find(ctx, r.Job, rules(c))
		for _, f := range slices.Backward(files) {
			err = cmp.Or(err, root.Remove(f.Name))
		}
	}
	if err != nil {
		r.Log.Warnf("Some of the broken cache is left: %v", err)
		return
	}
	r.Log.Printf("Removed the cache's paths, because it could not be unpacked whole")
}
