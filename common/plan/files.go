package plan

import (
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
)

// Artifacts lists what the job receives from earlier jobs, and what it leaves.
type Artifacts struct {
	Dependencies          []job.Dependency `json:"dependencies,omitempty"`
	Uploads               []job.Artifact   `json:"uploads,omitempty"`
	UploadTimeout         time.Duration    `json:"upload_timeout,omitempty"`
	ResponseHeaderTimeout time.Duration    `json:"response_header_timeout,omitempty"`
}

// Cache lists the job's caches.
type Cache struct {
	// Dir is <cache_dir>/<project path>.
	Dir string `json:"dir,omitempty"`
	// Entries have their keys and policy expanded, and CACHE_FALLBACK_KEY as the last fallback.
	Entries []job.Cache `json:"entries,omitempty"`
}
