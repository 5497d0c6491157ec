//go:build linux

package stages

import (
	"context"
	"io/fs"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/helpers/agent"
)

// diskPatience is how long the count of the project's files may delay the job's result.
const diskPatience = 250 * time.Millisecond

// measures gathers a job's usage. It keeps the agent's last sample, since under cgroup v2 a kill for memory ends the agent too.
type measures struct {
	onChange func(job.Usage)
	stop     context.CancelFunc
	sampling sync.WaitGroup

	stopCounting context.CancelFunc
	counting     sync.WaitGroup
	// diskPartial means that the count was cut short.
	diskPartial bool

	mu          sync.Mutex
	usage       job.Usage
	limitRaised bool
}

// startMeasuring samples the helper's container until finish.
func startMeasuring(onChange func(job.Usage)) *measures {
	ctx, stop := context.WithCancel(context.Background())
	m, meter := &measures{onChange: onChange, stop: stop}, agent.NewMeter()
	m.sampling.Go(func() {
		for more := true; more; {
			more = latch.Sleep(ctx, meter.Pause())
			use := meter.Sample()
			m.update(func(u *job.Usage) { u.Helper = use })
		}
	})
	return m
}

func (m *measures) update(change func(*job.Usage)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if change(&m.usage); m.onChange != nil {
		m.onChange(m.usage)
	}
}

func (m *measures) noteBuild(use job.Use) {
	m.update(func(u *job.Usage) {
		m.limitRaised = m.limitRaised || u.Build.MemoryLimit > 0 && use.MemoryLimit > u.Build.MemoryLimit
		u.Build = use
	})
}

// countDisk works in the background, beside the uploads.
func (m *measures) countDisk(dir string) {
	var ctx context.Context
	ctx, m.stopCounting = context.WithCancel(context.Background())
	m.counting.Go(func() {
		size := diskUsed(ctx, dir)
		m.diskPartial = ctx.Err() != nil
		m.update(func(u *job.Usage) { u.Disk = size })
	})
}

func (m *measures) finish() {
	if m.stopCounting != nil {
		defer time.AfterFunc(diskPatience, m.stopCounting).Stop()
		m.counting.Wait()
	}
	m.stop()
	m.sampling.Wait()
}

// diskUsed counts blocks as du does, until ctx ends.
func diskUsed(ctx context.Context, dir string) (size int64) {
	const blockSize = 512
	linked := map[uint64]bool{}
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		var stat syscall.Stat_t
		if syscall.Lstat(path, &stat) == nil && !linked[stat.Ino] {
			if size += stat.Blocks * blockSize; stat.Nlink > 1 {
				linked[stat.Ino] = true
			}
		}
		return ctx.Err()
	})
	return size
}
