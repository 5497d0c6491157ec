// Package probe runs made-up jobs down the real job path, to prove that a config works.
package probe

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/planner"
	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/providers/cache"
)

const (
	timeout     = 10 * time.Minute
	sourcesPath = "/sources"
	cacheKey    = "podrunner-doctor"
)

// complaint finds the lines of a log that say what went wrong on the way.
var complaint = regexp.MustCompile(`(WARNING|ERROR): [^\x1b\n]*|[^\n ]*: not found`)

// Prober runs jobs as one runner would.
type Prober struct {
	Runner   *config.Runner
	Executor executors.Executor
	Cache    *cache.Store
}

// Images proves that both containers start, and have the programs that jobs need.
func (p Prober) Images(ctx context.Context) error {
	return p.run(ctx, "true", nil)
}

// CacheRoundTrip leaves one small object in the bucket, always under the same name.
func (p Prober) CacheRoundTrip(ctx context.Context) error {
	nonce := rand.Text()
	entry := func(policy string) []job.Cache {
		return []job.Cache{{Key: cacheKey, Paths: []string{"nonce"}, Policy: policy}}
	}
	if err := p.run(ctx, "echo "+nonce+" >nonce", entry("push")); err != nil {
		return err
	}
	if err := p.run(ctx, `read -r got <nonce && [ "$got" = `+nonce+" ]", entry("pull")); err != nil {
		return fmt.Errorf("%w; check [runners.cache], and that pods can reach the bucket", err)
	}
	return nil
}

func (p Prober) run(ctx context.Context, script string, caches []job.Cache) error {
	if err := p.Executor.Ready(ctx); err != nil {
		return err
	}
	payload := planner.Sample(job.Variables{{Key: "GIT_STRATEGY", Value: "clone", Public: true}}, timeout)
	// No real job or project has these ids, so no namespace or cache is shared with one.
	payload.ID, payload.Info.ProjectID = time.Now().UnixMicro(), 0
	payload.Steps[0].Script, payload.Caches = []string{script}, caches

	request := executors.PrepareRequest{
		Input: planner.Input{Runner: p.Runner, Payload: payload, Taken: time.Now()},
		CompletePlan: func(ctx context.Context, planned *plan.Plan, ticket *job.Ticket) error {
			planned.Sources = plan.Sources{ArchiveURL: plan.RunnerURL + sourcesPath, Before: []string{"git --version"}}
			return p.Cache.Sign(ctx, planned, ticket)
		},
	}
	var log memoryLog
	run := p.Executor.Take(executors.JobOf(request.Input, nil))
	defer run.Release(context.WithoutCancel(ctx))
	failure, err := run.Follow(ctx, executors.JobIO{
		Log:     &log,
		Prepare: request.Prepare,
		Handler: func(ticket job.Ticket) http.Handler {
			routes := http.NewServeMux()
			routes.HandleFunc(sourcesPath, serveNoSources)
			routes.Handle("/", p.Cache.Handler(ticket))
			return routes
		},
	})
	if failure == nil {
		return err
	}
	return fmt.Errorf("the job failed: %s", strings.Join(complaint.FindAllString(log.text.String(), -1), "; "))
}

func serveNoSources(w http.ResponseWriter, _ *http.Request) {
	zip := gzip.NewWriter(w)
	_ = tar.NewWriter(zip).Close()
	_ = zip.Close()
}

type memoryLog struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *memoryLog) Write(data []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(data)
}

func (l *memoryLog) Unsent() (int64, []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return int64(l.text.Len()), nil
}
