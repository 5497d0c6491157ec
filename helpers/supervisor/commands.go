//go:build linux

package supervisor

import (
	"cmp"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/joblog"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/wire"
)

func (s *supervisor) execute(command wire.Command) {
	if len(command.Plan) > 0 {
		s.update(func() { s.setPlan(command.Plan) })
	}
	if command.Say != nil {
		s.printLine(*command.Say)
	}
	if command.Abort != nil {
		s.abort(command.Abort)
	}
	if command.Cancel {
		s.canceled.Set()
	}
	if command.BuildEnded {
		s.pod.stopWaitingForBuild()
	}
	if command.Start {
		s.started.Set()
	}
	if command.Notice > 0 {
		s.notice.Give(command.Notice)
	}
	if command.Upload != nil {
		s.update(func() { s.upload = command.Upload })
	}
	if command.Seal != nil {
		s.update(func() { s.seal(*command.Seal) })
	}
	if command.Hold > 0 {
		s.hold(command.Hold)
	}
	if command.Release {
		s.release.Set()
		s.abort(job.Failf(job.Canceled, "the runner has ended the job"))
	}
}

func (s *supervisor) printLine(line wire.Line) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.printed[line.Once] {
		s.printed[line.Once] = line.Once != ""
		line.Print(s.log.Stream(joblog.Runner))
	}
}

func (s *supervisor) setPlan(encoded []byte) {
	if s.plan != nil {
		return
	}
	p, err := plan.Decode(encoded)
	if err != nil {
		s.abort(err)
		return
	}
	s.plan, s.log = p, joblog.New(s.spool, p.Log)
	if s.deadline.IsZero() {
		s.deadline = time.Now().Add(cmp.Or(p.TimeLeft, p.Timeout))
	}
	s.timeout = time.AfterFunc(time.Until(s.deadline), func() { s.abort(job.TimedOut(p.Timeout)) })
}

// moveDeadline corrects for the time that the pod took to start.
func (s *supervisor) moveDeadline(remaining time.Duration) {
	s.deadline = time.Now().Add(remaining)
	if s.timeout != nil {
		s.timeout.Reset(remaining)
	}
}

func (s *supervisor) seal(result wire.Result) {
	if s.result == nil || s.result.Sealed {
		return
	}
	s.result = &wire.Result{Failure: result.Failure, Rerun: result.Rerun, Sealed: true}
	s.pod.recordResult(*s.result)
	if s.log.Close(); !result.Rerun {
		s.log.Verdict(result.Failure)
	}
	s.spool.seal()
}

// hold ends the pod at the hold's end, whether or not a runner is left to delete it.
func (s *supervisor) hold(d time.Duration) {
	s.setStage(wire.HeldStage)
	time.AfterFunc(d, s.release.Set)
}
