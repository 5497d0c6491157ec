package job

import "time"

// Usage is what a job has used so far. A zero means that it was not measured.
type Usage struct {
	// Waited is the time from GitLab's hand-out until the pod began the job.
	Waited time.Duration `json:"waited,omitempty"`
	// Build counts from the first script on, and Helper from the first stage.
	Build  Use `json:"build,omitzero"`
	Helper Use `json:"helper,omitzero"`
	// Disk is the size of the project's folder after the scripts, in bytes.
	Disk int64 `json:"disk,omitempty"`
	// Workspace is set once a job with a workspace has its sources and caches.
	Workspace WorkspaceUse `json:"workspace,omitzero"`
}

// WorkspaceUse is what a job found in its workspace.
type WorkspaceUse struct {
	// Found is WorkspaceWarm or WorkspaceCold.
	Found string `json:"found,omitempty"`
	// Saved is the size of the git objects and cache archives that were not downloaded, in bytes.
	Saved int64 `json:"saved,omitempty"`
}

// The values of WorkspaceUse.Found.
const (
	WorkspaceWarm = "warm"
	WorkspaceCold = "cold"
)

// Use is what one container has used. Memory is in bytes, and leaves out what the kernel can reclaim.
type Use struct {
	Memory      int64 `json:"memory,omitempty"`
	PeakMemory  int64 `json:"peak_memory,omitempty"`
	MemoryLimit int64 `json:"memory_limit,omitempty"`
	// MemoryGrowth is in bytes a second, over the last second.
	MemoryGrowth  int64   `json:"memory_growth,omitempty"`
	MemorySeconds float64 `json:"memory_seconds,omitempty"`
	// Kills counts the processes that the kernel has killed for memory.
	Kills int64 `json:"kills,omitempty"`

	CPU time.Duration `json:"cpu,omitempty"`
	// PeakCores is the highest rate over at least a second.
	PeakCores float64       `json:"peak_cores,omitempty"`
	Throttled time.Duration `json:"throttled,omitempty"`

	// Elapsed is the time that the figures cover.
	Elapsed time.Duration `json:"elapsed,omitempty"`
}
