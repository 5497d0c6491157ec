package sizing

import (
	"cmp"
	"slices"
	"time"
)

// Row is one job of `gitlab-runner usage`. The requests are those of its latest run, and the peak is of its recent ones.
type Row struct {
	Project   string    `json:"project"`
	ProjectID int64     `json:"project_id"`
	Job       string    `json:"job"`
	Runs      int64     `json:"runs"`
	Seconds   float64   `json:"seconds"`
	LastRun   time.Time `json:"last_run"`

	MemoryRequest int64 `json:"memory_request_bytes"`
	MemoryPeak    int64 `json:"memory_peak_bytes"`
	MemoryKills   int64 `json:"memory_kills"`
	// The suggestions are 0 for a job that has never succeeded.
	MemorySuggested int64 `json:"memory_suggested_bytes"`
	CPURequest      int64 `json:"cpu_request_millicores"`
	CPUUse          int64 `json:"cpu_use_millicores"`
	CPUSuggested    int64 `json:"cpu_suggested_millicores"`
	// These mean that the job sets that request itself, so sizing leaves it alone.
	OwnMemoryRequest bool `json:"own_memory_request"`
	OwnCPURequest    bool `json:"own_cpu_request"`
	// MemoryWaste is what the request has above the peak, over the time of all runs.
	MemoryWaste float64 `json:"memory_waste_byte_seconds"`
}

// RowOf covers the runs on all refs.
func RowOf(key Key, r Record, bounds Bounds) Row {
	advice, seconds := r.Advise(false, bounds), float64(r.Milliseconds)/1000
	return Row{
		Project: key.Project, ProjectID: key.ProjectID, Job: key.Job, Runs: r.Runs, Seconds: seconds, LastRun: time.Unix(r.Last, 0).UTC(),
		MemoryRequest: r.MemoryRequest, MemoryPeak: advice.PeakMemory, MemoryKills: r.Kills, MemorySuggested: advice.MemoryRequest,
		CPURequest: r.CPURequest, CPUUse: advice.CPU, CPUSuggested: advice.CPURequest,
		OwnMemoryRequest: r.Own.MemoryRequest, OwnCPURequest: r.Own.CPURequest,
		MemoryWaste: float64(max(r.MemoryRequest-advice.PeakMemory, 0)) * seconds,
	}
}

// Sort puts the largest waste first.
func Sort(rows []Row) {
	slices.SortFunc(rows, func(a, b Row) int {
		return cmp.Or(cmp.Compare(b.MemoryWaste, a.MemoryWaste), cmp.Compare(b.Seconds, a.Seconds), cmp.Compare(a.Project, b.Project), cmp.Compare(a.Job, b.Job))
	})
}

// Saving is in seconds of one resource.
type Saving struct {
	// Freed is from the jobs that request too much, and Added for those that request too little.
	Requested, Freed, Added float64
}

// Savings is what sizing would change over the time of the rows.
func Savings(rows []Row) (memory, cpu Saving) {
	for _, row := range rows {
		memory.add(row.MemoryRequest, row.MemorySuggested, row.OwnMemoryRequest, row.Seconds)
		cpu.add(row.CPURequest, row.CPUSuggested, row.OwnCPURequest, row.Seconds)
	}
	return memory, cpu
}

func (s *Saving) add(request, suggested int64, own bool, seconds float64) {
	if own {
		suggested = request
	}
	change := float64(cmp.Or(suggested, request)-request) * seconds
	s.Requested, s.Freed, s.Added = s.Requested+float64(request)*seconds, s.Freed+max(-change, 0), s.Added+max(change, 0)
}
