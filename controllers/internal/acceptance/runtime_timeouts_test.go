//go:build controlplane && linux

package acceptance

import (
	"net/http"
	"testing"
	"time"

	gardener "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	runtimev1 "github.com/podrunner/gitlab-runner/controllers/api/runtime/v1"
)

// operations can each be brought to the point where the controller waits for Gardener.
var operations = []struct {
	name              string
	timeout           time.Duration
	waiting, timedOut row
	start             func(g *garden, name string) cluster
}{
	{"provisioning", time.Hour, creating, creationTimedOut, func(g *garden, name string) cluster {
		return g.create(g.example(name))
	}},
	{"upgrade", 2 * time.Hour, updating, upgradeTimedOut, func(g *garden, name string) cluster {
		c := g.provision(g.example(name))
		c.update(growBuilds)
		return c
	}},
	{"deprovisioning", 150 * time.Minute, deleting, deletionTimedOut, func(g *garden, name string) cluster {
		c := g.provision(g.example(name))
		c.delete()
		return c
	}},
}

// overrun leaves a cluster timed out in the operation of that name.
func (g *garden) overrun(name string) cluster {
	g.t.Helper()
	for _, op := range operations {
		if op.name == name {
			c := op.start(g, "ci")
			c.await(op.waiting)
			c.begin()
			c.age(op.timeout)
			c.await(op.timedOut)
			return c
		}
	}
	panic("no operation " + name)
}

func (c cluster) deleteStamp() {
	edit(c.t, c.runtimeKey, func(rt *runtimev1.Runtime) { delete(rt.Annotations, startedKey) })
}

func TestTimeoutsAreOffByDefault(t *testing.T) {
	t.Parallel()
	g := newGarden(t)
	bare := *g.identity
	bare.args = []string{"runtime"}
	g.identity = &bare
	g.start()

	for _, op := range operations {
		c := op.start(g, op.name)
		c.await(op.waiting)
		c.assertNoClock()

		edit(t, c.runtimeKey, func(rt *runtimev1.Runtime) {
			rt.Annotations = map[string]string{startedKey: "2001-01-01T00:00:00Z", operationKey: op.name + "/1"}
		})
		c.holds(op.waiting)
		c.assertNoClock()
	}
}

func TestEachOperationObeysItsOwnTimeoutAcrossRestarts(t *testing.T) {
	t.Parallel()
	for _, op := range operations {
		t.Run(op.name, func(t *testing.T) {
			t.Parallel()
			g := newGarden(t).start()
			c := op.start(g, "ci")
			c.await(op.waiting)
			c.assertFreshClock(op.name)
			c.begin()
			writes := g.writes()

			c.age(op.timeout - 10*time.Minute)
			stamps := c.runtime().Annotations
			g.controller.kill()
			g.start()
			c.holds(op.waiting)
			assert.Equal(t, stamps, c.runtime().Annotations, "polls and restarts must not move the stamp")

			g.controller.kill()
			c.age(op.timeout)
			stamps = c.runtime().Annotations
			g.start()
			c.await(op.timedOut)

			c.succeed()
			c.holds(op.timedOut)
			assert.Equal(t, stamps, c.runtime().Annotations)
			assert.Equal(t, writes, g.writes())
		})
	}
}

func TestTimeoutComesWithoutAPoll(t *testing.T) {
	t.Parallel()
	g := newGarden(t).start("--provisioning-timeout=2s", "--creation-poll-interval=1h", "--retry-interval=1h", "--resync-interval=1h")
	c := g.create(g.example("ci"))
	c.await(creationTimedOut)
	awaitEvent(t, c.runtime(), "Warning", "ShootCreationTimeout", "Shoot creation timeout")
}

func TestFinishedOperationBeatsTheDeadline(t *testing.T) {
	t.Parallel()
	g := newGarden(t).start()
	c := g.create(g.example("ci"))
	c.await(creating)
	g.controller.kill()
	c.age(24 * time.Hour)
	c.succeed()
	g.start()
	c.await(created)
}

