package kubernetes

import (
	"context"
	"io"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/remotecommand"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/boot"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/lifecycle"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/rbac"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/runnerlog"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/stream"
)

// perform never waits for the cluster or the helper.
func (r *run) perform(action lifecycle.Action) {
	e := r.executor
	switch a := action.(type) {
	case lifecycle.Call:
		r.call(a)
	case lifecycle.Interrupt:
		r.interrupt()
	case lifecycle.Replace:
		r.replacePod(a)
	case lifecycle.Watch:
		r.watch()
	case lifecycle.Look:
		r.look()
	case lifecycle.FollowEvents:
		if p, source, all := r.pod, r.podInWords(), r.job.PodEvents; e.access.Can(rbac.ReadEvents) && (all || e.settings.EffectivePrintPodWarningEvents()) {
			r.spawn(p.ctx, func() { source.FollowEvents(p.ctx, p.started, all) })
		}
	case lifecycle.AwaitHelper:
		r.awaitHelper()
	case lifecycle.FollowContainers:
		r.followContainers()
	case lifecycle.Dial:
		r.dial()
	case lifecycle.StartEarly:
		if connection := r.pod.connection; connection != nil {
			r.spawn(r.pod.ctx, connection.StartEarly)
		}
	case lifecycle.Send:
		r.send(a.Command)
	case lifecycle.SendPlan:
		r.send(wire.Command{Plan: r.job.Plan})
	case lifecycle.HangUp:
		if r.pod != nil {
			r.pod.hangUp()
		}
	case lifecycle.Say:
		r.lines.Say(a.Line)
	case lifecycle.Interject:
		r.job.Notices = r.lines.Interject(a.Text)
	case lifecycle.WriteDirectly:
		r.lines.WriteDirectly()
	case lifecycle.Announce:
		e.observer.Waited(string(a.Wait.Cause))
		r.log.WithField("cause", a.Wait.Cause).Debug("The job is waiting")
		r.lines.Sayf("Waiting for %s", a.Wait.For)
	case lifecycle.MakeRoom:
		// A pod elsewhere shares the nodes with the pool, but not its quota.
		if life := r.life; r.pool != nil && (r.waitsAtHome() || r.state.Phase == lifecycle.Waiting) {
			r.spawn(life, func() { r.pool.MakeRoom(life) })
		}
	case lifecycle.Reached:
		e.observer.Started(a.Step, time.Since(r.job.Ticket.Taken))
	case lifecycle.EnterStage:
		if r.io.OnStage != nil {
			r.io.OnStage(a.Stage)
		}
	case lifecycle.Grow:
		r.grow(a)
	case lifecycle.UseConfiguredSize:
		r.useConfiguredSize()
	case lifecycle.WorkspaceServed:
		e.workspaces.Served(r.workspace)
	case lifecycle.AskToHold:
		life, answer := r.life, lifecycle.HoldAnswered{Refusal: r.reserveHold()}
		r.spawn(life, func() { r.emit(life, answer) })
	case lifecycle.Finish, lifecycle.Leave:
		r.outcome = a
	}
}

func (r *run) replacePod(replace lifecycle.Replace) {
	r.pod.hangUp()
	r.pod.leave()
	r.leaveWorkspace()
	r.replaced = append(r.replaced, r.pod)
	r.job.Objects, r.job.Suffix = r.job.Objects.WithNextPullPolicy(replace.NextPullPolicyOf), rand.String(pod.SuffixLength)
	if replace.Rerun {
		r.prepareRerun(replace)
	}
	r.namePod()
	r.lines.WriteDirectly()
	r.job.Notices = nil
	if replace.Rerun {
		r.executor.observer.Rerun()
		r.log.WithField("reruns", r.state.Reruns).Info("The job runs again, as its pod was lost")
		r.lines.Warnf("The job starts again from its beginning, in pod %s, as PODRUNNER_RERUN allows: %s", r.job.Pod, replace.Why)
	} else if replace.Why != "" {
		r.lines.Warnf("No script of the job has begun, so it moves to pod %s: %s", r.job.Pod, replace.Why)
	}
}

// prepareRerun counts what the lost pod has cost, and takes its time from the next one.
func (r *run) prepareRerun(lost lifecycle.Replace) {
	j := &r.job
	if lost.Usage != nil {
		r.executor.spend(j.Ticket, costOf(lost.Requests, *lost.Usage))
	}
	left := time.Until(j.Ticket.Deadline())
	j.Objects, j.RerunAfter = j.Objects.ForRerun(r.executor.settings, left), time.Since(j.Ticket.Taken)
	r.editPlan(func(p *plan.Plan) { p.TimeLeft, p.RerunAfter = left, j.RerunAfter })
}

func (r *run) watch() {
	p := r.pod
	updates, stop := r.executor.tracker.Follow(p.name.Namespace, p.name.Name)
	r.spawn(p.ctx, func() {
		defer stop()
		for {
			select {
			case update := <-updates:
				r.emit(p.ctx, eventOf(update, time.Time{}))
			case <-p.ctx.Done():
				return
			}
		}
	})
}

func (r *run) look() {
	p, helpers, asked := r.pod, r.helpers, time.Now()
	r.spawn(p.ctx, func() {
		update, err := helpers.GetPod(p.ctx, p.name.Namespace, p.name.Name)
		if err != nil {
			r.log.WithError(err).Debug("Cannot read the job's pod")
			r.emit(p.ctx, lifecycle.LookFailed{})
			return
		}
		r.emit(p.ctx, eventOf(update, asked))
	})
}

func eventOf(update cluster.PodUpdate, asked time.Time) lifecycle.Event {
	if update.Pod == nil {
		return lifecycle.PodGone{Asked: asked}
	}
	return lifecycle.PodSeen{Pod: podstatus.Of(update.Pod), Deleted: update.Gone, Asked: asked}
}

