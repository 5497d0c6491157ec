package simulation

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/jobstore"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/lifecycle"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus/podtest"
)

var (
	entry  = &config.Runner{}
	limits = lifecycle.LimitsOf(entry)
	// tooBig fits in no Secret.
	tooBig = make([]byte, corev1.MaxSecretSize)
)

// run performs the actions of one job in the model, as job.go does in a cluster.
type run struct {
	w     *world
	p     *process
	ci    *ciJob
	job   jobstore.Job
	state lifecycle.State

	pods        []*heldPod // the last is the current one
	letRecordGo func(bool)
	workspace   pod.Workspace
	connection  *connection
	ownedAt     time.Time
	wake        time.Time
	// reporting means that Follow has returned, and Release has not been called.
	reporting, held, released, interrupted bool
}

type heldPod struct {
	name      types.NamespacedName
	hasSecret bool
	letGo     func(bool)
}

func (p *process) newRun(j jobstore.Job) *run {
	r := &run{w: p.w, p: p, ci: p.w.jobs[j.Ticket.ID], job: j, letRecordGo: p.heartbeat.Hold(j.Name()), ownedAt: p.w.now}
	if j.Workspace != nil {
		r.workspace = *j.Workspace
	}
	if j.Objects != nil {
		r.holdPod()
	}
	return r
}

func (p *process) take(ci *ciJob) {
	j := jobstore.Job{Record: jobstore.Record{Ticket: job.Ticket{ID: ci.id, Taken: p.w.now, Timeout: ci.timeout, Hold: ci.hold, MaxReruns: ci.maxReruns}, Suffix: p.newName("")}}
	j.Meta = metav1.ObjectMeta{Namespace: home, Name: "job-" + j.Suffix}
	if !ci.bigPayload {
		j.Payload = []byte("payload")
	}
	r := p.newRun(j)
	r.state, p.runs = lifecycle.Begin(j.Ticket, p.w.now), append(p.runs, r)
	r.follow()
}

func (r *run) resume() {
	r.p.runs = append(r.p.runs, r)
	r.w.start(r.p, func() {
		if r.reporting = true; r.askGitLab() {
			r.reporting = false
			r.follow()
		} else {
			r.release()
		}
	})
}

func (r *run) follow() {
	if r.p.heartbeat.IntactSince(r.ownedAt) {
		r.handle(lifecycle.Tick{})
	} else {
		r.handle(lifecycle.Lapsed{})
	}
	if r.p.leaving {
		r.handle(lifecycle.HandOver{})
	}
	r.pollGitLab()
}

// pollGitLab is the keep-alive, by which a runner hears of a cancel, or that the job is over.
func (r *run) pollGitLab() {
	r.p.after(r.w.upTo(6*time.Second), func() {
		switch {
		case r.reporting || r.state.Phase >= lifecycle.Done:
			return
		case r.w.now.Before(r.w.gitlabDown):
		case r.ci.closed:
			r.release()
			return
		case !r.ci.canceledAt.IsZero():
			r.handle(lifecycle.Cancel{})
		}
		r.pollGitLab()
	})
}

// askGitLab waits for an answer, and reports whether the job is still running there.
func (r *run) askGitLab() bool {
	for r.w.sleep(r.w.upTo(100 * time.Millisecond)); r.w.now.Before(r.w.gitlabDown) && !r.interrupted; {
		r.w.sleep(time.Second)
	}
	open := !r.ci.closed
	r.w.sleep(r.w.upTo(100 * time.Millisecond))
	return open
}

func (r *run) release() {
	if r.reporting = false; !r.state.Debug.HeldUntil.IsZero() {
		r.hold()
		return
	}
	r.released = true
	r.handle(lifecycle.Release{})
}

func (r *run) hold() {
	r.held = true
	if r.handle(lifecycle.Hold{}); r.state.Phase != lifecycle.Held {
		return
	}
	r.w.holds++
	if r.p.leaving {
		r.handle(lifecycle.HandOver{})
	}
}

// checkHoldIsOver goes by the record as this runner has it: one that never heard of a hold may delete the pod.
func (r *run) checkHoldIsOver(j jobstore.Job) {
	if !r.w.now.Before(j.HeldUntil) || j.Verdict != nil || r.ci.aborted || !r.ci.canceledAt.IsZero() {
		return
	}
	if o := r.w.cluster.find(cluster.Pods, j.PodName()); o != nil && !o.pod.disrupted && !o.pod.stopped && o.meta.DeletionTimestamp == nil {
		r.w.violation("%s deletes the pod of job %d during its hold", r.p.name, r.ci.id)
	}
}

