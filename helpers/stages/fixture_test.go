//go:build linux

package stages

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/joblog"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/helpers/agent"
	"github.com/podrunner/gitlab-runner/helpers/shell"
	"github.com/podrunner/gitlab-runner/test/bucket"
	"github.com/podrunner/gitlab-runner/test/gitlab"
)

// The agent takes over its process, so tests start this binary again to be it.
func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "agent" {
		if err := agent.Run(os.Args[2]); err != nil {
			panic(err)
		}
		return
	}
	syscall.Umask(0o022)
	goleak.VerifyTestMain(m)
}

// pod is a job on this machine: Play in the test, and an agent beside it.
type pod struct {
	Setup
	t      testing.TB
	gitlab *gitlab.Server
	job    *gitlab.Job
	cancel func()
	abort  context.CancelCauseFunc
	ctx    context.Context
	// noAgent stands for a build container that never starts.
	noAgent bool
	// buildEnv is what the build container, or its entrypoint, gives the agent.
	buildEnv []string

	mu       sync.Mutex
	log      strings.Builder
	stages   []string
	places   []shell.Place
	triggers map[string]func()
}

func newPod(t *testing.T, script ...string) *pod {
	t.Parallel()
	return newPodIn(t, t.TempDir(), script...)
}

func newPodIn(t testing.TB, builds string, script ...string) *pod {
	return newPodOf(t, gitlab.Start(t, gitlab.Options{}), builds, script...)
}

func newPodOf(t testing.TB, server *gitlab.Server, builds string, script ...string) *pod {
	canceled, started := make(chan struct{}), make(chan struct{})
	close(started)
	p := &pod{t: t, gitlab: server, cancel: func() { close(canceled) }, triggers: map[string]func(){}}
	p.job = p.gitlab.Take(gitlab.JobSpec{})
	p.ctx, p.abort = context.WithCancelCause(t.Context())
	p.Setup = Setup{
		Plan: &plan.Plan{
			JobID: p.job.ID, Token: p.job.Token, Server: plan.Server{URL: p.gitlab.URL},
			Variables:  p.job.Payload().Variables,
			Flags:      map[string]bool{},
			ProjectDir: filepath.Join(builds, "group/app"),
			Steps:      []job.Step{{Name: "script", Script: script}},
		},
		AllStarted: started,
		Cancel:     canceled, ScriptsDir: t.TempDir(), Home: t.TempDir(), Notice: NewNotice(), Deadline: func() time.Time { return time.Now().Add(time.Hour) },
		OnStage: func(name string) { p.stages = append(p.stages, name) },
		OnPlace: func(place shell.Place) { p.places = append(p.places, place) },
	}
	return p
}

// set takes KEY=value. A flag that is set so is resolved so.
func (p *pod) set(variables ...string) *pod {
	for _, variable := range variables {
		key, value, _ := strings.Cut(variable, "=")
		p.Plan.Variables = append(p.Plan.Variables, job.Variable{Key: key, Value: value})
		if strings.HasPrefix(key, "FF_") {
			p.Plan.Flags[key] = value == "true"
		}
	}
	return p
}

// withCheckout gives the job the sources of a project whose README says "first".
func (p *pod) withCheckout() *pod {
	p.Plan.Sources = plan.Sources{Git: p.gitlab.Take(gitlab.JobSpec{Checkout: true}).Payload().Git, AllowFetch: true}
	p.Plan.Sources.Git.RepoURL = p.gitlab.URL + "/group/app.git"
	return p.set("GIT_STRATEGY=fetch")
}

// at calls action once, when a line of the log first starts with text.
func (p *pod) at(text string, action func()) { p.triggers[text] = action }

func (p *pod) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for line := range strings.Lines(decoration.ReplaceAllString(string(text), "")) {
		for start, action := range p.triggers {
			if strings.HasPrefix(line, start) {
				delete(p.triggers, start)
				action()
			}
		}
	}
	return p.log.Write(text)
}

func (p *pod) play() *job.Failure {
	var err error
	p.Agent, err = agent.Listen(p.ScriptsDir)
	require.NoError(p.t, err)
	if !p.noAgent {
		build := exec.Command(os.Args[0], "agent", p.ScriptsDir)
		build.Env = append([]string{"PATH=" + os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0"}, p.buildEnv...)
		require.NoError(p.t, build.Start())
		defer build.Wait() //nolint:errcheck // some tests kill it
	}
	defer p.Agent.Close()
	p.Log = joblog.New(p, p.Plan.Log)
	failure := Play(p.ctx, p.Setup)
	require.NoError(p.t, p.Log.Close())
	if _, isTest := p.t.(*testing.T); isTest || failure != nil {
		p.t.Logf("the job's log:\n%.4000s", p.text())
	}
	return failure
}

var decoration = regexp.MustCompile(`\x1b\[[0-9;]*[mK]|section_(start|end):.*\r`)

func (p *pod) text() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return decoration.ReplaceAllString(p.log.String(), "")
}

// lines are those of the log that start with prefix.
func (p *pod) lines(prefix string) []string {
	return slices.DeleteFunc(strings.Split(p.text(), "\n"), func(line string) bool { return !strings.HasPrefix(line, prefix) })
}

func newBucket(t testing.TB) *bucket.Store { return bucket.Start(t, "127.0.0.1") }

// withCache adds a cache that is kept in a bucket.
func (p *pod) withCache(b *bucket.Store, c job.Cache) *pod {
	if p.Plan.Cache.Objects == nil {
		p.Plan.Cache.Objects = map[string][]plan.CacheObject{}
	}
	p.Plan.Cache.Entries = append(p.Plan.Cache.Entries, c)
	for _, key := range append([]string{c.Key}, c.FallbackKeys...) {
		link := plan.SignedRequest{URL: b.URL + "/" + key}
		p.Plan.Cache.Objects[key] = []plan.CacheObject{{Name: key, Get: link, Put: link}}
	}
	return p
}

// needs gives the job an earlier one's archive.
func (p *pod) needs(archive []byte) *pod {
	earlier := p.gitlab.Take(gitlab.JobSpec{})
	earlier.SetArchive(archive)
	p.Plan.Artifacts.Dependencies = append(p.Plan.Artifacts.Dependencies, earlier.AsDependency(p.job.Payload()))
	return p
}
