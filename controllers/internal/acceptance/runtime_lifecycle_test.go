//go:build controlplane && linux

package acceptance

import (
	"net/http"
	"testing"

	gardener "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	runtimev1 "github.com/podrunner/gitlab-runner/controllers/api/runtime/v1"
)

func TestOnlyACurrentResultCounts(t *testing.T) {
	t.Parallel()
	g := newGarden(t).start()
	c := g.provision(g.example("ci"))

	c.update(growBuilds)
	c.await(updating)
	c.holds(updating)
	shoot := c.shoot()
	assert.Equal(t, gardener.LastOperationStateSucceeded, shoot.Status.LastOperation.State)
	assert.Less(t, shoot.Status.ObservedGeneration, shoot.Generation)

	c.work(gardener.LastOperationStateError)
	c.holds(updating)
	c.succeed()
	c.await(updated)

	// The Shoot has these zones already, so Gardener has nothing to do and reports nothing.
	c.update(func(s *runtimev1.Shoot) { s.Provider.Workers[0].Zones = []string{"eu-west-1b", "eu-west-1a"} })
	c.awaitApplied()
	c.holds(updated)
	assert.Equal(t, shoot.Generation, c.shoot().Generation)
}

func TestGardenerGivesUp(t *testing.T) {
	t.Parallel()
	g := newGarden(t).start()
	c := g.create(g.example("ci"))
	c.await(creating)

	c.fail(gardener.ErrorInfraQuotaExceeded)
	c.await(row{"Pending", "Provisioned", "Unknown", "Pending", "Shoot creation in progress ERR_INFRA_QUOTA_EXCEEDED"})
	c.work(gardener.LastOperationStateFailed)
	c.await(row{"Failed", "Provisioned", "False", "CreationErr", "Shoot creation failed"})
	c.assertNoClock()
	c.succeed()
	c.await(created)

	c.update(growBuilds)
	c.await(updating)
	c.fail(gardener.ErrorInfraUnauthorized)
	c.await(row{"Failed", "Provisioned", "False", "ProcessingErr", "ERR_INFRA_UNAUTHORIZED"})
	c.assertNoClock()
	awaitEvent(t, c.runtime(), "Warning", "ProcessingErr", "ERR_INFRA_UNAUTHORIZED")
}

func TestGardenerRefusesCalls(t *testing.T) {
	t.Parallel()
	g := newGarden(t).start()

	g.apiProxy.forbid(http.MethodPost, "/shoots")
	c := g.create(g.example("ci"))
	c.await(row{"Failed", "Provisioned", "False", "GardenerErr", "Gardener API create error: not today"})
	assert.Equal(t, []string{deletionHook}, c.runtime().Finalizers, "the finalizer comes before the Shoot")
	c.assertFreshClock("provisioning")
	g.apiProxy.allowAll()
	c.await(creating)
	c.succeed()
	c.await(created)

	g.apiProxy.forbid(http.MethodPatch, "/shoots/ci")
	c.update(growBuilds)
	c.awaitFailure("ProcessingErr", "", "not today")
	g.apiProxy.refuseIf(func(c call) bool { return c.method == http.MethodPatch }, http.StatusConflict, metav1.StatusReasonConflict)
	c.await(updating)
	c.holds(updating)
	g.apiProxy.allowAll()
	c.awaitApplied()
	c.succeed()
	c.await(updated)

	c.update(func(s *runtimev1.Shoot) { s.Provider.AdditionalWorkers[0].Maximum = 5000 })
	c.awaitFailure("ProcessingErr", "", "should be less than or equal to 1000")
	writes := g.writes()
	c.settle()
	assert.Equal(t, writes, g.writes(), "an invalid patch is not sent again")
	c.assertNoClock()

	g.apiProxy.forbid(http.MethodDelete, "/shoots/ci")
	c.delete()
	c.await(row{"Failed", "Deprovisioned", "False", "GardenerShootDeleted", "Gardener API shoot delete error"})
	g.apiProxy.allowAll()
	c.awaitShootDeletion()
}

func TestDeletionIgnoresHibernation(t *testing.T) {
	t.Parallel()
	g := newGarden(t).start()
	for name, asleep := range map[string]bool{"awake": false, "asleep": true} {
		c := g.provision(g.example(name))
		c.wishSleep(asleep)
		c.succeed()

		c.delete()
		c.awaitShootDeletion()
		c.begin()
		c.holds(deleting)
		shoot := c.shoot()
		assert.Equal(t, "true", shoot.Annotations["confirmation.gardener.cloud/deletion"])
		assert.Equal(t, asleep, *shoot.Spec.Hibernation.Enabled)
		assert.Equal(t, 1, g.apiProxy.count(http.MethodDelete, "/shoots/"+name))
		assert.Equal(t, []string{deletionHook}, c.runtime().Finalizers)

		c.release()
		c.awaitGone()
	}
}

