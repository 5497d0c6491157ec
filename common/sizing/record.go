// Package sizing turns what a job used in its recent runs into the requests and the limit of its next.
// Memory is in bytes, and CPU in thousandths of a core.
package sizing

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
)

// window is how many successful runs count as recent.
const window = 10

// Key names the runs that share a history.
type Key struct {
	Server    string `json:"server"`
	ProjectID int64  `json:"project_id"`
	Project   string `json:"project"`
	Job       string `json:"job"`
}

var partSuffix = regexp.MustCompile(`^(.+) (\d{1,4}/\d{1,4})$`)

// KeyOf gives the parts of a parallel job one key, since work moves between them.
// Each variant of a matrix has its own name, and so its own key.
func KeyOf(server string, ticket job.Ticket) (key Key, part string) {
	name := ticket.Name
	if match := partSuffix.FindStringSubmatch(name); match != nil {
		name, part = match[1], match[2]
	}
	return Key{server, ticket.ProjectID, fmt.Sprintf("%.255s", ticket.Project), fmt.Sprintf("%.255s", name)}, part
}

// Record is the history of one Key. It is stored as JSON.
type Record struct {
	// Last is the Unix time at which the latest run ended, and the requests are that run's.
	Last          int64 `json:"last"`
	MemoryRequest int64 `json:"memory_request,omitempty"`
	CPURequest    int64 `json:"cpu_request,omitempty"`
	Own           Own   `json:"own,omitzero"`
	// These count all runs, recent or not.
	Runs         int64 `json:"runs"`
	Kills        int64 `json:"kills,omitempty"`
	Milliseconds int64 `json:"milliseconds"`

	Protected   Series `json:"protected,omitzero"`
	Unprotected Series `json:"unprotected,omitzero"`
}

// Series is what is known of the runs on one kind of ref.
type Series struct {
	// Recent has the oldest first.
	Recent []Run `json:"recent,omitempty"`
	// KilledAt is the highest memory limit at which a run was killed.
	KilledAt int64 `json:"killed_at,omitempty"`
}

// Run is what one run needed.
type Run struct {
	Memory int64 `json:"m"`
	CPU    int64 `json:"c,omitempty"`
	Failed bool  `json:"failed,omitempty"`
	// Part is "2/5" for that part of a parallel job.
	Part string `json:"part,omitempty"`
}

// Outcome is a run that has just ended.
type Outcome struct {
	Ended             time.Time
	Took              time.Duration
	Protected, Failed bool
	Part              string
	Use               job.Use
	// Given is what the run had.
	Given Resources
	Own   Own
	// Killed means for memory. KilledAt is the limit, if that of build was the cause.
	Killed   bool
	KilledAt int64
}

// Record is the history of this run alone.
func (o Outcome) Record() Record {
	r := Record{Last: o.Ended.Unix(), MemoryRequest: o.Given.MemoryRequest, CPURequest: o.Given.CPURequest, Own: o.Own, Runs: 1, Milliseconds: o.Took.Milliseconds()}
	series := &r.Unprotected
	if o.Protected {
		series = &r.Protected
	}
	if memory := max(o.Use.PeakMemory, o.KilledAt); memory > 0 {
		// The average alone would slow a job that works in bursts, and the peak alone would leave most of the request idle.
		average := o.Use.CPU.Seconds() / max(o.Use.Elapsed.Seconds(), 1)
		cores := (average + max(average, o.Use.PeakCores)) / 2
		series.Recent = []Run{{Memory: memory, CPU: int64(cores * 1000), Failed: o.Failed, Part: o.Part}}
	}
	if o.Killed {
		r.Kills = 1
	}
	if o.KilledAt > 0 && !o.Own.MemoryLimit {
		series.KilledAt = o.KilledAt
	}
	return r
}

// Plus adds the history that came after r.
func (r Record) Plus(later Record) Record {
	if later.Runs == 0 {
		return r
	}
	later.Last = max(later.Last, r.Last)
	later.Runs, later.Kills, later.Milliseconds = r.Runs+later.Runs, r.Kills+later.Kills, r.Milliseconds+later.Milliseconds
	later.Protected, later.Unprotected = r.Protected.plus(later.Protected), r.Unprotected.plus(later.Unprotected)
	return later
}

func (s Series) plus(later Series) Series {
	s.KilledAt = max(s.KilledAt, later.KilledAt)
	s.Recent = recent(slices.Concat(s.Recent, later.Recent))
	return s
}

// recent keeps the last successful runs, and one more: the largest failed run among them, or the largest
// part of a parallel job that has not run since. So failed runs never displace a successful one.
func recent(runs []Run) (kept []Run) {
	keep, largest, successes := make([]bool, len(runs)), -1, 0
	ranSince := map[string]bool{}
	for i, run := range slices.Backward(runs) {
		inWindow := successes < window
		awaited := run.Part != "" && !ranSince[run.Part] && partCount(run) == partCount(runs[len(runs)-1])
		if inWindow && !run.Failed {
			keep[i] = true
			successes++
		} else if (inWindow || awaited) && (largest < 0 || run.Memory > runs[largest].Memory) {
			largest = i
		}
		ranSince[run.Part] = ranSince[run.Part] || !run.Failed
	}
	for i, run := range runs {
		if keep[i] || i == largest {
			kept = append(kept, run)
		}
	}
	return kept
}

func partCount(run Run) string {
	_, count, _ := strings.Cut(run.Part, "/")
	return count
}
