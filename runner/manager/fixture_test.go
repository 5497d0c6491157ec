package manager

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/joblog"
	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/runner/gitlab"
	"github.com/podrunner/gitlab-runner/runner/metrics"
	standin "github.com/podrunner/gitlab-runner/test/gitlab"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// world is a GitLab and a cluster in memory, on a virtual clock.
type world struct {
	*testing.T
	gitlab  *standin.Server
	cluster *cluster
	logged  *logtest.Hook
	options Options
}

func inWorld(t *testing.T, options standin.Options, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		options.InMemory = true
		log, logged := logtest.NewNullLogger()
		w := &world{T: t, gitlab: standin.Start(t, options), cluster: &cluster{pods: map[int64]*pod{}}, logged: logged}
		w.options = Options{
			NewExecutor: w.cluster.newExecutor, CheckEntry: w.cluster.checkEntry, ReadOrder: w.cluster.readOrder,
			GitLab: gitlab.Options{SystemID: "s_0123456789ab", Dial: w.gitlab.Dial},
			Log:    log, Metrics: metrics.New("s_0123456789ab"),
		}
		test(w)
	})
}

// entry is a [[runners]] table with more lines.
func (w *world) entry(token string, lines ...string) string {
	return fmt.Sprintf("[[runners]]\nname = 'test'\nurl = %q\ntoken = %q\nexecutor = 'kubernetes'\nkubernetes.image = 'alpine'\n%s\n",
		w.gitlab.URL, token, strings.Join(lines, "\n"))
}

func (w *world) config(lines ...string) *config.Config {
	cfg, problems, err := config.Parse("config.toml", []byte(strings.Join(lines, "\n")))
	require.NoError(w, err)
	require.Empty(w, problems)
	return cfg
}

func (w *world) start(lines ...string) *Manager {
	m := Start(w.config(lines...), w.options)
	w.Cleanup(func() {
		m.Stop(Abort)
		assert.NoError(w, m.Wait())
	})
	synctest.Wait()
	return m
}

// queue adds a job that prints a line a second, that many times.
func (w *world) queue(seconds int, edits ...func(*job.Payload)) *standin.Job {
	return w.gitlab.Queue(standin.JobSpec{Script: []string{fmt.Sprint(seconds)}, Timeout: 3 * time.Hour, Edit: func(p *job.Payload) {
		p.Variables = append(p.Variables, job.Variable{Key: "FF_TIMESTAMPS", Value: "false"})
		for _, edit := range edits {
			edit(p)
		}
	}})
}

func (w *world) sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// complaints are the log's warnings and errors.
func (w *world) complaints() (lines []string) {
	for _, entry := range w.logged.AllEntries() {
		if entry.Level <= logrus.WarnLevel {
			lines = append(lines, entry.Message)
		}
	}
	return lines
}

func (w *world) complainedOnce(of string) {
	w.Helper()
	if lines := w.complaints(); assert.Len(w, lines, 1) {
		assert.Contains(w, lines[0], of)
	}
}

func (w *world) passedWhole(j *standin.Job, seconds int) {
	w.Helper()
	require.Equal(w, "success", j.Wait(w).Outcome())
	var want []string
	for i := range seconds {
		want = append(want, fmt.Sprint("tick ", i))
	}
	assert.Equal(w, append(want, "done"), j.Lines()[2:])
}

func statuses(jobs ...*standin.Job) string {
	var words []string
	for _, j := range jobs {
		words = append(words, j.Outcome())
	}
	return strings.Join(words, " ")
}

// cluster keeps pods whose job is to tick, and lets executors adopt those that were offered.
type cluster struct {
	mu        sync.Mutex
	pods      map[int64]*pod
	executors []*executor
	// The rest is set by tests.
	broken, unready error
	// misconfigured and unreadableOrders are the answers to checkEntry and readOrder. orders are by identity.
	misconfigured, unreadableOrders error
	orders                          map[string]executors.Order
	cannotList                      bool
	storesOnly                      bool // jobs get no further than their records
	releaseTime                     time.Duration
}

type pod struct {
	ticket  job.Ticket
	stored  executors.Job
	payload weak.Pointer[job.Payload]
	seconds int
	placed  time.Time
	// The pod's spool starts at offset, with the runner's lines that GitLab did not have yet.
	offset              int64
	unsent              []byte
	identity, namespace string
	holder              *executor
}

type executor struct {
	*cluster
	options         executors.Options
	orphans         chan executors.Run
	firstReady      sync.Once
	drained, closed bool
}

func (c *cluster) edit(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
}

func (c *cluster) checkEntry(context.Context, *config.Runner) (err error) {
	c.edit(func() { err = c.misconfigured })
	return err
}

func (c *cluster) readOrder(_ context.Context, _ *config.Kubernetes, identities ...string) (order executors.Order, err error) {
	c.edit(func() {
		if err = c.unreadableOrders; err == nil {
			for _, identity := range identities {
				order = cmp.Or(order, c.orders[identity])
			}
		}
	})
	return order, err
}

func (c *cluster) podCount() (count int) {
	synctest.Wait()
	c.edit(func() { count = len(c.pods) })
	return count
}

func (c *cluster) slotOf(j *standin.Job) (slot job.Slot) {
	synctest.Wait()
	c.edit(func() { slot = c.pods[j.ID].ticket.Slot })
	return slot
}

