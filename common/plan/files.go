package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"path"
	"strings"
	"time"
	"unicode"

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
	// Objects says where a bucket may hold each key. The first object of a key is
	// the one to write. With no bucket it is empty, and the caches live in Dir.
	Objects map[string][]CacheObject `json:"objects,omitempty"`
	// MaxUploadSize is in bytes; 0 means none.
	MaxUploadSize int64 `json:"max_upload_size,omitempty"`
}

// CacheObject is an object in the bucket. Its links were signed when the job
// was planned, and serve when no runner is there to sign fresh ones.
type CacheObject struct {
	Name string        `json:"name"`
	Get  SignedRequest `json:"get,omitzero"`
	Put  SignedRequest `json:"put,omitzero"`
}

// SignedRequest is a signed request. All of it is a secret.
type SignedRequest struct {
	URL    string      `json:"url"`
	Header http.Header `json:"header,omitempty"`
	// Parts is set if the bucket limits the size of a single upload.
	Parts PartsProtocol `json:"parts,omitempty"`
}

// PartsProtocol names a way to upload an object piece by piece.
type PartsProtocol string

// S3 needs a new link for each step; Azure takes all steps on the link for the whole.
const (
	S3Parts     PartsProtocol = "s3"
	AzureBlocks PartsProtocol = "azure"
)

// CacheLinkPath is where RunnerURL answers the POST of a LinkRequest with a SignedRequest.
const CacheLinkPath = "/cache/link"

// LinkRequest asks the runner to sign one request to the bucket.
type LinkRequest struct {
	Method string `json:"method"`
	Object string `json:"object"`
	// Key is the readable key, which a new object keeps as metadata.
	Key string `json:"key,omitempty"`
	// UploadID and Part are those of an upload in S3Parts. A POST with no id begins one.
	UploadID string `json:"upload_id,omitempty"`
	Part     int    `json:"part,omitempty"`
}

// Pulls reports whether a cache is restored.
func Pulls(c job.Cache) bool { return c.Policy != "push" && (c.Untracked || len(c.Paths) > 0) }

// Pushes reports whether a cache is saved, given the right outcome.
func Pushes(c job.Cache) bool { return c.Policy != "pull" && (c.Untracked || len(c.Paths) > 0) }

var keyEscapes = strings.NewReplacer("%2f", "/", "%2F", "/", "%2e", ".", "%2E", ".", `\`, "/")

// CleanCacheKey turns a key into a path that stays inside its project's
// folder. It is empty if nothing of the key is left.
func CleanCacheKey(key string) string {
	key = keyEscapes.Replace(key)
	// Trimming can expose a new dot segment, and cleaning can expose a new trailing space.
	for {
		clean := strings.TrimRightFunc(path.Clean("/" + key)[1:], unicode.IsSpace)
		if clean == key {
			return key
		}
		key = clean
	}
}

// HashCacheKey gives a key's name under FF_HASH_CACHE_KEYS.
func HashCacheKey(key string) string {
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:])
}
