//go:build linux

package supervisor

import (
	"bufio"
	"context"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/yamux"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/joblog"
	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/helpers/stages"
	"github.com/podrunner/gitlab-runner/test/virtualclock"
)

const timeout = time.Hour

// world is a supervisor whose job prints a secret, and then waits to be ended.
type world struct {
	*supervisor
	t         *testing.T
	finish    chan *job.Failure
	terminate context.CancelFunc
	plays     int
	setup     stages.Setup
	recorded  wire.Result
	exited    chan time.Time
}

func newWorld(t *testing.T, warm bool) *world {
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	terminated, terminate := context.WithCancel(context.Background())
	w := &world{t: t, finish: make(chan *job.Failure), terminate: terminate, exited: make(chan time.Time, 1)}
	w.supervisor = newSupervisor(&spool{file: log}, terminated.Done(), pod{
		warm: warm,
		play: func(ctx context.Context, setup stages.Setup) *job.Failure {
			w.plays++
			w.setup = setup
			setup.Log.Stream(joblog.Job).Printf("the secret")
			select {
			case failure := <-w.finish:
				return failure
			case <-ctx.Done():
				return job.AsFailure(context.Cause(ctx))
			}
		},
		recordResult: func(result wire.Result) { w.recorded = result },
	})
	go func() {
		w.run()
		w.exited <- time.Now()
	}()
	t.Cleanup(func() {
		terminate()
		w.execute(wire.Command{Release: true})
		log.Close()
	})
	return w
}

func (w *world) planned(start bool) *world {
	encoded, err := (&plan.Plan{Deadline: time.Now().Add(-time.Hour), TimeLeft: timeout, Timeout: timeout, Log: plan.Log{Masks: []string{"secret"}}}).Encode()
	require.NoError(w.t, err)
	w.execute(wire.Command{Plan: encoded, Start: start})
	synctest.Wait()
	return w
}

func TestTheJobWaitsForItsStart(t *testing.T) {
	virtualclock.Test(t, func(t *testing.T) {
		w := newWorld(t, false).planned(false)
		assert.Zero(t, w.plays)
		w.execute(wire.Command{Start: true, Cancel: true})
		synctest.Wait()
		assert.Zero(t, w.plays)
		assert.Equal(t, job.Canceled, w.recorded.Failure.Reason)
	})
}

func TestALonePodEnds(t *testing.T) {
	for name, c := range map[string]struct {
		terminateAfter, wanted time.Duration
	}{
		"when the token dies":        {wanted: timeout + job.TokenGrace},
		"at the kubelet's deadline":  {terminateAfter: timeout + time.Second, wanted: timeout + time.Second},
		"not in a drain's grace yet": {terminateAfter: time.Minute, wanted: timeout},
	} {
		t.Run(name, func(t *testing.T) {
			virtualclock.Test(t, func(t *testing.T) {
				began, w := time.Now(), newWorld(t, false).planned(true)
				if c.terminateAfter > 0 {
					time.AfterFunc(c.terminateAfter, w.terminate)
				}
				assert.Equal(t, c.wanted, (<-w.exited).Sub(began))
				assert.Equal(t, job.TimedOut(timeout), w.recorded.Failure)
			})
		})
	}
	virtualclock.Test(t, func(t *testing.T) {
		began := time.Now()
		assert.Equal(t, warmTimeout, (<-newWorld(t, true).exited).Sub(began), "a warm one")
	})
}

type runner struct {
	*wire.Control[wire.Command, wire.Report]
	t       *testing.T
	session *yamux.Session
	log     io.Reader
}

func (w *world) connect() runner {
	ours, theirs := net.Pipe()
	go func() { _ = w.serveRunner(theirs) }()
	reader := bufio.NewReader(ours)
	greeting, err := reader.ReadString('\n')
	require.NoError(w.t, err)
	require.Equal(w.t, "podrunner-ready 1\n", greeting)
	session, err := wire.Client(struct {
		io.Reader
		io.WriteCloser
	}{reader, ours})
	require.NoError(w.t, err)
	w.t.Cleanup(func() { session.Close() })
	control, err := session.Open()
	require.NoError(w.t, err)
	log, err := session.Open()
	require.NoError(w.t, err)

	return runner{wire.NewControl[wire.Command, wire.Report](control), w.t, session, log}
}

