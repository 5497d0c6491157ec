//go:build controlplane && linux

package acceptance

import (
	"net/http"
	"testing"
	"time"

	gardener "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	runtimev1 "github.com/podrunner/gitlab-runner/controllers/api/runtime/v1"
)

const callFailed = "GardenerCallFailed"

func withImage(name, version string) func(*runtimev1.Shoot) {
	return func(s *runtimev1.Shoot) {
		s.Provider.Workers[0].Machine.Image = &gardener.ShootMachineImage{Name: name, Version: &version}
	}
}

func (c cluster) awaitFailedCall(reason, cause string) {
	c.t.Helper()
	eventually(c.t, func(t *assert.CollectT) {
		got := rowOf(reread(t, c.runtimeKey), callFailed)
		assert.Equal(t, []string{callFailed, "True", reason}, got[1:4])
		assert.Contains(t, got[4], cause)
	})
}

func (c cluster) awaitNoFailedCall() {
	c.t.Helper()
	eventually(c.t, func(t *assert.CollectT) {
		assert.Nil(t, meta.FindStatusCondition(reread(t, c.runtimeKey).Status.Conditions, callFailed))
	})
}

func TestWhatTheCloudProfileLacksShowsInTheStatus(t *testing.T) {
	t.Parallel()
	g := newGarden(t).start()
	c := g.provision(g.example("ci"))
	accepted := c.runtime().Spec.Shoot
	for cause, change := range map[string]func(*runtimev1.Shoot){
		"lacks that machine type":            func(s *runtimev1.Shoot) { s.Provider.Workers[0].Machine.Type = "m0.none" },
		"lacks that Kubernetes version":      func(s *runtimev1.Shoot) { s.Kubernetes.Version = "1.35.0" },
		"lacks that image version":           withImage("gardenlinux", "9.0.0"),
		"lacks that machine image":           withImage("plan9", "1.0.0"),
		"cannot complete that image version": withImage("gardenlinux", "9"),
		"cannot complete that minor version": func(s *runtimev1.Shoot) { s.Kubernetes.Version = "1.35" },
	} {
		c.update(change)
		c.awaitFailure("ProcessingErr", "", cause)
		c.update(func(s *runtimev1.Shoot) { *s = *accepted.DeepCopy() })
		c.await(updated)
		c.awaitNoFailedCall()
	}
}

func TestCauseOfARefusalOutlastsTheTimeout(t *testing.T) {
	t.Parallel()
	g := newGarden(t).start()
	c := g.provision(g.example("ci"))
	c.update(withImage("plan9", "1.0.0"))
	c.awaitFailedCall("Patch", "lacks that machine image")
	c.age(2 * time.Hour)
	c.await(upgradeTimedOut)
	c.holds(upgradeTimedOut)
	c.awaitFailedCall("Patch", "lacks that machine image")
}

func TestEveryFailedCallShowsItsCause(t *testing.T) {
	t.Parallel()
	g := newGarden(t).start()
	c := g.provision(g.example("ci"))

	g.apiProxy.refuseIf(func(call) bool { return true }, http.StatusUnauthorized, metav1.StatusReasonUnauthorized)
	c.awaitFailedCall("Read", "not today")
	c.holds(created)
	c.update(growBuilds)
	c.await(updating)

	// Gardener answers so if the credentials binding or the cloud profile does not exist.
	g.apiProxy.refuseIf(func(c call) bool { return c.method == http.MethodPatch }, http.StatusInternalServerError, metav1.StatusReasonInternalError)
	c.awaitFailure("ProcessingErr", "", "not today")
	g.apiProxy.allowAll()
	c.await(updating)
	c.awaitNoFailedCall()

	g.apiProxy.forbid(http.MethodDelete, "/shoots/ci")
	c.delete()
	c.awaitFailedCall("Delete", "not today")
	g.apiProxy.allowAll()
	c.awaitShootDeletion()
	c.awaitNoFailedCall()
}
