package replicas

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/jobstore"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
)

func TestPeerState(t *testing.T) {
	const U, A, D = unproven, alive, dead
	for name, c := range map[string]struct {
		versions string // what each look sees
		pause    time.Duration
		wanted   []state
	}{
		"beating":             {"1234", Interval, []state{U, A, A, A}},
		"dead from the start": {"11111", Interval, []state{U, U, U, U, D}},
		"dies and comes back": {"1222223", Interval, []state{U, A, A, A, A, D, A}},
		"we were the frozen":  {"111", time.Hour, []state{U, U, U}},
		"looks in quick turn": {"1111111", time.Millisecond, []state{U, U, U, U, U, U, U}},
	} {
		var p peer
		var states []state
		for i, version := range c.versions {
			now := time.Unix(0, 0).Add(time.Duration(i) * c.pause)
			p = p.next(cluster.Leases, metav1.ObjectMeta{ResourceVersion: string(version)}, now, now)
			states = append(states, p.state)
		}
		assert.Equal(t, c.wanted, states, name)
	}
}

// site is an API server that checks no versions, with the replicas that use it and their clock.
type site struct {
	*testing.T
	now      time.Time
	objects  []object
	calls    []string
	outage   error
	group    *Group
	replicas []*testReplica
}

type testReplica struct {
	*Heartbeat
	sweeper  *Sweeper
	adopted  []string
	refuses  string // the job that it cannot adopt
	settled  bool
	lapses   int
	silenced bool
}

func newLock() sync.Locker { return &sync.Mutex{} }

func newSite(t *testing.T, objects ...object) *site {
	return &site{T: t, now: time.Unix(1000, 0), objects: objects, group: NewGroup(newLock)}
}

func (s *site) start(holder string, kind cluster.Kind) *testReplica {
	r := &testReplica{}
	r.Heartbeat = NewHeartbeat(Replica{
		API: s, Home: "ci", Runner: "runner", Holder: holder, Kind: kind, Group: s.group, Now: func() time.Time { return s.now }, NewLock: newLock,
	}, func() { r.lapses++ })
	r.sweeper = NewSweeper(r.Heartbeat, true, 1, Hooks{
		OthersHavePods: func() bool { return false }, Reaped: func(cluster.Kind, types.NamespacedName) {}, Failed: func(error) {},
		Adopt: func(_ context.Context, orphans []jobstore.Entry) (err error) {
			for _, orphan := range orphans {
				if orphan.JobID == r.refuses {
					err = errors.New("refused")
					continue
				}
				r.Hold(orphan.Name)
				r.adopted = append(r.adopted, orphan.JobID)
				s.objects[s.index(cluster.Secrets, orphan.Name.Name)].meta.Labels[pod.HolderLabel] = holder
			}
			return err
		},
	})
	s.replicas = append(s.replicas, r)
	return r
}

func (s *site) pass(d time.Duration) {
	for end := s.now.Add(d); s.now.Before(end); s.now = s.now.Add(Interval) {
		for _, r := range s.replicas {
			if !r.silenced {
				_ = r.Beat(s.Context())
				r.settled, _ = r.sweeper.Step(s.Context())
			}
		}
	}
}