func (r *run) awaitHelper() {
	p, uid, starts := r.pod, r.job.PodUID, r.executor.helperStarts
	if starts == nil {
		return
	}
	r.spawn(p.ctx, func() {
		if starts.Await(p.ctx, uid) {
			r.emit(p.ctx, lifecycle.HelperStarted{})
		}
	})
}

// dial uses the connection that a warm pod comes with.
func (r *run) dial() {
	p, helpers, image, dirs := r.pod, r.helpers, r.helperImage(), r.job.Objects.Dirs
	p.streaming, p.endStreaming = context.WithCancel(p.ctx)
	ctx, connection := p.streaming, p.connection
	r.spawn(ctx, func() {
		if connection == nil {
			var err error
			if connection, err = helpers.Dial(ctx, p.name, image, dirs); err != nil {
				r.streamDown(ctx, err)
				return
			}
		}
		keep := context.AfterFunc(ctx, connection.Close)
		r.post(ctx, func() lifecycle.Event {
			keep()
			p.connection = connection
			return lifecycle.StreamUp{Intact: r.heartbeatIntact()}
		})
	})
}

func (r *run) streamDown(ctx context.Context, err error) {
	r.post(ctx, func() lifecycle.Event { return lifecycle.StreamDown{Problem: r.noteProblem(podstatus.OfStream(err))} })
}

func (r *run) send(command wire.Command) {
	ctx, connection := r.pod.streaming, r.pod.connection
	if connection == nil {
		return // The pod has been dismissed, and StreamDown is on its way.
	}
	if command.Hello == nil {
		connection.Send(command)
		return
	}
	var handler http.Handler
	if r.io.Handler != nil {
		handler = r.io.Handler(r.job.Ticket)
	}
	r.lines.WriteViaHelper()
	served := stream.Job{
		Log: r.lines, Handler: handler,
		Emit:  func(event lifecycle.Event) { r.emit(ctx, event) },
		Guard: func(work func() error) error { return guard(r.log, work) },
	}
	r.spawn(ctx, func() { r.streamDown(ctx, connection.Serve(ctx, command, served)) })
}

func (r *run) podInWords() runnerlog.Pod {
	return runnerlog.Pod{Log: r.lines, API: r.helpers, Name: r.pod.name, UID: r.job.PodUID}
}

// followContainers copies the output of services under CI_DEBUG_SERVICES, and starts and follows an honoured entrypoint.
func (r *run) followContainers() {
	p, objects, source, fromNow := r.pod, r.job.Objects, r.podInWords(), r.state.Attempt.Inherited
	close(p.started)
	var names []string
	if r.job.ServiceLogs {
		names = slices.DeleteFunc(slices.Clone(objects.ServiceContainers), func(name string) bool { return slices.Contains(objects.PrivateServices, name) })
		if len(objects.PrivateServices) > 0 {
			r.lines.Say(wire.Line{Text: "The output of the runner's own services is not shown: " + strings.Join(objects.PrivateServices, ", "), Once: "private services"})
		}
	}
	if objects.HelperOnStdin {
		r.startByStdin(podstatus.Helper, boot.HelperScript(objects.Dirs))
	}
	if objects.AgentOnStdin {
		r.startByStdin(podstatus.Build, boot.BuildScript(objects.Dirs))
		if r.executor.access.Can(rbac.ReadLogs) {
			names = append(names, podstatus.Build)
		}
	}
	for _, name := range names {
		r.spawn(p.ctx, func() { source.FollowOutput(p.ctx, name, fromNow) })
	}
}

// startByStdin serves an entrypoint that ignores its arguments and just opens a shell.
// If our program runs already, nothing reads the script.
func (r *run) startByStdin(name, script string) {
	ctx, helpers, container := r.pod.ctx, r.helpers, r.container(name)
	pauses := wait.Backoff{Duration: 250 * time.Millisecond, Factor: 2, Cap: r.executor.settings.EffectiveRetryBackoffMax(), Steps: math.MaxInt}
	r.spawn(ctx, func() {
		for {
			err := helpers.Attach(ctx, container, remotecommand.StreamOptions{Stdin: strings.NewReader(script + "\n"), Stdout: io.Discard})
			if podstatus.RightRefused(err) {
				r.lines.Warnf("If the entrypoint of the %s image only opens a shell, the job will not start: %v", name, err)
				return
			}
			if err == nil || !latch.Sleep(ctx, pauses.Step()) {
				return
			}
		}
	})
}

// closeLog writes the last lines, where no helper has.
func (r *run) closeLog(ctx context.Context, finish lifecycle.Finish) {
	if !finish.CloseLog || r.logClosed {
		return
	}
	e := r.executor
	if r.pod != nil {
		r.pod.leave()
	}
	if finish.ShowEvents && r.job.PodUID != "" && e.settings.EffectivePrintPodWarningEvents() && e.access.Can(rbac.ReadEvents) {
		r.podInWords().ShowEvents(ctx, !r.state.Attempt.Started)
	}
	r.lines.Conclude(r.printable(finish.Failure))
}

// printable masks a failure's message, which a successor may print without the masks. Words
// from a helper are left out where this runner has not got its masks.
func (r *run) printable(failure *job.Failure) *job.Failure {
	if failure == nil {
		return nil
	}
	masked := *failure
	masked.Message = r.lines.Mask(failure.Message)
	if result := r.state.Attempt.Result; !r.planned && result != nil && result.Failure != nil && result.Failure.Message != "" {
		masked.Message = strings.ReplaceAll(masked.Message, r.lines.Mask(result.Failure.Message), string(result.Failure.Reason))
	}
	return &masked
}