// stop gives an event after which this runner must soon be done with the job.
func (r *run) stop(event lifecycle.Event) {
	r.ci.aborted = true
	r.handle(event)
	r.p.after(faultsEnd.Sub(r.w.now)+cancelLimit, func() {
		if r.state.Phase < lifecycle.Done {
			r.w.violation("job %d goes on long after %T", r.ci.id, event)
		}
	})
}

func (r *run) handle(event lifecycle.Event) {
	switch event.(type) {
	case lifecycle.Lapsed, lifecycle.HandOver, lifecycle.Tick, lifecycle.Terminal:
		if r.reporting {
			return
		}
	}
	if r.state.Phase == lifecycle.Gone || r.p.dead {
		return
	}
	var actions []lifecycle.Action
	var wake time.Time
	r.state, actions, wake = lifecycle.Next(r.state, event, limits, r.w.now)
	if r.w.story != nil {
		r.w.tell("%s job %d: %T -> phase %d, ran %d, %s", r.p.name, r.ci.id, event, r.state.Phase, r.state.Attempt.Ran, describe(actions))
	}
	if !wake.IsZero() && !wake.After(r.w.now) {
		r.w.violation("job %d asks for a Tick in the past", r.ci.id)
	} else if !wake.IsZero() && !wake.Equal(r.wake) {
		r.w.schedule(r.p, wake, func() {
			if r.wake.Equal(wake) {
				r.handle(lifecycle.Tick{})
			}
		})
	}
	r.wake = wake
	for _, action := range actions {
		if r.perform(action); r.p.dead {
			return
		}
		r.p.mayFail()
	}
}

func describe(actions []lifecycle.Action) (text string) {
	for _, action := range actions {
		if finish, ok := action.(lifecycle.Finish); ok && finish.Failure != nil {
			text += fmt.Sprintf("Finish(%s) ", finish.Failure)
		} else {
			text += fmt.Sprintf("%T ", action)
		}
	}
	return text
}

func (r *run) perform(action lifecycle.Action) {
	switch a := action.(type) {
	case lifecycle.Call:
		r.interrupted = false
		if save, ok := a.(lifecycle.Save); ok {
			r.job.Progress = save.Progress
		}
		j := r.job
		r.w.start(r.p, func() { r.handle(r.call(a, j)) })
	case lifecycle.Interrupt:
		r.interrupted = true
	case lifecycle.Replace:
		r.connection.close()
		r.job.Workspace = nil
		r.job.Objects, r.job.Suffix = r.job.Objects.WithNextPullPolicy(a.NextPullPolicyOf), r.p.newName("")
		r.namePod()
	case lifecycle.Watch:
		r.watch()
	case lifecycle.Look:
		r.look()
	case lifecycle.AwaitHelper:
		r.awaitHelper()
	case lifecycle.Dial:
		r.dial()
	case lifecycle.StartEarly:
		r.connection.command(wire.Command{Start: true})
	case lifecycle.Send:
		r.connection.command(a.Command)
	case lifecycle.SendPlan:
		r.connection.command(wire.Command{Plan: r.job.Plan})
	case lifecycle.HangUp:
		r.connection.close()
	case lifecycle.AskToHold:
		var answer lifecycle.HoldAnswered
		if r.w.chance(0.2) {
			answer.Refusal = "no place is free"
		}
		r.p.after(0, func() { r.handle(answer) })
	case lifecycle.Finish:
		if r.reporting || r.held || r.released {
			r.w.violation("%s gives a result of job %d after it was done with it", r.p.name, r.ci.id)
		}
		r.ci.judge(a.Failure)
		r.reporting = true
		r.w.start(r.p, func() {
			for r.w.sleep(r.w.upTo(200 * time.Millisecond)); r.w.now.Before(r.w.gitlabDown); {
				r.w.sleep(time.Second)
			}
			r.w.tell("GitLab hears from %s of job %d: %v", r.p.name, r.ci.id, a.Failure)
			r.ci.closed = true
			r.p.mayFail()
			r.w.sleep(r.w.upTo(200 * time.Millisecond))
			r.release()
		})
	case lifecycle.Leave:
		if r.stopWork(); a.TakenOver || r.released || r.held && (a.Clean || r.state.Leftovers) {
			r.letGo(a.Clean)
		}
	}
}

func (r *run) stopWork() {
	r.connection.close()
	r.p.runs = slices.DeleteFunc(slices.Clone(r.p.runs), func(other *run) bool { return other == r })
}

