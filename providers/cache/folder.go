package cache

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/podrunner/gitlab-runner/common/atomicfile"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
)

const folderPath = "/cache/object"

// NewFolder makes a Store that keeps its objects in a local folder. Its Handler serves their content too.
func NewFolder(dir string) *Store { return &Store{signer: folder(dir)} }

type folder string

func (folder) sign(_ context.Context, request plan.LinkRequest, _ time.Duration) (plan.SignedRequest, error) {
	return plan.SignedRequest{URL: plan.RunnerURL + folderPath + "?name=" + url.QueryEscape(request.Object)}, nil
}

func (f folder) serve(w http.ResponseWriter, r *http.Request, ticket job.Ticket) {
	name := r.URL.Query().Get("name")
	// Unlike files, objects can be named both "a" and "a/b", and can differ in case alone.
	path := filepath.Join(string(f), plan.HashCacheKey(name))
	switch {
	case !allowed(ticket, plan.LinkRequest{Method: r.Method, Object: name}):
		refuse(w, http.StatusForbidden, "this is not among the job's caches")
	case r.Method == http.MethodGet:
		http.ServeFile(w, r, path)
	default:
		if err := f.keep(path, r.Body); err != nil {
			refuse(w, http.StatusInsufficientStorage, err.Error())
		}
	}
}

func (f folder) keep(path string, content io.Reader) error {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return err
	}
	return atomicfile.Copy(path, 0o600, content)
}
