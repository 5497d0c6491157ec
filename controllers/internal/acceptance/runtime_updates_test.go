//go:build controlplane && linux

package acceptance

import (
	"testing"

	gardener "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	runtimev1 "github.com/podrunner/gitlab-runner/controllers/api/runtime/v1"
)

func TestUpdateBringsNoDefaultsAndUndoesNoEdits(t *testing.T) {
	t.Parallel()
	g := newGarden(t).start("--default-kubernetes-version=1.33.4", "--default-image-name=ubuntu", "--default-image-version=22.4.0")
	c := g.provision(g.example("ci"))
	edit(t, c.shootKey, func(shoot *gardener.Shoot) {
		shoot.Spec.CloudProfile = &gardener.CloudProfileReference{Kind: "NamespacedCloudProfile", Name: "ours"}
		shoot.Spec.Provider.Workers[1].Minimum = 5
	})
	c.succeed()
	want := c.shoot().Spec
	want.Provider.Workers[1].Maximum++

	g.controller.kill()
	g.start()
	c.upgrade(growBuilds)
	assert.Equal(t, want, c.shoot().Spec)
}

// restore replaces the Runtime by a copy from a backup, which has no status and is at generation 1.
func (c cluster) restore(backup *runtimev1.Runtime) {
	c.controller.kill()
	edit(c.t, c.runtimeKey, func(rt *runtimev1.Runtime) { rt.Finalizers = nil })
	c.delete()
	c.create(backup)
	require.EqualValues(c.t, 1, c.runtime().Generation)
	c.start()
}

func (c cluster) awaitBuildsMaximum(want int32) {
	c.t.Helper()
	eventually(c.t, func(t *assert.CollectT) {
		assert.Equal(t, want, reread(t, c.shootKey).Spec.Provider.Workers[1].Maximum)
	})
}

func TestRestoredRuntimeIsApplied(t *testing.T) {
	t.Parallel()
	g := newGarden(t).start()
	c := g.provision(g.example("ci"))
	c.upgrade(growBuilds)
	c.upgrade(growBuilds)

	c.restore(g.example("ci", growBuilds, growBuilds))
	c.await(created)
	c.update(growBuilds)
	c.awaitBuildsMaximum(23)

	c.restore(g.example("ci"))
	c.awaitBuildsMaximum(20)
	// The Shoot is now marked with generation 1, as this backup is.
	c.restore(g.example("ci", growBuilds))
	c.awaitBuildsMaximum(21)
	c.await(creating)
	c.succeed()
	c.await(created)
}

func TestShootWithoutARecordOfItsSpecGetsOneAndNothingElse(t *testing.T) {
	t.Parallel()
	g := newGarden(t).start()
	c := g.provision(g.example("ci", func(s *runtimev1.Shoot) { s.Provider.Workers[0].Labels = map[string]string{"pool": "system"} }))
	g.controller.kill()
	edit(t, c.shootKey, func(shoot *gardener.Shoot) {
		delete(shoot.Annotations, appliedSpecKey)
		shoot.Spec.Provider.Workers[1].Minimum = 5
	})
	c.begin()
	shoot, status := c.shoot(), c.runtime().Status

	g.start()
	eventually(t, func(t *assert.CollectT) { assert.Contains(t, reread(t, c.shootKey).Annotations, appliedSpecKey) })
	c.settle()
	assert.Equal(t, shoot.Spec, c.shoot().Spec)
	assert.Equal(t, status, c.runtime().Status)

	c.upgrade(func(s *runtimev1.Shoot) { s.Provider.Workers[0].Labels = nil })
	shoot.Spec.Provider.Workers[0].Labels = nil
	assert.Equal(t, shoot.Spec, c.shoot().Spec)
}