func (w *world) attach(hello wire.Hello) runner {
	r := w.connect()
	hello.Remaining = timeout
	require.NoError(w.t, r.Send(wire.Command{Hello: &hello, Start: true}))
	return r
}

func (r runner) await(wanted func(wire.Report) bool) wire.Report {
	for {
		report, err := r.Receive()
		require.NoError(r.t, err)
		if wanted(report) {
			return report
		}
	}
}

func (r runner) read(size int) string {
	text := make([]byte, size)
	_, err := io.ReadFull(r.log, text)
	require.NoError(r.t, err)
	return string(text)
}

func TestASuccessorGoesOnFromGitLabsSize(t *testing.T) {
	virtualclock.Test(t, func(t *testing.T) {
		w := newWorld(t, false)
		encoded, err := (&plan.Plan{Log: plan.Log{Masks: []string{"secret"}}}).Encode()
		require.NoError(t, err)

		// GitLab has "Running", and the first runner dies with the rest of that line unsent.
		first := w.attach(wire.Hello{Offset: 7, Unsent: []byte(" with us\n")})
		first.await(func(r wire.Report) bool { return r.NeedsPlan })
		require.NoError(t, first.Send(wire.Command{Plan: encoded}))
		const printed = "the [MASKED]\n"
		assert.Equal(t, printed, first.read(len(printed)))

		news := wire.Command{Say: &wire.Line{Text: "db ended", Once: "db"}}
		require.NoError(t, first.Send(news))
		assert.Equal(t, "db ended\n", first.read(len("db ended\n")))

		second := w.attach(wire.Hello{Epoch: 1, Offset: 12})
		require.NoError(t, second.Send(news))
		<-first.session.CloseChan()
		assert.True(t, w.attach(wire.Hello{}).await(func(wire.Report) bool { return true }).Refused)

		w.finish <- job.Failf(job.ScriptFailure, "exit code 137")
		second.await(func(r wire.Report) bool { return r.Result != nil })
		explained := job.Failf(job.ScriptFailure, "out of memory")
		require.NoError(t, second.Send(wire.Command{Seal: &wire.Result{Failure: explained}}))
		end := second.await(func(r wire.Report) bool { return r.Result.Sealed }).LogEnd
		assert.Regexp(t, `^ us\nthe \[MASKED\]\ndb ended\n.*Job failed: out of memory.*\n$`, second.read(int(end)-12))

		// The result that the log ends with is the one that stands.
		third := w.attach(wire.Hello{Epoch: 2, Offset: end})
		require.NoError(t, third.Send(wire.Command{Seal: &wire.Result{}}))
		assert.Equal(t, wire.Report{Result: &wire.Result{Failure: explained, Sealed: true}, LogEnd: end}, third.await(func(wire.Report) bool { return true }))
		require.NoError(t, third.Send(wire.Command{Release: true}))
		<-w.exited
		assert.Equal(t, 1, w.plays)
	})
}

func TestOnlyAHelloSaysThatAllContainersHaveStarted(t *testing.T) {
	virtualclock.Test(t, func(t *testing.T) {
		w := newWorld(t, false).planned(true)
		require.Equal(t, 1, w.plays)
		assert.False(t, latch.Closed(w.setup.AllStarted), "the build image may still be on its way")
		w.attach(wire.Hello{})
		synctest.Wait()
		assert.True(t, latch.Closed(w.setup.AllStarted))
	})
}

func TestAJobMayBeStartedBeforeTheHello(t *testing.T) {
	virtualclock.Test(t, func(t *testing.T) {
		w := newWorld(t, false).planned(false)
		r := w.connect()
		require.NoError(t, r.Send(wire.Command{Start: true}))
		synctest.Wait()
		require.Equal(t, 1, w.plays)
		assert.False(t, latch.Closed(w.setup.AllStarted))
		require.NoError(t, r.Send(wire.Command{Hello: &wire.Hello{Remaining: timeout}, Start: true}))
		assert.Contains(t, r.read(len("the [MASKED]")), "the [MASKED]")
	})
}
