package kubernetes

import (
	"bytes"
	"context"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/planner"
	"github.com/podrunner/gitlab-runner/common/sizing"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/jobstore"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/lifecycle"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/placer"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus/podtest"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/stream"
	"github.com/podrunner/gitlab-runner/test/virtualclock"
)

// site is a cluster whose pods start at once, and whose helpers print one line. It notes what is asked of it.
type site struct {
	podAccess
	executor *executor
	// on, if set, hears of each step before it is taken, and may fail it.
	on func(step string) error

	// defaultLimit is the memory limit of its LimitRange, or 0.
	defaultLimit int64

	mu    sync.Mutex
	steps []string
	saved jobstore.Job
	log   bytes.Buffer
}

func newSite() *site {
	logger, _ := logtest.NewNullLogger()
	runner := &config.Runner{Kubernetes: config.Kubernetes{Image: "alpine", NamespaceOverwriteAllowed: ".*"}}
	s := &site{executor: &executor{
		starting: newStartingPods(),
		runner:   runner, settings: &runner.Kubernetes, home: "default", log: logrus.NewEntry(logger), observer: executors.Unobserved{},
		dialer: &stream.Dialer{}, health: newHealth(), connected: make(chan struct{}), lapses: map[chan struct{}]bool{},
	}}
	s.executor.clientsFor = func(string) (podPlacer, podAccess, error) { return s, s, nil }
	s.executor.health.settle()
	close(s.executor.connected)
	return s
}

func (s *site) step(name string) error {
	s.mu.Lock()
	if len(s.steps) == 0 || s.steps[len(s.steps)-1] != name {
		s.steps = append(s.steps, name)
	}
	s.mu.Unlock()
	if s.on != nil {
		return s.on(name)
	}
	return nil
}

func (s *site) runJob(ctx context.Context, variables ...job.Variable) *job.Failure {
	input := planner.Input{Runner: s.executor.runner, Payload: planner.Sample(variables, time.Hour), Taken: time.Now()}
	r := s.executor.Take(executors.JobOf(input, nil)).(*run)
	r.store = siteStore{s}
	defer r.Release(context.Background())
	failure, _ := r.Follow(ctx, executors.JobIO{
		Log: s, Header: []string{"the header"}, OnStage: func(string) { _ = s.step("stage") },
		Prepare: func(ctx context.Context, _ executors.Job) executors.Prepared {
			_ = s.step("plan")
			return executors.Prepare(ctx, executors.PrepareRequest{Input: input})
		},
	})
	return failure
}

func (s *site) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.log.Len() == 0 {
		s.steps = append(s.steps, "log")
	}
	return s.log.Write(data)
}

func (s *site) Unsent() (int64, []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return int64(s.log.Len()), nil
}

type siteStore struct{ site *site }

func (s siteStore) Save(_ context.Context, j jobstore.Job) (jobstore.Saved, error) {
	s.site.saved = j
	return jobstore.Saved{Complete: true}, s.site.step("save")
}

func (s siteStore) Delete(context.Context, types.NamespacedName) error { return s.site.step("forget") }

func runningPod() *corev1.Pod {
	return podtest.After(podtest.New(), podtest.Accepted(time.Now()), podtest.Running)
}

func (s *site) Create(context.Context, jobstore.Job, bool) (placer.Placed, error) {
	return placer.Placed{Pod: runningPod()}, s.step("create")
}

func (s *site) Find(context.Context, jobstore.Job) (placer.Placed, error) {
	return placer.Placed{}, placer.ErrNoPod
}

func (s *site) DryRun(_ context.Context, j jobstore.Job) (*corev1.Pod, error) {
	return j.Objects.Sized(sizing.Resources{MemoryLimit: s.defaultLimit}).Pod, s.step("dry-run")
}

func (s *site) MarkClaimed(context.Context, jobstore.Job) {}

func (s *site) BindSecret(context.Context, jobstore.Job) error { return nil }

func (s *site) Delete(context.Context, types.NamespacedName, bool, int64) error {
	return s.step("delete")
}

func (s *site) DeleteNamespace(context.Context, string) error { return nil }

func (s *site) GetPod(context.Context, string, string) (cluster.PodUpdate, error) {
	return cluster.PodUpdate{Pod: runningPod()}, nil
}

func (s *site) Dial(ctx context.Context, _ types.NamespacedName, image string, _ wire.Dirs) (*stream.Connection, error) {
	time.Sleep(time.Millisecond) // so that the steps have one order
	_ = s.step("dial")
	ours, theirs := net.Pipe()
	go playHelper(theirs)
	return s.executor.dialer.Dial(ctx, image, func(context.Context) (io.ReadWriteCloser, error) { return ours, nil })
}