// states describes each executor that was made.
func (c *cluster) states() (states []string) {
	synctest.Wait()
	c.edit(func() {
		for _, e := range c.executors {
			states = append(states, map[[2]bool]string{{}: "open", {true}: "draining", {true, true}: "closed"}[[2]bool{e.drained || e.closed, e.closed}])
		}
	})
	return states
}

func (c *cluster) newExecutor(options executors.Options) (executors.Executor, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.broken != nil {
		return nil, c.broken
	}
	e := &executor{cluster: c, options: options, orphans: make(chan executors.Run)}
	c.executors = append(c.executors, e)
	return e, nil
}

func (e *executor) Ready(context.Context) (err error) {
	e.firstReady.Do(func() {
		var adopted []*pod
		e.edit(func() {
			for _, p := range e.pods {
				if p.holder == nil && p.identity == e.options.Identity && p.namespace == e.options.Runner.Kubernetes.Namespace {
					p.holder, adopted = e, append(adopted, p)
				}
			}
		})
		for _, p := range adopted {
			e.orphans <- run{e, p}
		}
	})
	e.edit(func() { err = e.unready })
	return err
}

func (e *executor) Take(taken executors.Job) executors.Run {
	if bytes.Contains(taken.Payload, []byte(`["panic"]`)) {
		panic("as the job asked")
	}
	return run{e, &pod{ticket: taken.Ticket, stored: taken, identity: e.options.Identity, namespace: e.options.Runner.Kubernetes.Namespace, holder: e}}
}

// prepare plans the job, and closes the log if that fails.
func (r run) prepare(ctx context.Context, link executors.JobIO) *job.Failure {
	prepared := link.Prepare(ctx, r.stored)
	r.stored = executors.Job{}
	log := joblog.New(link.Log, prepared.Log)
	defer log.Close()
	for _, line := range link.Header {
		log.Stream(joblog.Runner).Printf("%s", line)
	}
	for _, warning := range prepared.Warnings {
		log.Stream(joblog.Runner).Warnf("%s", warning)
	}
	failure := job.AsFailure(prepared.Err)
	if failure == nil {
		r.ticket, r.payload = prepared.Spec.Ticket, weak.Make(prepared.Spec.Payload)
		script := prepared.Plan.Steps[0].Script[0]
		if _, err := fmt.Sscan(script, &r.seconds); err != nil {
			failure = job.Failf(job.ConfigurationError, "no pod for %s", script)
		}
	}
	if failure != nil {
		log.Verdict(failure)
	}
	return failure
}

func (e *executor) Orphans() <-chan executors.Run { return e.orphans }
func (e *executor) CanHandOver() bool             { return !e.cannotList }
func (e *executor) Drain()                        { e.edit(func() { e.drained = true }) }

func (e *executor) Close(context.Context) {
	e.edit(func() {
		e.closed = true
		for _, p := range e.pods {
			if p.holder == e {
				p.holder = nil
			}
		}
	})
}

type run struct {
	executor *executor
	*pod
}

func (r run) Ticket() job.Ticket { return r.ticket }

func (r run) Follow(ctx context.Context, link executors.JobIO) (*job.Failure, error) {
	if cause := context.Cause(ctx); cause != nil && r.placed.IsZero() && !errors.Is(cause, executors.ErrHandOver) {
		return nil, cause
	}
	if r.placed.IsZero() && r.executor.storesOnly {
		r.executor.edit(func() { r.executor.pods[r.ticket.ID] = r.pod })
		<-ctx.Done()
		return nil, ctx.Err()
	}
	if r.placed.IsZero() {
		if failure := r.prepare(context.WithoutCancel(ctx), link); failure != nil {
			return failure, nil
		}
	}
	offset, unsent := link.Log.Unsent()
	position := offset + int64(len(unsent))
	r.executor.edit(func() {
		if r.placed.IsZero() {
			r.placed, r.offset, r.unsent, r.executor.pods[r.ticket.ID] = time.Now(), offset, unsent, r.pod
		}
	})
	link.OnStage("step_script")
	for {
		spool := slices.Clone(r.unsent)
		elapsed := int(time.Since(r.placed).Seconds())
		for i := range min(elapsed+1, r.seconds) {
			spool = fmt.Appendln(spool, "tick", i)
		}
		if elapsed >= r.seconds {
			spool = append(spool, "done\n"...)
		}
		var takenOver bool
		if r.executor.edit(func() { takenOver = r.holder != r.executor }); takenOver {
			return nil, executors.ErrTakenOver
		}
		n, err := link.Log.Write(spool[position-r.offset:])
		if position += int64(n); err != nil || elapsed >= r.seconds {
			return nil, err
		}
		select {
		case <-time.After(time.Second):
		case <-link.Cancel:
			return job.Failf(job.Canceled, "canceled"), nil
		case failure := <-link.Abort:
			return failure, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (run) MaySend() bool { return true }

func (run) AwaitShell(context.Context) (executors.Shell, error) { return nil, errors.ErrUnsupported }

func (run) Hold(context.Context) {}

func (r run) Release(context.Context) {
	time.Sleep(r.executor.releaseTime)
	r.executor.edit(func() { delete(r.executor.pods, r.ticket.ID) })
}
