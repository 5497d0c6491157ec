package probe

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/providers/cache"
)

// shellExecutor runs each job's script with sh, in a new folder. The end-to-end
// tests of `doctor` run the same jobs in pods.
type shellExecutor struct {
	executors.Executor
	t *testing.T
	// cached is the content of the cache's one file. With readOnly, no job changes it.
	cached   []byte
	readOnly bool

	notReady, lost error
	log            string
	failure        *job.Failure

	prepared, released int
}

func (e *shellExecutor) Ready(context.Context) error { return e.notReady }

func (e *shellExecutor) Take(executors.Job) executors.Run {
	e.prepared++
	return shellRun{executor: e}
}

type shellRun struct {
	executors.Run
	executor *shellExecutor
	plan     *plan.Plan
}

func (r shellRun) Release(context.Context) { r.executor.released++ }

func (r shellRun) Follow(ctx context.Context, jobIO executors.JobIO) (*job.Failure, error) {
	e, t := r.executor, r.executor.t
	if e.lost != nil || e.failure != nil {
		fmt.Fprint(jobIO.Log, e.log)
		return e.failure, e.lost
	}
	prepared := jobIO.Prepare(ctx, executors.Job{})
	require.NoError(t, prepared.Err)
	r.plan = prepared.Plan
	r.getEmptySources(jobIO.Handler(prepared.Spec.Ticket))
	cmd := exec.CommandContext(ctx, "sh", "-ec", strings.Join(r.plan.Steps[0].Script, "\n"))
	cmd.Dir = t.TempDir()
	for _, entry := range r.plan.Cache.Entries {
		if entry.Policy == "pull" {
			require.NoError(t, os.WriteFile(filepath.Join(cmd.Dir, entry.Paths[0]), e.cached, 0o600))
		}
	}
	if err := cmd.Run(); err != nil {
		fmt.Fprintln(jobIO.Log, "ERROR:", err)
		return job.Failf(job.ScriptFailure, "%v", err), nil
	}
	for _, entry := range r.plan.Cache.Entries {
		if entry.Policy == "push" && !e.readOnly {
			var err error
			e.cached, err = os.ReadFile(filepath.Join(cmd.Dir, entry.Paths[0]))
			require.NoError(t, err)
		}
	}
	return nil, nil
}

func (r shellRun) getEmptySources(handler http.Handler) {
	answer := httptest.NewRecorder()
	handler.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, r.plan.Sources.ArchiveURL, nil))
	archive, err := gzip.NewReader(answer.Body)
	require.NoError(r.executor.t, err)
	_, err = tar.NewReader(archive).Next()
	require.Equal(r.executor.t, io.EOF, err)
}

func newProber(t *testing.T, executor *shellExecutor) Prober {
	executor.t = t
	return Prober{Runner: &config.Runner{Kubernetes: config.Kubernetes{Image: "alpine"}}, Executor: executor, Cache: cache.NewFolder(t.TempDir())}
}

func TestImages(t *testing.T) {
	for name, c := range map[string]struct {
		executor shellExecutor
		jobs     int
		err      string
	}{
		"all is well":      {jobs: 1},
		"no job can start": {executor: shellExecutor{notReady: errors.New("no rights")}, err: "no rights"},
		"the job is lost":  {executor: shellExecutor{lost: errors.New("stopped")}, jobs: 1, err: "stopped"},
		"a program is missing": {
			executor: shellExecutor{
				failure: job.Failf(job.ScriptFailure, "exit code 127"),
				log:     "$ git --version\nsh: git: not found\n\x1b[0;33mWARNING: slow\x1b[0;m\nCleaning up\n\x1b[31;1mERROR: Job failed\x1b[0;m\n",
			},
			jobs: 1, err: "the job failed: git: not found; WARNING: slow; ERROR: Job failed",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if err := newProber(t, &c.executor).Images(t.Context()); c.err == "" {
				require.NoError(t, err)
			} else {
				require.EqualError(t, err, c.err)
			}
			assert.Equal(t, c.jobs, c.executor.prepared)
			assert.Equal(t, c.jobs, c.executor.released)
		})
	}
}

func TestTheCacheMustGiveBackWhatThisProbeSaved(t *testing.T) {
	executor := &shellExecutor{}
	prober := newProber(t, executor)
	require.NoError(t, prober.CacheRoundTrip(t.Context()))

	executor.readOnly = true
	assert.ErrorContains(t, prober.CacheRoundTrip(t.Context()), "check [runners.cache]", "an earlier probe's object proves nothing")
	assert.Equal(t, 4, executor.released)
}
