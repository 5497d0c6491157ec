package simulation

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/jobstore"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus/podtest"
)

// simPod is a pod with its scheduler, its kubelet and its helper. What happens on
// the node comes first, and the API server hears of it later.
type simPod struct {
	w      *world
	object *object
	// status is what the API server shows. reported is when it will have all that the kubelet has sent.
	status   *corev1.Pod
	reported time.Time
	watchers []func(status *corev1.Pod, deleted bool)
	removed  bool

	hook, warm         bool
	accepted           time.Time
	mayStart           bool // the Secret said so when it was mounted
	created, stopped   bool // its containers
	nodeLost           bool
	disrupted          bool   // by a fault, and not by a runner
	terminated         bool   // it has had SIGTERM
	job                *ciJob // once the helper has the plan
	told, canceled     bool
	playing            bool
	epoch              int
	result             *wire.Result
	connection         *connection
	secretOf           *ciJob
	pullFailuresToCome int

	claim  string
	volume *volume
	// outlived means that it was removed while its containers ran.
	outlived bool
}

func (m *model) createPod(meta metav1.ObjectMeta, of *ciJob, hook bool, claim string) (*simPod, error) {
	o, err := m.put(cluster.Pods, meta, nil)
	if err != nil {
		return nil, err
	}
	w := m.w
	p := &simPod{w: w, object: o, status: podtest.New(), hook: hook, warm: of == nil, secretOf: of, claim: claim}
	o.pod = p
	w.tell("pod %s is created", meta.Name)
	p.show()
	wait := w.upTo(100 * time.Millisecond)
	if w.chance(0.1) {
		wait = w.upTo(20 * time.Second)
	}
	w.after(wait, p.schedule)
	if w.fault("a pod is disrupted", w.odds.pod) {
		w.after(w.upTo([]time.Duration{2 * time.Second, 25 * time.Second}[w.random.IntN(2)]), p.disrupt)
	}
	return p, nil
}

// show changes the pod in the API server.
func (p *simPod) show(changes ...podtest.Change) {
	if p.removed {
		return
	}
	p.w.cluster.touch(p.object)
	p.status = podtest.After(p.status, changes...)
	p.object.meta.DeletionTimestamp = p.status.DeletionTimestamp
	p.status.ObjectMeta = p.object.meta
	for _, watcher := range p.watchers {
		watcher(p.status, false)
	}
}

// report is the kubelet's word, which comes late but in order.
func (p *simPod) report(do func()) {
	lag := p.w.upTo(time.Second)
	if p.w.chance(0.2) {
		lag = p.w.upTo(4 * time.Second)
	}
	if at := p.w.now.Add(lag); at.After(p.reported) {
		p.reported = at
	}
	p.w.schedule(nil, p.reported, func() {
		if !p.nodeLost {
			do()
		}
	})
}

func (p *simPod) reportStatus(changes ...podtest.Change) { p.report(func() { p.show(changes...) }) }

func (p *simPod) schedule() {
	if p.removed {
		return
	}
	if p.claim != "" && !p.bind() {
		p.w.after(5*time.Second, p.schedule)
		return
	}
	p.show(podtest.Scheduled)
	if p.w.fault("a kubelet refuses a pod", p.w.odds.pod/8) {
		p.stopped = true
		p.reportStatus(podtest.Rejected(p.w.now))
		return
	}
	p.accepted = p.w.now
	p.reportStatus(podtest.Accepted(p.w.now))
	if p.w.fault("a registry fails", p.w.odds.pod/4) {
		p.pullFailuresToCome = 1 + p.w.random.IntN(2)
	}
	p.w.after(p.w.upTo(300*time.Millisecond), p.mount)
}

func (p *simPod) mount() {
	secret := p.w.cluster.find(cluster.Secrets, jobstore.NameOf(p.object.meta))
	switch {
	case p.stopped:
	case !p.warm && !hasPodsFiles(secret), p.claim != "" && !p.attach():
		p.w.after(5*time.Second, p.mount)
	default:
		if secret != nil && len(secret.data[wire.PlanFile]) > 0 {
			p.job, p.mayStart = p.secretOf, len(secret.data[wire.StartFile]) > 0
		}
		p.w.after(p.w.upTo(time.Second), p.startContainers)
	}
}

// hasPodsFiles is false for a record that names another pod. A kubelet mounts no Secret that lacks a key.
func hasPodsFiles(secret *object) bool {
	if secret == nil {
		return false
	}
	_, has := secret.data[wire.StartFile]
	return has
}

func (p *simPod) startContainers() {
	switch {
	case p.stopped:
	case p.pullFailuresToCome > 0:
		p.pullFailuresToCome--
		p.reportStatus(podtest.Waiting(pod.BuildContainer, "ErrImagePull", "503 Service Unavailable"))
		p.w.after(10*time.Second, p.startContainers)
	case p.w.fault("a start is broken off", p.w.odds.pod/8):
		p.stopped = true
		p.reportStatus(podtest.Running, podtest.Interrupted(pod.HelperContainer))
	default:
		p.created, p.told = true, p.hook && p.mayStart
		if p.volume != nil {
			p.useVolume()
		}
		p.reportStatus(podtest.Running)
		p.play()
	}
}