func (s *site) names() string {
	var names []string
	for _, o := range s.objects {
		names = append(names, string(o.kind)+"/"+o.meta.Name)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func (s *site) index(kind cluster.Kind, name string) int {
	return slices.IndexFunc(s.objects, func(o object) bool { return o.kind == kind && o.meta.Name == name })
}

func (s *site) call(verb string, kind cluster.Kind) error {
	s.calls = append(s.calls, verb+" "+string(kind))
	return s.outage
}

func (s *site) List(_ context.Context, kind cluster.Kind, namespace, selector string) (found []metav1.ObjectMeta, err error) {
	key, _, _ := strings.Cut(selector, "=")
	for _, o := range s.objects {
		if o.kind == kind && o.meta.Namespace == namespace && o.meta.Labels[key] != "" {
			found = append(found, o.meta)
		}
	}
	return found, s.call("list", kind)
}

func (s *site) Get(_ context.Context, kind cluster.Kind, _, name string) (metav1.ObjectMeta, error) {
	return s.objects[s.index(kind, name)].meta, s.call("get", kind)
}

func (s *site) Delete(_ context.Context, kind cluster.Kind, _, name string, _ metav1.DeleteOptions) error {
	s.objects = slices.DeleteFunc(s.objects, func(o object) bool { return o.kind == kind && o.meta.Name == name })
	return s.call("delete", kind)
}

func (s *site) put(kind cluster.Kind, meta metav1.ObjectMeta) (metav1.ObjectMeta, error) {
	meta.ResourceVersion, meta.UID = fmt.Sprint(meta.Name, s.now), types.UID(meta.Name)
	s.objects = append(slices.DeleteFunc(s.objects, func(o object) bool { return o.kind == kind && o.meta.Name == meta.Name }), object{kind, meta})
	return meta, s.call("put", kind)
}

func (s *site) PutSecret(_ context.Context, secret *corev1.Secret) (metav1.ObjectMeta, error) {
	return s.put(cluster.Secrets, secret.ObjectMeta)
}

func (s *site) PutLease(_ context.Context, meta metav1.ObjectMeta, _ string, _ time.Duration) (metav1.ObjectMeta, error) {
	return s.put(cluster.Leases, meta)
}

func inNamespace(namespace, name string) types.NamespacedName {
	return types.NamespacedName{Namespace: namespace, Name: name}
}

// Replicas of the first release read and write just this.
func TestTheHeartbeatsFormat(t *testing.T) {
	s := newSite(t)
	r := s.start("a", cluster.Leases)
	r.Hold(inNamespace("ci", "job"))
	r.Hold(inNamespace("team", "job"))
	require.NoError(t, r.Leave(t.Context()))
	meta := s.objects[0].meta
	assert.Equal(t, "podrunner-a", meta.Name)
	assert.Equal(t, map[string]string{"podrunner.dev/heartbeat": "runner", "podrunner.dev/holder": "a"}, meta.Labels)
	assert.Equal(t, map[string]string{
		"podrunner.dev/time": "1970-01-01T00:16:40Z", "podrunner.dev/namespaces": "ci team", "podrunner.dev/left": "true",
	}, meta.Annotations)
}

func TestPublishAndLapse(t *testing.T) {
	s := newSite(t)
	r := s.start("a", cluster.Leases)
	require.NoError(t, r.Beat(t.Context()))
	taken, letGo := s.now, r.Hold(inNamespace("team", "job"))
	for _, namespace := range []string{"ci", "team", "team"} {
		require.NoError(t, r.Publish(t.Context(), namespace))
	}
	assert.Len(t, s.calls, 2, "only a new namespace costs a call")

	// The server may have applied a write whose answer was lost.
	letGo(true)
	s.outage = errors.New("no answer")
	require.Error(t, r.Beat(t.Context()))
	r.Hold(inNamespace("team", "job"))
	require.Error(t, r.Publish(t.Context(), "team"))

	assert.True(t, r.IntactSince(taken))
	s.pass(silence)
	assert.False(t, r.IntactSince(taken))
	s.outage = nil
	s.pass(2 * Interval)
	assert.False(t, r.IntactSince(taken), "a lapse is remembered")
	assert.True(t, r.IntactSince(s.now))
	assert.Equal(t, 1, r.lapses)
}

func TestHoldersSeeHeartbeatsOfTheOtherKind(t *testing.T) {
	for _, kinds := range [][2]cluster.Kind{{cluster.Secrets, cluster.Leases}, {cluster.Leases, cluster.Secrets}} {
		s := newSite(t, recordOf("job", "1", "a", "0", "job"))
		first := s.start("a", kinds[0])
		first.Hold(inNamespace("ci", "job"))
		second := s.start("b", kinds[1])
		s.pass(time.Hour)
		assert.Empty(t, second.adopted, kinds)

		first.silenced = true
		s.pass(silence + Interval)
		assert.Equal(t, []string{"1"}, second.adopted, kinds)
		assert.NotContains(t, s.names(), "podrunner-a", kinds)
	}
}

func TestOneIdleHeartbeatNamesTheRunnersThatAreServed(t *testing.T) {
	for _, kind := range []cluster.Kind{cluster.Leases, cluster.Secrets} {
		s := newSite(t)
		var entries []*Heartbeat
		for _, runner := range []string{"a", "b"} {
			entries = append(entries, NewHeartbeat(Replica{
				API: s, Home: "ci", Runner: runner, Holder: runner, Kind: kind, InRelease: true, Group: s.group, Now: time.Now, NewLock: newLock,
			}, func() {}))
		}
		served := func() (runners []string) {
			for _, entry := range entries {
				require.NoError(t, entry.Beat(t.Context()))
			}
			for _, runner := range []string{"a", "b", "c"} {
				if slices.ContainsFunc(s.objects, func(o object) bool { return Serves(o.meta, runner) }) {
					runners = append(runners, runner)
				}
			}
			return runners
		}
		assert.Equal(t, []string{"a", "b"}, served(), kind)
		assert.Len(t, s.objects, 1, kind)

		entries[0].Hold(inNamespace("ci", "job"))
		entries[0].Drain()
		assert.Equal(t, []string{"b"}, served(), kind)
		entries[1].Drain()
		assert.Empty(t, served(), kind)
		require.NoError(t, entries[0].Leave(t.Context()))
		require.Len(t, s.objects, 1, "the job keeps its heartbeat")
		assert.False(t, Serves(s.objects[0].meta, "a"), kind)
	}
}

func TestIdleCost(t *testing.T) {
	for name, c := range map[string]struct {
		kind           cluster.Kind
		entries, calls int
		objects        string
	}{
		"one entry with Leases":  {cluster.Leases, 1, 60, "leases/podrunner-0"},
		"forty cost no more":     {cluster.Leases, 40, 60, "leases/podrunner-0"},
		"one entry with Secrets": {cluster.Secrets, 1, 2, ""},
	} {
		s := newSite(t)
		for i := range c.entries {
			s.start(fmt.Sprint(i), c.kind)
		}
		s.pass(time.Minute)
		s.calls = nil
		s.pass(time.Minute)
		assert.Len(t, s.calls, c.calls, name)
		assert.Equal(t, c.objects, s.names(), name)
	}
}

func TestOneFailingAdoptionHoldsUpNoOther(t *testing.T) {
	s := newSite(t, recordOf("one", "1", "a", "0", "one"), recordOf("two", "2", "a", "0", "two"), podOf("over", "3", "a"))
	first := s.start("a", cluster.Leases)
	first.Hold(inNamespace("ci", "one"))
	require.NoError(t, first.Leave(t.Context()))
	first.silenced = true

	r := s.start("b", cluster.Leases)
	r.refuses = "1"
	s.pass(Interval)
	assert.True(t, r.settled)
	assert.Equal(t, "leases/podrunner-a leases/podrunner-b secrets/one secrets/two", s.names(), "the heartbeat owns the record that is left")

	r.refuses = ""
	s.pass(2 * Interval)
	assert.Equal(t, []string{"2", "1"}, r.adopted)
	assert.NotContains(t, s.names(), "podrunner-a")
}

func TestALivingRunnerSweepsWhereItHasHadJobs(t *testing.T) {
	elsewhere := func(name, home string) object {
		o := podOf(name, name, "a")
		o.meta.Namespace, o.meta.Annotations = "team", map[string]string{pod.HomeAnnotation: home}
		return o
	}
	s := newSite(t, elsewhere("undeleted", "ci"), elsewhere("foreign", "other"))
	r := s.start("a", cluster.Secrets)
	letGo := r.Hold(inNamespace("team", "undeleted"))
	s.pass(time.Minute)
	require.Contains(t, s.names(), "undeleted")

	letGo(false)
	s.pass(2 * Interval)
	assert.Equal(t, "pods/foreign", s.names())

	s.objects = append(s.objects, elsewhere("late", "ci"))
	s.pass(idleSweep)
	assert.Equal(t, "pods/foreign", s.names())
}

func TestAHeartbeatThatVanishesCallsForASweep(t *testing.T) {
	s := newSite(t, recordOf("job", "1", "a", "0", "job"))
	first := s.start("a", cluster.Leases)
	first.Hold(inNamespace("ci", "job"))
	second := s.start("b", cluster.Leases)
	s.pass(time.Minute)

	first.silenced = true
	require.NoError(t, s.Delete(t.Context(), cluster.Leases, "ci", "podrunner-a", metav1.DeleteOptions{}))
	s.pass(Interval)
	assert.Equal(t, []string{"1"}, second.adopted)
}

func TestARecordThatLandsAfterItsWritersDeathIsFoundSoon(t *testing.T) {
	s := newSite(t)
	first, second := s.start("a", cluster.Leases), s.start("b", cluster.Leases)
	s.pass(time.Minute)
	first.silenced = true
	s.pass(2 * silence)
	require.NotContains(t, s.names(), "podrunner-a")

	s.objects = append(s.objects, recordOf("job", "1", "a", "0", "job"))
	s.pass(secondSweep)
	assert.Equal(t, []string{"1"}, second.adopted)
}
