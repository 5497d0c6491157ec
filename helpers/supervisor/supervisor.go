//go:build linux

package supervisor

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/joblog"
	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/helpers/stages"
)

// warmTimeout is how long a warm pod waits with no runner connected.
const warmTimeout = 30 * time.Second

// pod is what a supervisor needs of the place where it runs.
type pod struct {
	warm                bool
	play                func(context.Context, stages.Setup) *job.Failure
	stopWaitingForBuild func()
	recordStage         func(string)
	recordResult        func(wire.Result)
}

type supervisor struct {
	pod        pod
	spool      *spool
	terminated <-chan struct{}
	notice     *stages.Notice

	ctx                        context.Context // ends the job, with a *job.Failure as its cause
	abort                      context.CancelCauseFunc
	started, canceled, release latch.Latch
	greeted                    latch.Latch // a runner says hello only once all containers have started

	mu          sync.Mutex
	changed     broadcast
	plan        *plan.Plan
	log         *joblog.Log
	printed     map[string]bool
	deadline    time.Time
	timeout     *time.Timer
	stage       string
	passed      bool
	uploading   *wire.Result
	upload      *bool
	result      *wire.Result
	connections int
	epoch       int
	runner      *yamux.Session

	usage         *job.Usage
	reportedUsage job.Usage
}

func newSupervisor(log *spool, terminated <-chan struct{}, pod pod) *supervisor {
	s := &supervisor{
		pod: pod, spool: log, terminated: terminated, notice: stages.NewNotice(),
		started: latch.New(), canceled: latch.New(), release: latch.New(), greeted: latch.New(),
		log: joblog.New(log, plan.Log{}), printed: map[string]bool{},
	}
	s.ctx, s.abort = context.WithCancelCause(context.Background())
	return s
}

// run is the life of the pod.
func (s *supervisor) run() {
	if !s.awaitPlan() {
		return
	}
	s.setResult(s.play())
	s.awaitRelease()
}

// awaitPlan returns false if the pod should end without a job.
func (s *supervisor) awaitPlan() bool {
	for {
		s.mu.Lock()
		planned, alone, changed := s.plan != nil, s.connections == 0, s.changed.wait()
		s.mu.Unlock()
		if planned {
			return true
		}
		var unclaimed <-chan time.Time
		if s.pod.warm && alone {
			unclaimed = time.After(warmTimeout)
		}
		select {
		case <-changed:
		case <-s.ctx.Done():
			return true
		case <-unclaimed:
			return false
		case <-s.terminated:
			return false
		case <-s.release.Done:
			return false
		}
	}
}

// play goes on through SIGTERM, so that a drain's grace period is the job's to use.
func (s *supervisor) play() *job.Failure {
	select {
	case <-s.started.Done:
	case <-s.canceled.Done:
	case <-s.ctx.Done():
	}
	switch {
	case s.ctx.Err() != nil:
		return job.AsFailure(context.Cause(s.ctx))
	case s.canceled.IsSet():
		return job.Failf(job.Canceled, "canceled")
	}
	playing, stop := context.WithCancel(s.ctx)
	defer stop()
	go func() {
		select {
		case <-s.terminated:
			s.notice.Give(s.plan.Notice)
		case <-playing.Done():
		}
	}()
	return s.pod.play(s.ctx, stages.Setup{
		Notice: s.notice, MayUpload: s.askToUpload,
		Plan: s.plan, Log: s.log, Cancel: s.canceled.Done, Runner: s.transport(), OnStage: s.setStage,
		OnPassed: s.setPassed, OnUsage: s.setUsage, AllStarted: s.greeted.Done, Terminated: s.terminated, Deadline: s.currentDeadline,
	})
}

// askToUpload waits for a runner, however long: only that can know whether another pod has the job by now.
func (s *supervisor) askToUpload(ctx context.Context, soFar *job.Failure) bool {
	s.update(func() { s.uploading = &wire.Result{Failure: soFar, Disrupted: latch.Closed(s.terminated)} })
	defer s.update(func() { s.uploading = nil })
	for {
		s.mu.Lock()
		answer, changed := s.upload, s.changed.wait()
		s.mu.Unlock()
		if answer != nil {
			return *answer
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

func (s *supervisor) currentDeadline() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.deadline
}

func (s *supervisor) setPassed() {
	s.pod.recordResult(wire.Result{})
	s.update(func() { s.passed = true })
}

func (s *supervisor) setStage(stage string) {
	s.pod.recordStage(stage)
	s.update(func() { s.stage = stage })
}

func (s *supervisor) setResult(failure *job.Failure) {
	result := wire.Result{Failure: failure, Disrupted: latch.Closed(s.terminated)}
	s.pod.recordResult(result)
	s.update(func() { s.result = &result })
}

// awaitRelease holds the log and the result for as long as someone may want them.
func (s *supervisor) awaitRelease() {
	for terminated := s.terminated; ; {
		s.mu.Lock()
		deadline, alone, held, changed := s.deadline, s.connections == 0, s.stage == wire.HeldStage, s.changed.wait()
		s.mu.Unlock()
		var unwanted <-chan time.Time
		switch {
		case held && terminated == nil:
			return
		case held:
		case alone && terminated == nil:
			// The kubelet enforces the pod's deadline: do not sit out the grace period.
			unwanted = time.After(time.Until(deadline))
		case alone:
			unwanted = time.After(time.Until(deadline.Add(job.TokenGrace)))
		}
		select {
		case <-changed:
		case <-terminated:
			terminated = nil
		case <-unwanted:
			return
		case <-s.release.Done:
			return
		}
	}
}

func (s *supervisor) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.changed.notify()
}
