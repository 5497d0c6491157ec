// Package cache restores and saves a job's caches, in a bucket or on a volume.
// A cache only saves time, so whatever goes wrong here is a warning.
package cache

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/joblog"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/helpers/archive"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
	"github.com/podrunner/gitlab-runner/helpers/transfer"
)

var (
	errMiss     = errors.New("no such cache")
	errEmptyKey = errors.New("the key has only dots, slashes and spaces: choose another")
)

// store is where archives are kept.
type store interface {
	// open gives the newest archive under a key, or errMiss. It hands each download to begin, and makes none of the version that is held.
	open(ctx context.Context, key string, held version, begin func(*transfer.Arrival)) (stored, error)
	// save stores what write produces. The caller closes the file of the result.
	save(ctx context.Context, key string, write func(io.Writer) error) (written, error)
	// fork gives the store for work that runs beside other work, and has a log of its own.
	fork(*joblog.Stream) store
	close()
}

// stored is an archive from a store.
type stored struct {
	// File is nil if the archive was not downloaded.
	*os.File
	version version
	// downloaded means that the file is gone once it is closed.
	downloaded bool
	// inPlace means that save would replace this very one.
	inPlace bool
	// mayBeCut means that the store did not state its length.
	mayBeCut bool
}

// written is an archive that a store has taken.
type written struct {
	size int64
	// file is a copy of what was uploaded, as version. It is nil for a volume.
	file    *os.File
	version version
}

func newStore(j jobenv.Job) (store, error) {
	if len(j.Plan.Cache.Objects) == 0 {
		return volume{j}, nil
	}
	return newBucket(j)
}

// PendingRestore reports whether Restores has anything to do.
func PendingRestore(p *plan.Plan) bool { return slices.ContainsFunc(p.Cache.Entries, plan.Pulls) }

// PendingSave reports whether Save has anything to do.
func PendingSave(p *plan.Plan, succeeded bool) bool { return len(due(p, succeeded)) > 0 }

func due(p *plan.Plan, succeeded bool) []job.Cache {
	return slices.DeleteFunc(slices.Clone(p.Cache.Entries), func(c job.Cache) bool {
		return !plan.Pushes(c) || !c.When.Applies(succeeded)
	})
}

func rules(c job.Cache) archive.Rules { return archive.Rules{Paths: c.Paths, Untracked: c.Untracked} }

// notePath is where a restore leaves the fingerprint of what it unpacked, for Save.
func notePath(j jobenv.Job, c job.Cache) string {
	return filepath.Join(j.Home, ".cache-"+plan.HashCacheKey(c.Key+"\x00"+strings.Join(c.Paths, "\x00")))
}

// remainsPath exists if a part of a broken archive is among the cache's files.
func remainsPath(j jobenv.Job, c job.Cache) string { return notePath(j, c) + ".remains" }
