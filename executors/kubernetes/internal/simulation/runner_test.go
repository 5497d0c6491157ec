package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/jobstore"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/lifecycle"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/replicas"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/workspaces"
)

const home, identity = "ci", "runner"

// process is one life of a replica. It stands for the manager, and for the executor's wiring.
type process struct {
	w    *world
	name string
	slot int
	kind cluster.Kind
	// blind means that its Role does not let it see Leases.
	blind, keepsWarm bool

	heartbeat *replicas.Heartbeat
	store     jobstore.Store
	runs      []*run
	warm      *simPod
	letWarmGo func(bool)
	names     int
	pool      *workspaces.Pool
	tidying   *lock
	tidies    int

	wentElsewhere                bool
	ready, leaving, dead, frozen bool
	cutOff                       time.Time
	// troubled means that others may rightly have taken it for dead.
	troubled bool
	waiting  []func()
}

func (w *world) startProcess(like process) {
	w.count++
	p := &process{w: w, name: fmt.Sprint("r", like.slot, "-", w.count), slot: like.slot, kind: like.kind, blind: like.blind, keepsWarm: like.keepsWarm}
	w.tell("%s starts, with %s", p.name, p.kind)
	w.runners = append(w.runners, p)
	newLock := func() sync.Locker { return &lock{w: w} }
	p.heartbeat = replicas.NewHeartbeat(replicas.Replica{
		API: p, Home: home, Runner: identity, Holder: p.name, Kind: p.kind,
		Group: replicas.NewGroup(newLock), Now: func() time.Time { return w.now }, NewLock: newLock,
	}, func() { p.tellRuns(lifecycle.Lapsed{}) })
	p.store = jobstore.Store{API: p, Heartbeat: p.heartbeat, Home: home, Runner: identity, Holder: p.name}
	sweeper := replicas.NewSweeper(p.heartbeat, true, 1, replicas.Hooks{
		Adopt: p.adoptAll, OthersHavePods: p.othersHavePods,
		Reaped: func(cluster.Kind, types.NamespacedName) {}, Failed: func(err error) { w.tell("%s: the sweep failed: %v", p.name, err) },
	})
	// Clocks differ, so replicas beat at different moments.
	offset := w.upTo(replicas.Interval)
	repeat := func(do func()) {
		w.start(p, func() {
			for !p.closed() {
				do()
				w.sleep(replicas.UntilNextBeat(w.now.Add(offset)))
			}
		})
	}
	repeat(func() { _ = p.heartbeat.Beat(context.Background()) })
	repeat(func() {
		settled, _ := sweeper.Step(context.Background())
		p.ready = p.ready || settled
	})
	p.refill()
	p.keepWorkspaces()
}

func (p *process) after(d time.Duration, do func()) { p.w.schedule(p, p.w.now.Add(d), do) }

func (p *process) newName(stem string) string {
	p.names++
	return stem + p.name + "-" + strconv.Itoa(p.names)
}

func (p *process) tellRuns(event lifecycle.Event) {
	for _, r := range p.runs {
		p.after(0, func() { r.handle(event) })
	}
}

// mayFail is called after each action and each write.
func (p *process) mayFail() {
	switch w := p.w; {
	case p.dead:
	case w.fault("a runner crashes", w.odds.crash):
		p.exit()
	case !p.frozen && w.fault("a runner freezes", w.odds.freeze):
		w.tell("%s is frozen", p.name)
		p.frozen, p.troubled = true, true
		w.after(w.upTo(29*time.Second), func() {
			w.tell("%s thaws", p.name)
			for _, do := range p.waiting {
				p.after(0, do)
			}
			p.frozen, p.waiting = false, nil
		})
	}
}

func (p *process) exit() {
	p.w.tell("%s ends", p.name)
	p.dead = true
	if !p.leaving {
		p.w.after(p.w.upTo(20*time.Second), func() { p.w.startProcess(*p) })
	}
}

// handOver is SIGTERM in a rollout.
func (p *process) handOver() {
	w := p.w
	w.tell("%s hands over", p.name)
	w.after(w.upTo(10*time.Second), func() { w.startProcess(*p) })
	p.leaving = true
	p.heartbeat.Drain()
	p.tellRuns(lifecycle.HandOver{})
	w.start(p, func() {
		for began := w.now; len(p.runs) > 0 && w.now.Sub(began) < 30*time.Second; {
			w.sleep(100 * time.Millisecond)
		}
		p.runs = nil
		_ = p.heartbeat.Leave(context.Background())
		p.exit()
	})
}

func (p *process) closed() bool { return p.leaving && len(p.runs) == 0 }

func (p *process) othersHavePods() bool {
	return slices.ContainsFunc(p.w.cluster.objects, func(o *object) bool {
		return o.pod != nil && o.meta.Namespace == home && o.meta.Labels[pod.HolderLabel] != p.name && !p.heartbeat.Holds(jobstore.NameOf(o.meta))
	})
}

func (p *process) adoptAll(ctx context.Context, orphans []jobstore.Entry) (err error) {
	for _, orphan := range orphans {
		j, unread := p.store.Load(ctx, orphan)
		if unread != nil {
			if !errors.Is(unread, jobstore.ErrGone) {
				err = unread
			}
			continue
		}
		r := p.newRun(j)
		if r.job, unread = p.store.Claim(ctx, j); unread != nil {
			r.letGo(false)
			err = unread
			continue
		}
		r.state = lifecycle.Resume(r.job, r.watched(), p.w.now)
		if !p.closed() {
			r.resume()
		}
	}
	return err
}

// refill starts a warm pod.
func (p *process) refill() {
	if !p.keepsWarm {
		return
	}
	meta := metav1.ObjectMeta{
		Namespace: home, Name: p.newName("warm-"),
		Labels: map[string]string{pod.RunnerLabel: identity, pod.HolderLabel: p.name, pod.WarmLabel: "true"},
	}
	letGo := p.heartbeat.Hold(jobstore.NameOf(meta))
	p.w.start(p, func() {
		var warm *simPod
		if p.heartbeat.Publish(context.Background(), home) != nil ||
			p.call(true, func() (err error) { warm, err = p.w.cluster.createPod(meta, nil, false, ""); return err }) != nil {
			letGo(false)
			return
		}
		p.warm, p.letWarmGo = warm, letGo
	})
}