func (r *run) letGo(deleted bool) {
	for _, p := range r.pods {
		p.letGo(deleted)
	}
	r.letRecordGo(deleted)
}

func (r *run) holdPod() {
	r.p.wentElsewhere = r.p.wentElsewhere || !r.watched()
	r.pods = append(r.pods, &heldPod{r.job.PodName(), !r.job.ServesPod(), r.p.heartbeat.Hold(r.job.PodName())})
}

func (r *run) namePod() {
	r.job.Pod, r.job.PodUID = "job-"+r.job.Suffix, ""
	r.holdPod()
}

func (r *run) current() *heldPod { return r.pods[len(r.pods)-1] }

func (r *run) watched() bool { return r.job.PodName().Namespace == home }

func (r *run) call(call lifecycle.Call, j jobstore.Job) lifecycle.Event {
	ctx, event := context.Background(), lifecycle.Event(lifecycle.CallDone{})
	var err error
	switch c := call.(type) {
	case lifecycle.Save:
		event, err = r.save(j)
	case lifecycle.AskGitLab:
		if !r.askGitLab() || r.interrupted {
			err = job.Failf(job.SystemFailure, "GitLab has closed the job")
		}
	case lifecycle.Plan:
		event = r.plan()
	case lifecycle.ClaimWarmPod:
		event = r.claimWarmPod(j)
	case lifecycle.ClaimWorkspace:
		event = r.claimWorkspace(j)
	case lifecycle.AskIfMounted:
		event = r.askIfMounted()
	case lifecycle.ReturnWorkspace:
		_ = r.p.pool.Return(ctx, r.workspace, c.End)
	case lifecycle.CreatePod:
		event, err = r.createPod(j, c.FindOnly)
	case lifecycle.DeleteOldPods:
		err = r.deletePods(r.pods[:len(r.pods)-1], lifecycle.Short)
	case lifecycle.DeletePod:
		r.checkHoldIsOver(j)
		err = r.deletePods(r.pods, c.Grace)
	case lifecycle.DeleteRecord:
		err = r.p.store.Delete(ctx, j.Name())
	}
	switch {
	case errors.Is(err, jobstore.ErrTakenOver):
		return lifecycle.TakenOver{}
	case errors.Is(err, jobstore.ErrGone):
		return lifecycle.RecordGone{}
	case err != nil:
		return lifecycle.CallFailed{Problem: podstatus.OfCall("a call", err, &entry.Kubernetes), Intact: r.p.heartbeat.IntactSince(r.ownedAt)}
	}
	return event
}

func (r *run) save(j jobstore.Job) (lifecycle.Event, error) {
	began := r.w.now
	saved, err := r.p.store.Save(context.Background(), j)
	if err != nil {
		return nil, err
	}
	if j.SelfStart && j.Verdict == nil && !j.ServesPod() {
		_ = r.p.call(true, func() (err error) {
			if secret := r.w.cluster.find(cluster.Secrets, j.PodName()); secret != nil {
				secret.data, err = j.PodData()
			}
			return err
		})
	}
	r.job.Meta, r.ownedAt = saved.Meta, began
	return lifecycle.Saved{Recoverable: saved.Complete}, nil
}

func (r *run) plan() lifecycle.Event {
	r.w.sleep(r.w.upTo(100 * time.Millisecond))
	if r.job.Plan = []byte("plan"); r.ci.bigPlan {
		r.job.Plan = tooBig
	}
	if r.job.Objects == nil {
		r.job.Objects = &pod.Objects{Pod: podtest.New()}
		r.job.Objects.Pod.Namespace = r.ci.namespace
		if r.ci.sparePull {
			r.job.Objects.SparePullPolicies = map[string][]corev1.PullPolicy{pod.BuildContainer: {corev1.PullIfNotPresent}}
		}
		r.namePod()
	}
	return lifecycle.Planned{Traits: lifecycle.TraitsOf(r.job, r.watched()), MayBeWarm: r.p.keepsWarm, WantsWorkspace: r.p.pool != nil && r.job.ServesPod()}
}

