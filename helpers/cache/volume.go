package cache

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/podrunner/gitlab-runner/common/atomicfile"
	"github.com/podrunner/gitlab-runner/common/joblog"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/featureflags"
	"github.com/podrunner/gitlab-runner/helpers/internal/filemodes"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
	"github.com/podrunner/gitlab-runner/helpers/transfer"
)

// These are GitLab Runner's names, whatever the archive's format.
const (
	archiveName  = "cache.zip"
	metadataName = "metadata.json"
)

// volume keeps caches under cache_dir, which jobs may share.
type volume struct{ jobenv.Job }

func (volume) close() {}

func (v volume) fork(log *joblog.Stream) store {
	v.Log = log
	return v
}

// folders gives the places where a key may be. The first is the one to write.
func (v volume) folders(key string) ([]string, error) {
	hashed := filepath.Join(v.Plan.Cache.Dir, plan.HashCacheKey(key))
	var folders []string
	if clean := plan.CleanCacheKey(key); clean != "" {
		folders = append(folders, filepath.Join(v.Plan.Cache.Dir, clean))
	}
	switch {
	case jobenv.Flag(v.Job, featureflags.HashCacheKeys):
		return append([]string{hashed}, folders...), nil
	case len(folders) == 0:
		return nil, errEmptyKey
	}
	return append(folders, hashed), nil
}

func (v volume) open(_ context.Context, key string, _ version, _ func(*transfer.Arrival)) (stored, error) {
	folders, err := v.folders(key)
	if err != nil {
		return stored{}, err
	}
	var newest string
	var newestTime time.Time
	for _, folder := range folders {
		info, err := os.Stat(filepath.Join(folder, archiveName))
		if errors.Is(err, fs.ErrPermission) {
			return stored{}, err
		}
		if err == nil && (newest == "" || info.ModTime().After(newestTime)) {
			newest, newestTime = folder, info.ModTime()
		}
	}
	if newest == "" {
		return stored{}, errMiss
	}
	file, err := os.Open(filepath.Join(newest, archiveName))
	if err != nil {
		return stored{}, err
	}
	found := stored{File: file, inPlace: newest == folders[0]}
	if stat := (unix.Stat_t{}); unix.Fstat(int(file.Fd()), &stat) == nil {
		found.version = version{Object: newest, Tag: fmt.Sprint(stat.Ino, stat.Size, stat.Mtim.Nano())}
	}
	return found, nil
}

func (v volume) save(_ context.Context, key string, write func(io.Writer) error) (w written, err error) {
	folders, err := v.folders(key)
	if err != nil {
		return w, err
	}
	if err := filemodes.MakeShared(folders[0]); err != nil {
		return w, fmt.Errorf("%w: give the runner a [runners.cache] bucket, or mount a writable volume at its cache_dir", err)
	}
	v.Log.Printf("The runner has no bucket, so the cache is lost with the pod unless %s is on a persistent volume", v.Plan.Cache.Dir)
	// Other jobs may be reading or writing these files too.
	err = atomicfile.Write(filepath.Join(folders[0], archiveName), 0o666, func(file *os.File) (err error) {
		if err = write(file); err == nil {
			w.size, err = file.Seek(0, io.SeekCurrent)
		}
		return err
	})
	if err != nil {
		return w, err
	}
	return w, atomicfile.Write(filepath.Join(folders[0], metadataName), 0o666, func(file *os.File) error {
		return json.NewEncoder(file).Encode(map[string]string{"cachekey": key})
	})
}
