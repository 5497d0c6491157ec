package cache

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/helpers/archive"
	"github.com/podrunner/gitlab-runner/helpers/inputs"
	"github.com/podrunner/gitlab-runner/helpers/internal/projectfiles"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
	"github.com/podrunner/gitlab-runner/helpers/transfer"
	"github.com/podrunner/gitlab-runner/helpers/workspace"
)

// maxNamed is how many of the files that a cache did not replace the log names.
const maxNamed = 20

var errMayBeCut = errors.New("the store stated no length, so the download may have been cut")

// Restores lists a task for each cache, which unpacks it from the first of its keys that has an archive.
func Restores(j jobenv.Job) (tasks []inputs.Task) {
	s, err := newStore(j)
	if err != nil {
		j.Log.Warnf("No cache is restored: %v", err)
		return nil
	}
	attempts := jobenv.Attempts(j, "RESTORE_CACHE_ATTEMPTS")
	var listing sync.Once
	var isTracked archive.Protect
	for _, c := range j.Plan.Cache.Entries {
		tasks = append(tasks, func(ctx context.Context, turn *inputs.Turn) error {
			defer s.close()
			restorer{turn, s.fork(turn.Log), attempts, func() archive.Protect {
				listing.Do(func() { isTracked = tracked(ctx, j) })
				return isTracked
			}}.restoreAny(ctx, c)
			return nil
		})
	}
	return tasks
}

type restorer struct {
	*inputs.Turn
	store    store
	attempts int
	// tracked may be called once the turn has come.
	tracked func() archive.Protect
}

func (r restorer) restoreAny(ctx context.Context, c job.Cache) {
	if !plan.Pulls(c) {
		r.Log.Printf("Not restoring the cache %s, because of its policy or because it has no paths", c.Key)
		return
	}
	for _, key := range slices.Concat([]string{c.Key}, c.FallbackKeys) {
		if ctx.Err() != nil || r.restore(ctx, c, key) {
			return
		}
	}
}

func (r restorer) restore(ctx context.Context, c job.Cache, key string) (found bool) {
	r.Log.Noticef("Checking cache for %s...", key)
	for attempt := 1; ; attempt++ {
		err := r.try(ctx, c, key)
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
		if attempt >= r.attempts && (!errors.Is(err, errMayBeCut) || attempt >= transfer.UnnoticedCutTries) {
			return false
		}
	}
}

// try does not count a failure of the network while git may still be waiting for it, as it does for a service mesh.
func (r restorer) try(ctx context.Context, c job.Cache, key string) error {
	// Before the turn, the memory is mostly that of other work.
	j, used := r.Job, r.Memory.Used
	j.Memory.Used = func() int64 {
		if !r.Come() {
			return 0
		}
		return used()
	}
	early := r.BesideSources()
	err := r.Try(ctx, func(ctx context.Context) error {
		return withinMemory(ctx, j, func(ctx context.Context) error { return r.unpack(ctx, c, key) })
	})
	if early && transfer.MayPass(err) && r.Wait(ctx) == nil {
		return r.try(ctx, c, key)
	}
	return err
}

// unpack turns to the store if the workspace's copy is of no use: that was kept before it had been read.
func (r restorer) unpack(ctx context.Context, c job.Cache, key string) error {
	k := claim(r.Job, key)
	defer k.part.Release()
	err := r.unpackNewest(ctx, c, key, k)
	if err == nil || !k.reused || ctx.Err() != nil || projectfiles.NoRoom(err) || errors.Is(err, archive.ErrNotUndone) {
		return err
	}
	r.Log.Printf("The workspace's copy cannot be unpacked, so the cache is fetched again: %v", err)
	k.Workspace.Missed("its copy of a cache was damaged")
	k.forget()
	k.reused = false
	return r.unpackNewest(ctx, c, key, k)
}