func playHelper(conn net.Conn) {
	defer conn.Close()
	session, err := wire.Server(conn)
	if err != nil {
		return
	}
	defer session.Close()
	commands, err1 := session.Accept()
	log, err2 := session.Accept()
	if err1 != nil || err2 != nil {
		return
	}
	const output = "the output\n"
	var end int64
	control := wire.NewControl[wire.Report, wire.Command](commands)
	for command, err := control.Receive(); err == nil && !command.Release; command, err = control.Receive() {
		switch {
		case command.Hello != nil:
			end = command.Hello.Offset + int64(len(output))
			_ = control.Send(wire.Report{Stage: "step_script", Result: &wire.Result{}})
		case command.Seal != nil:
			_ = control.Send(wire.Report{Stage: "step_script", Result: &wire.Result{Sealed: true}, LogEnd: end})
			time.Sleep(time.Second) // the result is no reason to stop copying
			_, _ = io.WriteString(log, output)
		}
	}
}

func TestTheRecordComesFirstAndGoesLast(t *testing.T) {
	virtualclock.Test(t, func(t *testing.T) {
		s := newSite()
		require.Nil(t, s.runJob(t.Context()))
		assert.Equal(t, "save log plan save create save dial stage delete forget", strings.Join(s.steps, " "))
		assert.Regexp(t, `(?s)^[^\n]*the header\n.*Running in pod default/runner-.*the output\n$`, s.log.String())
	})
}

func TestAJobHearsWhyItHasNoWorkspace(t *testing.T) {
	for words, c := range map[string]struct {
		served   bool
		strategy string
	}{"only `gitlab-runner run` keeps them": {false, "fetch"}, "the job's GIT_STRATEGY is clone": {true, "clone"}} {
		virtualclock.Test(t, func(t *testing.T) {
			s := newSite()
			s.executor.served, s.executor.settings.Workspaces.Size = c.served, "1Gi"
			require.Nil(t, s.runJob(t.Context(), job.Variable{Key: "GIT_STRATEGY", Value: c.strategy}))
			assert.Contains(t, s.log.String(), "No workspace: "+words)
		})
	}
}

func TestAPanicEndsOnlyItsJob(t *testing.T) {
	for _, where := range []string{"plan", "create", "dial", "stage"} {
		virtualclock.Test(t, func(t *testing.T) {
			s := newSite()
			s.on = func(step string) error {
				if step == where {
					panic("as the test asked")
				}
				return nil
			}
			failure := s.runJob(t.Context())
			require.NotNil(t, failure, where)
			assert.Equal(t, job.SystemFailure, failure.Reason, where)
			assert.Contains(t, s.log.String(), "Job failed: a bug in the runner", where)
			assert.Equal(t, "forget", s.steps[len(s.steps)-1], where)
			assert.Zero(t, s.executor.starting.total(), where)
		})
	}
}

func TestASuccessorClosesTheLogOnceAndMasked(t *testing.T) {
	for _, sent := range []bool{true, false} {
		s := newSite()
		s.on = func(step string) error {
			if step == "create" {
				return job.Failf(job.ConfigurationError, "no image hunter2hunter2")
			}
			return nil
		}
		require.NotNil(t, s.runJob(t.Context(), job.Variable{Key: "S", Value: "hunter2hunter2", Masked: true}))
		stored := s.saved
		if stored.Plan, stored.Epoch = nil, 1; !sent {
			s.log.Truncate(int(stored.LogSize))
		}

		r := s.executor.newRun(stored)
		require.NoError(t, r.connect())
		r.state = lifecycle.Resume(stored, false, time.Now())
		failure, err := r.Follow(t.Context(), executors.JobIO{Log: s})
		require.NoError(t, err)
		r.Release(t.Context())
		assert.Equal(t, job.ConfigurationError, failure.Reason)
		assert.Equal(t, 1, strings.Count(s.log.String(), "Job failed: no image [MASKED]"), s.log.String())
	}
}

func TestOnlyAFullQuotaAtHomeStopsOtherJobs(t *testing.T) {
	for name, c := range map[string]struct {
		namespace, requested string
		ready                bool
	}{
		"at home":                 {"", "1", false},
		"in another namespace":    {"team", "1", true},
		"for a job that is large": {"", "3", true},
	} {
		virtualclock.Test(t, func(t *testing.T) {
			s := newSite()
			s.on = func(step string) error {
				if step != "create" {
					return nil
				}
				return apierrors.NewForbidden(corev1.Resource("pods"), "p",
					job.Failf("", "exceeded quota: q, requested: cpu=%s, used: cpu=2, limited: cpu=2", c.requested))
			}
			ctx, stop := context.WithCancel(t.Context())
			go func() { _ = s.runJob(ctx, job.Variable{Key: "KUBERNETES_NAMESPACE_OVERWRITE", Value: c.namespace}) }()
			time.Sleep(time.Minute)
			assert.Equal(t, c.ready, s.executor.Ready(ctx) == nil, name)
			stop()
			synctest.Wait()
			assert.Contains(t, s.log.String(), "exceeded quota", name)
			assert.NoError(t, s.executor.Ready(t.Context()), name)
		})
	}
}
