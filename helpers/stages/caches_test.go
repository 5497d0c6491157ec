//go:build linux

package stages

import (
	"context"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/test/stagetest"
)

type silentStore struct{}

func (silentStore) RoundTrip(r *http.Request) (*http.Response, error) {
	<-r.Context().Done()
	return nil, context.Cause(r.Context())
}

func TestACacheGivesWayToTheJob(t *testing.T) {
	save := func(p *player) error { return p.saveCaches(context.Background(), true) }
	restore := func(p *player) error {
		p.startFetching(context.Background(), false)
		defer p.inputs.Close()
		return p.restoreCaches(context.Background())
	}
	for name, c := range map[string]struct {
		stage             func(*player) error
		artifacts, passed bool
		stopAfter, takes  time.Duration
		warning           string
	}{
		"restoring":        {stage: restore, takes: 20 * time.Second, warning: "the rest of its time"},
		"before artifacts": {stage: save, artifacts: true, takes: 20 * time.Second, warning: "the rest of its time"},
		"last":             {stage: save, passed: true, takes: 35 * time.Second, warning: "the rest of its time"},
		"evicted":          {stage: save, artifacts: true, stopAfter: time.Second, takes: time.Second, warning: "told to stop"},
	} {
		synctest.Test(t, func(t *testing.T) {
			j, start, passed, stopped := stagetest.New(t).Write("a", ""), time.Now(), false, make(chan struct{})
			link := plan.SignedRequest{URL: plan.RunnerURL}
			j.Plan.Cache = plan.Cache{Entries: []job.Cache{{Key: "k", Paths: []string{"a"}}}, Objects: map[string][]plan.CacheObject{"k": {{Get: link, Put: link}}}}
			if c.artifacts {
				j.Plan.Artifacts.Uploads = []job.Artifact{{Paths: []string{"a"}}}
			}
			if c.stopAfter > 0 {
				time.AfterFunc(c.stopAfter, func() { close(stopped) })
			}
			p := &player{notices: j.Log, output: j.Log, projectDir: projectDir{dir: j.Plan.ProjectDir}, Setup: Setup{
				Plan: j.Plan, Home: j.Home, Runner: silentStore{}, Terminated: stopped, OnPassed: func() { passed = true },
				Deadline: func() time.Time { return start.Add(40 * time.Second) },
			}}
			assert.NoError(t, c.stage(p), name)
			assert.Equal(t, c.takes, time.Since(start), name)
			assert.Equal(t, c.passed, passed, name)
			assert.Contains(t, j.Output(), c.warning, name)
		})
	}
}
