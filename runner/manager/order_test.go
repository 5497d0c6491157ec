package manager

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/executors"
	standin "github.com/podrunner/gitlab-runner/test/gitlab"
)

func (w *world) order(identity string, order executors.Order) {
	w.cluster.edit(func() { w.cluster.orders = map[string]executors.Order{identity: order} })
	w.sleep(executors.OrderInterval)
}

func (w *world) warmPools() (sizes []int) {
	for i, state := range w.cluster.states() {
		if state == "open" {
			sizes = append(sizes, w.cluster.executors[i].options.Runner.Kubernetes.WarmPool.Size)
		}
	}
	return sizes
}

func TestADrainHoldsForEveryReplicaUntilItIsWithdrawn(t *testing.T) {
	for _, id := range []int64{1, 0} {
		inWorld(t, standin.Options{LongPoll: 50 * time.Second}, func(w *world) {
			identity, entry := Identity(w.gitlab.URL, id, token), w.entry(token, "kubernetes.warm_pool.size = 2")
			running := w.queue(100)
			first := w.start("concurrent = 2", entry)
			w.order(identity, executors.Drain)
			w.start("concurrent = 2", entry)
			w.sleep(5 * time.Second)

			late := w.queue(1)
			w.passedWhole(running, 100)
			w.sleep(time.Minute)
			assert.Equal(w, "pending", late.Status())
			assert.Equal(w, []int{0, 0}, w.warmPools())
			status := first.Status().Runners[0]
			assert.True(w, status.Drained)
			assert.NoError(w, status.Problem)

			w.order(identity, executors.TakeJobs)
			w.passedWhole(late, 1)
			w.sleep(time.Minute)
			assert.Equal(w, []int{2, 2}, w.warmPools())
			assert.Empty(w, w.complaints())
		})
	}
}

func TestADrainedReplicaTakesJobsOver(t *testing.T) {
	inWorld(t, standin.Options{}, func(w *world) {
		j := w.queue(100)
		first := w.start(w.entry(token))
		w.order(Identity(w.gitlab.URL, 1, token), executors.Drain)
		w.stop(first, HandOver)
		w.start(w.entry(token))
		w.passedWhole(j, 100)
	})
}

func TestNoJobIsTakenBeforeTheOrderIsKnown(t *testing.T) {
	inWorld(t, standin.Options{}, func(w *world) {
		w.cluster.unreadableOrders = errors.New("no answer")
		w.order(Identity(w.gitlab.URL, 1, token), executors.Drain)
		j := w.queue(1)
		m := w.start(w.entry(token))
		w.sleep(time.Minute)
		require.ErrorContains(w, m.Status().Runners[0].Problem, "no answer")

		w.cluster.edit(func() { w.cluster.unreadableOrders = nil })
		w.sleep(time.Minute)
		assert.Equal(w, "pending", j.Status())
		assert.True(w, m.Status().Runners[0].Drained)
	})
}

func TestAStopOutlastsItsOrder(t *testing.T) {
	inWorld(t, standin.Options{}, func(w *world) {
		w.start(w.entry(token))
		w.order(Identity(w.gitlab.URL, 1, token), executors.Stop)
		w.order("", executors.TakeJobs)
		j := w.queue(1)
		w.sleep(time.Minute)
		assert.Equal(w, "pending", j.Status())
		assert.Equal(w, []string{"closed"}, w.cluster.states())
	})
}

func TestJobsInAPreviousNamespaceAreTakenOver(t *testing.T) {
	inWorld(t, standin.Options{}, func(w *world) {
		j := w.queue(100)
		w.stop(w.start(w.entry(token, "kubernetes.namespace = 'old'")), HandOver)

		w.options.PreviousNamespaces = []string{"old", "new"}
		m := w.start("concurrent = 9", w.entry(token, "kubernetes.namespace = 'new'"))
		assert.Len(w, m.Status().Runners, 1)
		for range 4 {
			later := w.queue(10)
			w.sleep(4 * time.Second)
			w.cluster.edit(func() { assert.Equal(w, "new", w.cluster.pods[later.ID].namespace) })
		}
		w.passedWhole(j, 100)
	})
}

func TestSettingsThatFailEveryJobTakeNone(t *testing.T) {
	inWorld(t, standin.Options{}, func(w *world) {
		entry := w.entry(token, "feature_flags.FF_USE_ADVANCED_POD_SPEC_CONFIGURATION = true", "kubernetes.pod_spec = [{name = 'a', patch_path = 'patch.yaml'}]")
		running := w.queue(100)
		w.stop(w.start(entry), HandOver)

		w.cluster.misconfigured = errors.New("2GB")
		waiting := w.queue(1)
		m := w.start("concurrent = 2", entry)
		w.passedWhole(running, 100)
		assert.Equal(w, "pending", waiting.Status())
		assert.True(w, m.Status().Runners[0].Misconfigured)
		w.complainedOnce("2GB")

		w.cluster.edit(func() { w.cluster.misconfigured = nil })
		w.passedWhole(waiting, 1)

		// A patch's file can break with no reload.
		w.cluster.edit(func() { w.cluster.misconfigured = errors.New("broken") })
		w.sleep(time.Second)
		waiting = w.queue(1)
		w.sleep(time.Minute)
		assert.Equal(w, "pending", waiting.Status())
	})
}

func TestAStopOfOneReleaseLeavesAnother(t *testing.T) {
	inWorld(t, standin.Options{}, func(w *world) {
		for _, release := range []string{"blue", "green"} {
			w.options.Release = release
			w.start(w.entry(token))
			w.sleep(time.Second)
		}
		w.order(executors.InRelease(Identity(w.gitlab.URL, 1, token), "blue"), executors.Stop)
		w.passedWhole(w.queue(1), 1)
		w.sleep(time.Minute)
		assert.Equal(w, []string{"closed", "open"}, w.cluster.states())
	})
}
