package simulation

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/jobstore"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/lifecycle"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus/podtest"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/workspaces"
)

// volume is the disk of one claim. It lets any number of pods mount it, as a ReadWriteOnce disk does on one node.
type volume struct {
	bound                              bool
	neverBinds, neverAttaches, isUnfit bool
	// users are the pods whose containers have started on it.
	users []*simPod
}

// drawWorkspaces gives some histories a pool that is smaller than their jobs want.
func (w *world) drawWorkspaces() {
	if w.chance(0.3) {
		w.workspaces = config.Workspaces{Size: "1Gi", Max: new(1 + w.random.IntN(2))}
		if w.chance(0.2) {
			w.workspaces.IdleTimeout = 30 * time.Second
		}
	}
}

// inWave has jobs come together, so that replicas race for claims.
func (w *world) inWave() time.Duration {
	return time.Duration(1+w.random.IntN(3))*15*time.Second + w.upTo(50*time.Millisecond)
}

func (p *process) ListClaims(_ context.Context, namespace, selector string) (claims []corev1.PersistentVolumeClaim, err error) {
	err = p.call(false, func() error {
		for _, o := range p.w.cluster.matching(cluster.Claims, namespace, selector) {
			claim := corev1.PersistentVolumeClaim{ObjectMeta: o.meta}
			if o.volume.bound {
				claim.Status.Phase = corev1.ClaimBound
			}
			claims = append(claims, claim)
		}
		return nil
	})
	return claims, err
}

func (p *process) PutClaim(_ context.Context, claim *corev1.PersistentVolumeClaim) error {
	w := p.w
	return p.call(true, func() error {
		o, err := w.cluster.put(cluster.Claims, claim.ObjectMeta, nil)
		if err != nil {
			return err
		}
		w.tell("%s writes %s: %v", p.name, claim.Name, claim.Annotations)
		if o.volume == nil {
			o.volume = &volume{neverBinds: w.fault("a claim does not bind", w.odds.volume)}
		}
		if count := len(w.cluster.matching(cluster.Claims, home, workspaces.RunnerLabel)); count > w.workspaces.EffectiveMax() {
			w.violation("there are %d workspaces", count)
		}
		return nil
	})
}

// deleteClaim keeps it for as long as a pod on a node names it.
func (m *model) deleteClaim(o *object) {
	o.meta.DeletionTimestamp = &metav1.Time{Time: m.w.now}
	m.touch(o)
	var look func()
	look = func() {
		if slices.ContainsFunc(m.objects, func(other *object) bool {
			return other.pod != nil && other.pod.claim == o.meta.Name && other.pod.status.Spec.NodeName != ""
		}) {
			m.w.after(2*time.Second, look)
		} else {
			m.remove(o)
		}
	}
	m.w.after(m.w.upTo(300*time.Millisecond), look)
}

// claimNow is whichever claim has the name that the pod was made with.
func (p *simPod) claimNow() *object {
	return p.w.cluster.find(cluster.Claims, types.NamespacedName{Namespace: home, Name: p.claim})
}

// bind is the scheduler's part.
func (p *simPod) bind() bool {
	o := p.claimNow()
	if o == nil || o.meta.DeletionTimestamp != nil || o.volume.neverBinds {
		if len(p.status.Status.Conditions) == 0 {
			p.show(podtest.Condition(corev1.PodScheduled, corev1.ConditionFalse, "Unschedulable", "no volume"))
		}
		return false
	}
	if !o.volume.bound {
		o.volume.bound = true
		p.w.cluster.touch(o)
	}
	return true
}

// attach is the kubelet's part. It cannot read the claims of a pod that is gone.
func (p *simPod) attach() bool {
	o := p.claimNow()
	if o == nil || p.removed {
		return false
	}
	v := o.volume
	if v.neverAttaches = v.neverAttaches || p.w.fault("a volume does not attach", p.w.odds.volume); v.neverAttaches {
		return false
	}
	p.volume, v.isUnfit = v, v.isUnfit || p.w.fault("a volume is full", p.w.odds.volume)
	return true
}

// useVolume judges a pod whose containers start. They need no word from a runner to touch its files.
func (p *simPod) useVolume() {
	name := p.object.meta.Name
	for _, other := range p.volume.users {
		switch {
		case other.secretOf.owner != p.secretOf.owner:
			p.w.violation("pod %s has the workspace of another project or trust level", name)
		case !other.stopped || !other.removed:
			p.w.violation("the pods %s and %s have one workspace", other.object.meta.Name, name)
		case other.outlived:
			p.w.violation("pod %s has the workspace of one that was deleted by force", name)
		}
	}
	if len(p.volume.users) > 0 {
		p.w.reuses++
	}
	p.volume.users = append(p.volume.users, p)
}

// keepWorkspaces stands for the executor's loop.
func (p *process) keepWorkspaces() {
	w := p.w
	if !w.workspaces.Enabled() {
		return
	}
	p.pool = workspaces.New(workspaces.Config{
		API: p, Settings: w.workspaces, Home: home, Runner: identity, Holder: p.name, Now: func() time.Time { return w.now },
		Sleep:   func(_ context.Context, d time.Duration) bool { w.sleep(d); return true },
		Removed: func(c workspaces.Claim, why string) { w.tell("%s has removed %s: %s", p.name, c.Object.Name, why) },
	})
	p.tidying = &lock{w: w}
	p.tidy()
}

func (p *process) tidy() {
	p.w.start(p, func() {
		p.tidying.Lock()
		defer p.tidying.Unlock()
		next, _ := p.pool.Tidy(context.Background())
		p.tidies++
		last := p.tidies
		p.after(next, func() {
			if p.tidies == last {
				p.tidy()
			}
		})
	})
}

// tellPools is each replica's watch.
func (w *world) tellPools(last *corev1.Pod) {
	for _, p := range w.runners {
		if p.pool != nil && !w.now.Before(w.apiDown) && !w.now.Before(p.cutOff) && !w.fault("an event is dropped", w.odds.watch) {
			p.after(w.upTo(200*time.Millisecond), func() {
				if p.pool.PodGone(last) {
					p.tidy()
				}
			})
		}
	}
}

func (r *run) claimWorkspace(j jobstore.Job) lifecycle.Event {
	taken, err := r.p.pool.Take(context.Background(), workspaces.Request{WorkspaceRequest: job.WorkspaceRequest{Owner: r.ci.owner}, Pod: j.Pod})
	if err != nil {
		return lifecycle.CallDone{}
	}
	r.job.Workspace, r.workspace = &taken, taken
	return lifecycle.WorkspaceClaimed{}
}

func (r *run) askIfMounted() (event lifecycle.Event) {
	event = lifecycle.CallDone{}
	_ = r.p.call(false, func() error {
		if o := r.w.cluster.find(cluster.Pods, r.current().name); o != nil && o.pod.volume != nil {
			event = lifecycle.VolumesMounted{}
		}
		return nil
	})
	return event
}

// mayStay is for a claim at the end of a history.
func (w *world) mayStay(claim *object) bool {
	return workspaces.ClaimOf(&corev1.PersistentVolumeClaim{ObjectMeta: claim.meta}).Free() && w.workspaces.IdleTimeout == 0
}