func TestTimeoutComesWhileGardenerIsDown(t *testing.T) {
	t.Parallel()
	g := newGarden(t).start()
	c := g.create(g.example("ci"))
	c.await(creating)
	g.apiProxy.refuseIf(func(call) bool { return true }, http.StatusServiceUnavailable, metav1.StatusReasonServiceUnavailable)
	c.holds(creating)
	c.age(time.Hour)
	c.await(creationTimedOut)
}

func TestDeletingTheStampRetriesAnUpgrade(t *testing.T) {
	t.Parallel()
	g := newGarden(t).start()
	c := g.overrun("upgrade")
	edit(t, c.shootKey, func(shoot *gardener.Shoot) { shoot.Spec.Provider.Workers[1].Maximum = 3 })
	c.fail(gardener.ErrorInfraQuotaExceeded)

	// The annotation alone must trigger the pass, and the request must outlast a refusal and a restart.
	g.controller.kill()
	reads := g.apiProxy.count(http.MethodGet, "/shoots/ci")
	g.start("--resync-interval=1h")
	eventually(t, func(t *assert.CollectT) { assert.Greater(t, g.apiProxy.count(http.MethodGet, "/shoots/ci"), reads) })
	g.apiProxy.forbid(http.MethodPatch, "/shoots/ci")
	c.deleteStamp()
	c.awaitFailure("ProcessingErr", "", "not today")
	c.assertFreshClock("upgrade")
	g.controller.kill()
	g.apiProxy.allowAll()
	g.start()

	eventually(t, func(t *assert.CollectT) {
		assert.EqualValues(t, 21, reread(t, c.shootKey).Spec.Provider.Workers[1].Maximum)
	})
	c.holds(updating)
	assert.NotContains(t, c.shoot().Annotations, gardenerOperation, "a change of the spec resumes a failed Shoot by itself")
	c.succeed()
	c.await(updated)
	c.assertNoClock()
}

func TestRecoveryAsksGardenerToRetryAFailedShoot(t *testing.T) {
	t.Parallel()
	for _, op := range operations {
		t.Run(op.name, func(t *testing.T) {
			t.Parallel()
			g := newGarden(t).start()
			c := g.overrun(op.name)
			c.fail(gardener.ErrorInfraUnauthenticated)
			generation := c.shoot().Generation

			c.deleteStamp()
			c.await(op.waiting)
			c.assertFreshClock(op.name)
			writes := g.writes()
			c.holds(op.waiting)
			assert.Equal(t, writes, g.writes())
			assert.Equal(t, "retry", c.shoot().Annotations[gardenerOperation])
			assert.Equal(t, generation, c.shoot().Generation)

			if op.waiting == deleting {
				c.release()
				c.awaitGone()
				return
			}
			c.succeed()
			eventually(t, func(t *assert.CollectT) { assert.EqualValues(t, "Ready", reread(t, c.runtimeKey).Status.State) })
		})
	}
}

func TestNewWorkAfterATimeoutHasItsOwnClock(t *testing.T) {
	t.Parallel()
	g := newGarden(t).start()
	c := g.overrun("upgrade")

	c.update(growBuilds)
	c.await(updating)
	c.assertFreshClock("upgrade")
	assert.EqualValues(t, 22, c.shoot().Spec.Provider.Workers[1].Maximum)

	c.age(24 * time.Hour)
	c.await(upgradeTimedOut)
	c.delete()
	c.awaitShootDeletion()
	c.assertFreshClock("deprovisioning")
}

func TestShootThatVanishesAfterTheTimeoutFreesItsRuntime(t *testing.T) {
	t.Parallel()
	g := newGarden(t).start()
	c := g.overrun("deprovisioning")
	c.holds(deletionTimedOut)
	assert.Equal(t, []string{deletionHook}, c.runtime().Finalizers)

	c.release()
	c.awaitGone()
}