func (p *simPod) disrupt() {
	if p.removed || p.stopped {
		return
	}
	p.disrupted = true
	switch kind := p.w.random.IntN(7); {
	case kind == 0:
		p.w.tell("pod %s is deleted by force", p.object.meta.Name)
		p.delete(0)
	case kind == 1 && !p.accepted.IsZero():
		p.w.tell("pod %s is evicted by its node", p.object.meta.Name)
		p.stop(podtest.Reason("Evicted", "The node was low on resource: memory."))
	case kind == 2 && !p.accepted.IsZero():
		p.loseNode()
	case kind == 3 && p.created:
		p.w.tell("the sidecar of pod %s fails to restart", p.object.meta.Name)
		p.reportStatus(podtest.SidecarInterrupted)
	case kind == 4 && !p.accepted.IsZero():
		p.w.tell("the kubelet of pod %s restarts, and refuses it", p.object.meta.Name)
		p.w.after(5*time.Second+p.w.upTo(5*time.Second), func() {
			if !p.stopped {
				p.kill()
				p.reportStatus(podtest.Rejected(p.accepted))
			}
		})
	default:
		p.w.tell("pod %s is drained", p.object.meta.Name)
		p.delete(time.Second + p.w.upTo(30*time.Second))
	}
}

// loseNode cuts the node off. Its containers go on, unseen.
func (p *simPod) loseNode() {
	p.w.tell("the node of pod %s is lost", p.object.meta.Name)
	p.nodeLost = true
	if c := p.connection; c != nil {
		p.w.after(15*time.Second, c.cut)
	}
	p.w.after(40*time.Second, func() {
		if p.status.Status.Phase == corev1.PodRunning {
			p.show(podtest.NodeLost)
		}
	})
	p.w.after(340*time.Second, func() { p.delete(30 * time.Second) })
	p.w.after(500*time.Second, p.remove) // with its Node
}

func (p *simPod) delete(grace time.Duration) {
	if p.removed {
		return
	}
	if ends := p.w.now.Add(grace); p.status.DeletionTimestamp == nil || ends.Before(p.status.DeletionTimestamp.Time) {
		p.show(podtest.Deleting(ends))
	}
	if grace == 0 || p.status.Spec.NodeName == "" || p.status.Status.Phase == corev1.PodFailed {
		p.remove()
		grace = 2 * time.Second
	}
	if !p.created {
		grace = 0
	}
	// The kubelet takes a moment to hear of it, in which containers can still start.
	heard := p.w.upTo(time.Second)
	p.w.after(heard, func() { p.terminate(grace) })
	p.w.after(heard+grace, func() {
		if !p.nodeLost {
			p.stop()
			p.report(p.remove)
		}
	})
}

// terminate lets the script have two thirds of a grace period that is long enough to share.
func (p *simPod) terminate(grace time.Duration) {
	if p.terminated = !p.nodeLost; p.terminated && grace >= 3*time.Second {
		p.w.after(grace*2/3, func() {
			if p.playing {
				p.conclude(job.Failf(job.SystemFailure, "the pod is about to be stopped").Because(job.CauseEvicted))
			}
		})
	}
}

func (p *simPod) stop(more ...podtest.Change) {
	if p.stopped {
		return
	}
	last := podtest.StoppedFirst
	if p.created {
		last = podtest.Killed(p.result)
	}
	p.kill()
	p.reportStatus(append(more, last)...)
}

func (p *simPod) kill() {
	p.stopped, p.playing = true, false
	if p.connection != nil {
		p.connection.cut()
	}
}

func (p *simPod) remove() {
	if !p.removed {
		p.removed, p.outlived = true, p.created && !p.stopped
		p.w.tellPools(p.status)
		p.w.tell("pod %s is gone", p.object.meta.Name)
		p.w.cluster.remove(p.object)
		for _, watcher := range p.watchers {
			watcher(p.status, true)
		}
	}
}

// play starts the script, if the helper has all that it needs.
func (p *simPod) play() {
	if p.job == nil || !p.told || p.playing || p.stopped || p.result != nil {
		return
	}
	if p.canceled {
		p.conclude(job.Failf(job.Canceled, "canceled"))
		return
	}
	if p.volume != nil && p.volume.isUnfit {
		p.conclude(job.Failf(job.SystemFailure, "the disk is full").Because(job.CauseWorkspace))
		return
	}
	p.playing = true
	p.job.start(p)
	p.w.after(p.job.duration, func() {
		if p.playing {
			p.job.scriptEnded = true
			p.conclude(p.job.outcome)
		}
	})
}

func (p *simPod) conclude(failure *job.Failure) {
	if p.result == nil && !p.stopped {
		p.playing, p.result = false, &wire.Result{Failure: failure, Disrupted: p.terminated}
		p.sendReport()
	}
}

// obey is the helper's side of the stream.
func (p *simPod) obey(from *connection, command wire.Command) {
	if hello := command.Hello; hello != nil {
		if hello.Epoch < p.epoch {
			from.send(wire.Report{Refused: true})
			return
		}
		if p.connection != nil {
			p.connection.cut()
		}
		p.epoch, p.connection = hello.Epoch, from
	}
	if p.connection != from {
		p.told = p.told || command.Start
		p.play()
		return
	}
	if len(command.Plan) > 0 {
		p.job = from.run.ci
	}
	if command.Abort != nil {
		p.conclude(command.Abort)
	}
	if command.Cancel && p.playing {
		p.w.after(p.w.upTo(3*time.Second), func() { p.conclude(job.Failf(job.Canceled, "canceled")) }) // after_script
	}
	p.canceled, p.told = p.canceled || command.Cancel, p.told || command.Start
	if command.Seal != nil && p.result != nil && !p.result.Sealed {
		p.result = &wire.Result{Failure: command.Seal.Failure, Rerun: command.Seal.Rerun, Sealed: true}
	}
	if command.Hold > 0 {
		p.w.after(command.Hold, func() { p.stop() })
	}
	p.play()
	p.sendReport()
}

func (p *simPod) sendReport() {
	if p.connection != nil {
		p.connection.send(wire.Report{NeedsPlan: p.job == nil, Result: p.result})
	}
}