func TestMissingAPIIsNotAMissingShoot(t *testing.T) {
	t.Parallel()
	g := newGarden(t).start()
	c := g.provision(g.example("ci"))

	g.apiProxy.refuseIf(func(call) bool { return true }, http.StatusNotFound, metav1.StatusReasonNotFound)
	c.delete()
	c.await(row{"Failed", "Deprovisioned", "False", "GardenerShootDeleted", "Gardener API shoot delete error"})
	c.settle()
	assert.Equal(t, []string{deletionHook}, c.runtime().Finalizers)
	g.apiProxy.allowAll()
	c.awaitShootDeletion()
}

func TestAnotherRuntimesShootIsNeverTouched(t *testing.T) {
	t.Parallel()
	g := newGarden(t).start()
	owner := g.example("ci")
	owner.Labels = map[string]string{"kyma-project.io/runtime-id": "1234"}
	before := g.provision(owner).shoot()
	assert.Equal(t, "1234", before.Annotations[runtimeIDKey])

	rival := g.create(g.example("rival", growBuilds, func(s *runtimev1.Shoot) { s.Name = "ci" }))
	rival.awaitFailure("ProcessingErr", "The Shoot does not belong to this Runtime", `is "1234"`)
	rival.delete()
	rival.awaitGone()
	assert.Equal(t, before, g.cluster("ci").shoot())
	assert.Equal(t, 1, g.writes())
}

func (c cluster) awaitDirty(want string) {
	c.t.Helper()
	eventually(c.t, func(t *assert.CollectT) { assert.Equal(t, want, reread(t, c.runtimeKey).Labels[dirtyKey]) })
}

func TestUpdateOfASleepingShootIsDeferred(t *testing.T) {
	t.Parallel()
	g := newGarden(t).start()
	for name, doze := range map[string]func(cluster){
		"spec":   func(c cluster) { c.wishSleep(true) },
		"both":   func(c cluster) { c.wishSleep(true); c.succeed() },
		"status": func(c cluster) { c.wishSleep(true); c.succeed(); c.wishSleep(false) },
	} {
		c := g.provision(g.example(name))
		doze(c)
		c.settle()
		before, writes := c.runtime(), g.writes()
		assert.NotContains(t, before.Labels, dirtyKey, "there is nothing to apply yet")

		c.update(growBuilds)
		c.awaitDirty("true")
		c.settle()
		assert.Equal(t, writes, g.writes())
		assert.Equal(t, before.Status, c.runtime().Status)
		c.assertNoClock()
		awaitEvent(t, before, "Warning", "ShootOutOfSync", "out of sync")
	}
	assert.NotEmpty(t, g.controller.lines(func(l line) bool { return l.Level == "WARN" && l.Reason == "ShootOutOfSync" }))
}

func TestDirtyRuntimeCatchesUpAfterWaking(t *testing.T) {
	t.Parallel()
	g := newGarden(t).start()
	c := g.provision(g.example("ci"))
	c.wishSleep(true)
	c.succeed()
	c.update(growBuilds)
	c.awaitDirty("true")
	c.update(growBuilds)
	c.settle()
	setHealth := func(status gardener.ConditionStatus) {
		editStatus(t, c.shootKey, func(shoot *gardener.Shoot) {
			shoot.Status.Conditions = []gardener.Condition{{Type: gardener.ShootEveryNodeReady, Status: status}}
		})
	}

	c.wishSleep(false)
	c.succeed()
	c.await(updating)
	c.assertFreshClock("upgrade")
	assert.EqualValues(t, 22, c.shoot().Spec.Provider.Workers[1].Maximum)

	setHealth(gardener.ConditionFalse)
	c.succeed()
	c.await(updated)
	c.holds(updated)
	assert.Equal(t, "true", c.runtime().Labels[dirtyKey], "the Shoot is not healthy yet")
	setHealth(gardener.ConditionTrue)
	c.awaitDirty("")
}

func TestShootFallsAsleepDuringAnUpgrade(t *testing.T) {
	t.Parallel()
	g := newGarden(t).start()
	c := g.provision(g.example("ci"))
	c.update(growBuilds)
	c.await(updating)
	writes := g.writes()

	c.wishSleep(true)
	c.await(updated)
	c.assertNoClock()
	c.succeed()
	c.holds(updated)
	assert.Equal(t, "true", c.runtime().Labels[dirtyKey])

	c.wishSleep(false)
	c.succeed()
	c.awaitDirty("")
	c.holds(updated)
	assert.Equal(t, writes, g.writes())
}