func (r restorer) unpackNewest(ctx context.Context, c job.Cache, key string, k *kept) error {
	unpacker := r.Unpacker(k.area())
	defer unpacker.Close()
	found, err := r.fetch(ctx, key, k, unpacker)
	if err != nil {
		return err
	}
	defer found.Close()
	extraction, err := unpacker.Finish(ctx, found.File, r.tracked)
	if err != nil && ctx.Err() == nil {
		k.forget() // The next download may not be damaged.
	}
	if errors.Is(err, archive.ErrNotUndone) {
		err = errors.Join(err, os.WriteFile(remainsPath(r.Job, c), nil, 0o600))
	}
	if err != nil && found.mayBeCut && ctx.Err() == nil {
		return fmt.Errorf("%w; %w", err, errMayBeCut)
	} else if err != nil {
		return err
	}
	if info, err := found.Stat(); err == nil && k.reused {
		k.Workspace.Used(info.Size())
	}
	if skipped := extraction.Skipped; len(skipped) > 0 {
		r.Log.Printf("Skipped %d of the cache's files, which Git tracks: %s", len(skipped), strings.Join(skipped[:min(len(skipped), maxNamed)], ", "))
	}
	if found.inPlace && key == c.Key && plan.Pushes(c) {
		r.remember(ctx, c, extraction.Files+len(extraction.Skipped))
	}
	return nil
}

// fetch gives the archive that the store has now, which the workspace then has too.
func (r restorer) fetch(ctx context.Context, key string, k *kept, unpacker *inputs.Unpacker) (stored, error) {
	found, err := r.store.open(ctx, key, k.version, func(a *transfer.Arrival) {
		unpacker.Close()
		k.replace()
		unpacker.Begin(ctx, a)
	})
	switch {
	case errors.Is(err, errMiss):
		k.forget()
	case err != nil:
	case found.downloaded:
		content, err := projectfiles.Content(found.File)
		if err == nil {
			k.keep((*workspace.Part).Keep, found.version, content)
		}
	case found.version.is(k.version):
		found.File, err = k.reuse(found)
	default: // A volume's archive needs no copy.
		k.replace()
		k.keep((*workspace.Part).Keep, found.version, transfer.Text(""))
	}
	return found, err
}

// remember lets Save skip a cache that the job has not touched. That is safe
// only if the paths hold nothing that the archive lacks.
func (r restorer) remember(ctx context.Context, c job.Cache, unpacked int) {
	if sum, files := fingerprint(ctx, r.Job, c); sum != nil && files == unpacked {
		_ = os.WriteFile(notePath(r.Job, c), sum, 0o600) // Without it, the cache is saved again.
	}
}

// fingerprint is that of the cache's paths, or nil if it cannot be had. The count leaves out folders.
func fingerprint(ctx context.Context, j jobenv.Job, c job.Cache) (sum []byte, count int) {
	_ = withinMemory(ctx, j, func(ctx context.Context) error {
		files, err := projectfiles.Find(ctx, j, rules(c))
		if err == nil {
			sum = archive.Fingerprint(files)
			count = len(slices.DeleteFunc(files, func(f *archive.File) bool { return f.Mode.IsDir() }))
		}
		return err
	})
	return sum, count
}

// Disregard runs a change of the files' owners or modes, which does not make a cache worth saving.
func Disregard(ctx context.Context, j jobenv.Job, change func()) {
	untouched := slices.DeleteFunc(slices.Clone(j.Plan.Cache.Entries), func(c job.Cache) bool {
		restored, err := os.ReadFile(notePath(j, c))
		if err != nil {
			return true
		}
		sum, _ := fingerprint(ctx, j, c)
		return sum == nil || !bytes.Equal(restored, sum)
	})
	change()
	for _, c := range untouched {
		if sum, _ := fingerprint(ctx, j, c); sum != nil {
			_ = os.WriteFile(notePath(j, c), sum, 0o600) // Without it, the cache is saved again.
		}
	}
}
