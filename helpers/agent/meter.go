//go:build linux

package agent

import (
	"syscall"
	"time"

	"github.com/podrunner/gitlab-runner/common/cgroup"
	"github.com/podrunner/gitlab-runner/common/job"
)

const (
	// Memory that climbs is read more often, so that its limit can be raised in time.
	steadyPause, climbingPause = 400 * time.Millisecond, 100 * time.Millisecond
	climbing                   = 1 << 20 // bytes a second
	// rateWindow is the shortest time over which a rate counts.
	rateWindow = time.Second
)

// Meter measures this process's container from the meter's making on. It is not for concurrent use.
type Meter struct {
	first  reading
	recent []reading // the oldest is the last that lies a rateWindow back
	use    job.Use
	files  cgroup.Files
}

type reading struct {
	at                          time.Time
	memory, limit, largestChild int64
	kills                       int64
	cpu, throttled              time.Duration
}

// NewMeter takes the first reading.
func NewMeter() *Meter {
	m := &Meter{files: findCgroup("/")}
	m.Sample()
	return m
}

// Sample takes a reading, and returns the figures so far.
func (m *Meter) Sample() job.Use {
	r := reading{at: time.Now(), memory: m.files.Memory(), limit: m.files.MemoryLimit(), kills: m.files.Kills()}
	r.cpu, r.throttled = m.files.CPU()
	// A process can come and go between two readings.
	var children syscall.Rusage
	if syscall.Getrusage(syscall.RUSAGE_CHILDREN, &children) == nil {
		r.largestChild = children.Maxrss << 10
	}
	return m.add(r)
}

// Pause is the time until the next Sample is due.
func (m *Meter) Pause() time.Duration {
	if m.use.MemoryGrowth >= climbing || m.use.Elapsed < rateWindow {
		return climbingPause
	}
	return steadyPause
}

func (m *Meter) add(r reading) job.Use {
	if m.recent == nil {
		m.first, m.recent = r, []reading{r}
	}
	u, last := &m.use, m.recent[len(m.recent)-1]
	u.Memory, u.MemoryLimit, u.PeakMemory = r.memory, r.limit, max(u.PeakMemory, r.memory, r.largestChild)
	u.MemorySeconds += float64(last.memory+r.memory) / 2 * r.at.Sub(last.at).Seconds()
	u.Kills, u.Elapsed = r.kills-m.first.kills, r.at.Sub(m.first.at)
	u.CPU, u.Throttled = r.cpu-m.first.cpu, r.throttled-m.first.throttled

	m.recent = append(m.recent, r)
	for r.at.Sub(m.recent[1].at) >= rateWindow {
		m.recent = m.recent[1:]
	}
	old := m.recent[0]
	span := r.at.Sub(old.at)
	u.MemoryGrowth = int64(float64(r.memory-old.memory) / max(span, rateWindow).Seconds())
	if span >= rateWindow {
		u.PeakCores = max(u.PeakCores, float64(r.cpu-old.cpu)/float64(span))
	}
	return *u
}
