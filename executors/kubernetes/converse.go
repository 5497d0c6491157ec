package kubernetes

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors"
)

const logBuffer = 8 << 10

// conversation is what passes between the runner and the helper over one connection.
type conversation struct {
	*run
	p       *placement
	control *wire.Control[wire.Command, wire.Report]
	tasks   sync.WaitGroup

	reports  chan wire.Report
	verdict  chan *job.Failure
	broken   chan error
	progress chan struct{}
	copied   atomic.Int64 // the offset up to which the log has been passed on

	last                 wire.Report
	planSent, explaining bool
}

// converse returns the job's result once its whole log has been passed on. It
// leaves the connection open only then, for the release.
func (r *run) converse(ctx context.Context, p *placement, c *connection) (failure *job.Failure, err error) {
	controlStream, err := c.session.Open()
	if err != nil {
		return nil, err
	}
	logStream, err := c.session.Open()
	if err != nil {
		return nil, err
	}
	c.control = wire.NewControl[wire.Command, wire.Report](controlStream)
	t := &conversation{
		run: r, p: p, control: c.control,
		reports: make(chan wire.Report), verdict: make(chan *job.Failure, 1), broken: make(chan error, 2), progress: make(chan struct{}, 1),
	}
	ctx, stop := context.WithCancel(ctx)
	keepOpen := context.AfterFunc(ctx, c.close)
	defer func() {
		if err == nil {
			keepOpen()
			_ = logStream.SetReadDeadline(time.Now())
			_ = controlStream.SetReadDeadline(time.Now())
		}
		stop()
		t.tasks.Wait()
		p.attached.Store(false)
	}()

	if err := t.hello(); err != nil {
		return nil, err
	}
	server := &http.Server{Handler: cmp.Or(r.link.Handler, http.NotFoundHandler()), ReadHeaderTimeout: answerTimeout}
	go func() { _ = server.Serve(c.session) }()
	t.tasks.Go(func() { t.broken <- t.receive(ctx) })
	t.tasks.Go(func() { t.broken <- t.copyLog(logStream) })
	return t.talk(ctx)
}

func (t *conversation) hello() error {
	offset, unsent := t.voice.yield()
	t.copied.Store(offset + int64(len(unsent)))
	order := wire.Command{
		Hello: &wire.Hello{Epoch: t.epoch, Offset: offset, Unsent: unsent, Remaining: time.Until(t.record.Ticket.Deadline())},
		Start: true, Cancel: latch.Closed(t.link.Cancel),
	}
	if t.aborted.IsSet() {
		order.Abort = t.abortReason
	}
	t.p.mayHaveRun.Store(true)
	return t.control.Send(order)
}

func (t *conversation) talk(ctx context.Context) (*job.Failure, error) {
	cancel, aborted, buildEnded := t.link.Cancel, t.aborted.Done, t.p.buildEnded.Done
	deadline := time.After(time.Until(t.record.Ticket.Deadline()))
	for {
		if result := t.last.Result; result != nil && result.Sealed && t.copied.Load() >= t.last.LogEnd {
			return result.Failure, nil
		}
		// Lines need the plan's masks, so they wait until the helper has it.
		var lines <-chan struct{}
		var output <-chan wire.Line
		if t.p.attached.Load() {
			lines, output = t.voice.waiting, t.p.output
		}
		var unhealthy <-chan *job.Failure
		if t.last.Stage == plan.ServicesStage {
			unhealthy = t.p.unhealthy
		}
		var err error
		select {
		case report := <-t.reports:
			err = t.heed(ctx, report)
		case <-t.progress:
		case <-lines:
			err = t.dictate()
		case line := <-output:
			err = t.control.Send(wire.Command{Say: &line})
		case <-cancel:
			cancel, err = nil, t.control.Send(wire.Command{Cancel: true})
		case <-aborted:
			aborted, err = nil, t.control.Send(wire.Command{Abort: t.abortReason})
		case failure := <-unhealthy:
			err = t.control.Send(wire.Command{Abort: failure})
		case <-deadline:
			err = t.control.Send(wire.Command{Abort: job.TimedOut(t.record.Ticket.Timeout)})
		case <-buildEnded:
			buildEnded, err = nil, t.control.Send(wire.Command{BuildEnded: true})
		case failure := <-t.verdict:
			err = cmp.Or(t.dictate(), t.control.Send(wire.Command{Seal: &wire.Result{Failure: failure}}))
		case err = <-t.broken:
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err != nil {
			return nil, err
		}
	}
}

func (t *conversation) heed(ctx context.Context, report wire.Report) error {
	if report.Refused {
		return executors.ErrTakenOver
	}
	t.p.attached.Store(true)
	if !t.p.everAttached.Swap(true) {
		t.reached("attached")
	}
	if report.Stage != t.last.Stage && t.link.OnStage != nil {
		t.link.OnStage(report.Stage)
	}
	t.last = report

	if result := report.Result; result != nil {
		t.p.result.Store(result)
		if !result.Sealed && !t.explaining {
			t.explaining = true
			t.tasks.Go(func() { t.verdict <- t.explain(ctx, t.p, result) })
		}
	}
	switch {
	case !report.NeedsPlan:
		t.safe.Store(true)
	case t.plan == nil:
		return errPlanLost()
	case !t.planSent:
		t.planSent = true
		return t.control.Send(wire.Command{Plan: t.plan})
	}
	return nil
}

// dictate has the helper write the runner's lines.
func (t *conversation) dictate() error {
	for _, line := range t.voice.take() {
		if err := t.control.Send(wire.Command{Say: &line}); err != nil {
			return err
		}
	}
	return nil
}

func (t *conversation) receive(ctx context.Context) error {
	for {
		report, err := t.control.Receive()
		if err != nil {
			return err
		}
		select {
		case t.reports <- report:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (t *conversation) copyLog(from io.Reader) error {
	buffer := make([]byte, logBuffer)
	for {
		n, err := from.Read(buffer)
		if n > 0 {
			if err := t.voice.relay(buffer[:n]); err != nil {
				return err
			}
			t.copied.Add(int64(n))
			select {
			case t.progress <- struct{}{}:
			default:
			}
		}
		if err != nil {
			return err
		}
	}
}
