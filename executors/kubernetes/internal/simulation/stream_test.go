package simulation

import (
	"errors"
	"time"

	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/lifecycle"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
)

var brokenStream = podstatus.OfStream(errors.New("the stream broke"))

// connection carries messages in order, both ways, until it is cut or closed.
type connection struct {
	run *run
	pod *simPod
	// broken means that nothing more gets through, and closed that the runner no longer listens.
	broken, closed bool
	toPod, toRun   time.Time
}

// awaitHelper misses the start of a pod that is slow.
func (r *run) awaitHelper() {
	p := r.current()
	r.w.start(r.p, func() {
		for range 5 {
			r.w.sleep(r.w.upTo(time.Second))
			if o := r.w.cluster.find(cluster.Pods, p.name); r.current() == p && o != nil && o.pod.created {
				r.handle(lifecycle.HelperStarted{})
				return
			}
		}
	})
}

// dial reaches whichever pod has the name, as exec does.
func (r *run) dial() {
	w, name, c := r.w, r.current().name, &connection{run: r}
	r.connection = c
	w.start(r.p, func() {
		err := r.p.call(false, func() error {
			o := w.cluster.find(cluster.Pods, name)
			if o == nil || !o.pod.created || o.pod.stopped || o.pod.nodeLost || w.now.Before(w.execDown) {
				return errors.New("no stream")
			}
			c.pod = o.pod
			return nil
		})
		if err != nil {
			c.cut()
			return
		}
		c.deliver(lifecycle.StreamUp{Intact: r.p.heartbeat.IntactSince(r.ownedAt)})
		if w.fault("a stream breaks", w.odds.stream) {
			w.after(w.upTo([]time.Duration{100 * time.Millisecond, 20 * time.Second}[w.random.IntN(2)]), c.cut)
		}
	})
}

func (c *connection) inOrder(last *time.Time) time.Time {
	if at := c.run.w.now.Add(c.run.w.upTo(30 * time.Millisecond)); at.After(*last) {
		*last = at
	}
	return *last
}

func (c *connection) deliver(event lifecycle.Event) {
	c.run.w.schedule(c.run.p, c.inOrder(&c.toRun), func() {
		if !c.closed {
			c.run.handle(event)
		}
	})
}

func (c *connection) command(command wire.Command) {
	c.run.w.schedule(c.run.p, c.inOrder(&c.toPod), func() {
		if c.pod.stopped || c.pod.nodeLost {
			c.cut()
		} else if !c.broken {
			c.pod.obey(c, command)
		}
	})
}

func (c *connection) send(report wire.Report) {
	if c.broken || c.pod.nodeLost {
		return
	}
	c.deliver(lifecycle.Reported{Report: report})
	if report.Result != nil && report.Result.Sealed {
		c.deliver(lifecycle.LogCopied{})
	}
}

func (c *connection) cut() {
	if !c.broken {
		c.broken = true
		c.deliver(lifecycle.StreamDown{Problem: brokenStream})
	}
}

// close may be called on no connection. What was sent before may still arrive.
func (c *connection) close() {
	if c != nil {
		c.closed = true
	}
}