func (r *run) claimWarmPod(j jobstore.Job) lifecycle.Event {
	warm, letGo := r.p.warm, r.p.letWarmGo
	if warm == nil || r.ci.namespace != home || !podstatus.Of(warm.status).Started() {
		return lifecycle.CallDone{}
	}
	r.p.warm = nil
	r.p.refill()
	var patched *corev1.Pod
	err := r.p.call(true, func() error {
		jobstore.Mark(&warm.object.meta, identity, r.p.name, j.Ticket)
		warm.object.meta.Labels[pod.WarmLabel] = "false"
		warm.show()
		patched = warm.status
		return nil
	})
	if err != nil || patched.DeletionTimestamp != nil || podstatus.Of(patched).Over() || r.state.Phase == lifecycle.Gone {
		letGo(false)
		return lifecycle.CallDone{}
	}
	r.current().letGo(true)
	r.job.Pod, r.job.PodUID, r.pods = patched.Name, patched.UID, r.pods[:len(r.pods)-1]
	r.holdPod()
	r.current().hasSecret = false
	letGo(true)
	return lifecycle.PodCreated{Pod: podstatus.Of(patched), Warm: true}
}

func (r *run) createPod(j jobstore.Job, findOnly bool) (lifecycle.Event, error) {
	meta := metav1.ObjectMeta{Namespace: j.PodName().Namespace, Name: j.Pod, Labels: map[string]string{pod.RunnerLabel: identity, pod.HolderLabel: r.p.name}}
	if !findOnly && !j.ServesPod() {
		data, _ := j.PodData()
		if _, err := r.p.put(cluster.Secrets, meta, data); err != nil && !apierrors.IsAlreadyExists(err) {
			return nil, err
		}
	}
	meta.Labels = maps.Clone(meta.Labels)
	jobstore.Mark(&meta, identity, r.p.name, j.Ticket)
	var claim string
	if j.Workspace != nil {
		claim, meta.Labels[pod.WorkspaceLabel] = j.Workspace.Claim, j.Workspace.Use
	}
	var found *simPod
	var status *corev1.Pod
	err := r.p.call(!findOnly, func() (err error) {
		if !findOnly {
			found, err = r.w.cluster.createPod(meta, r.ci, r.ci.selfStart && !r.ci.sparePull && claim == "", claim)
		} else if o := r.w.cluster.find(cluster.Pods, j.PodName()); o != nil {
			found = o.pod
		}
		if found != nil {
			status = found.status
		}
		return err
	})
	if err != nil || found == nil {
		return lifecycle.PodMissing{}, err
	}
	r.job.PodUID = status.UID
	return lifecycle.PodCreated{Pod: podstatus.Of(status), CanSelfStart: found.hook, CanStartEarly: !r.ci.sparePull}, nil
}

func (r *run) deletePods(pods []*heldPod, grace lifecycle.Grace) error {
	options := metav1.DeleteOptions{GracePeriodSeconds: new(int64(1))}
	if grace == lifecycle.None {
		*options.GracePeriodSeconds = 0
	}
	for _, p := range pods {
		err := cluster.Ignore(r.p.Delete(context.Background(), cluster.Pods, p.name.Namespace, p.name.Name, options), apierrors.IsNotFound)
		if err == nil && p.hasSecret {
			err = cluster.Ignore(r.p.Delete(context.Background(), cluster.Secrets, p.name.Namespace, p.name.Name, options), apierrors.IsNotFound)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// watch drops, delays and repeats events.
func (r *run) watch() {
	held, o := r.current(), r.w.cluster.find(cluster.Pods, r.job.PodName())
	if o == nil {
		return
	}
	watcher := func(status *corev1.Pod, deleted bool) {
		deliver := func() {
			if r.current() == held {
				r.handle(lifecycle.PodSeen{Pod: podstatus.Of(status), Deleted: deleted})
			}
		}
		if r.w.fault("an event is delayed or repeated", r.w.odds.watch) {
			r.p.after(r.w.upTo(20*time.Second), deliver)
		}
		if !r.w.now.Before(r.w.apiDown) && !r.w.now.Before(r.p.cutOff) && !r.w.fault("an event is dropped", r.w.odds.watch) {
			r.p.after(r.w.upTo(50*time.Millisecond), deliver)
		}
	}
	o.pod.watchers = append(o.pod.watchers, watcher)
	watcher(o.pod.status, false)
}

func (r *run) look() {
	held, asked := r.current(), r.w.now
	r.w.start(r.p, func() {
		event := lifecycle.Event(lifecycle.PodGone{Asked: asked})
		if r.p.call(false, func() error {
			if o := r.w.cluster.find(cluster.Pods, held.name); o != nil {
				event = lifecycle.PodSeen{Pod: podstatus.Of(o.pod.status), Asked: asked}
			}
			return nil
		}) != nil {
			event = lifecycle.LookFailed{}
		}
		if r.current() == held {
			r.handle(event)
		}
	})
}
