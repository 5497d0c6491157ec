//go:build controlplane && linux

package acceptance

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	runtimev1 "github.com/podrunner/gitlab-runner/controllers/api/runtime/v1"
)

const (
	firstRelease = "8976177"
	runtimeCRD   = "deploy/crds/infrastructuremanager.kyma-project.io_runtimes.yaml"
)

// It is not parallel, since all tests share the CRD.
func TestRuntimeStoredUnderTheReleasedCRDIsServedWhole(t *testing.T) {
	released, err := exec.CommandContext(t.Context(), "git", "show", firstRelease+":"+runtimeCRD).Output()
	require.NoError(t, err, "this test needs a clone with git's whole history")
	present, err := os.ReadFile(root + "/" + runtimeCRD)
	require.NoError(t, err)
	fixture, err := os.ReadFile("testdata/released-runtime.yaml")
	require.NoError(t, err)
	g := newGarden(t)
	c := g.cluster("old")

	t.Cleanup(func() { g.swapCRD(present, false) })
	g.swapCRD(released, true)
	want, stored := decode(t, fixture), decode(t, fixture)
	stored.SetNamespace(g.name)
	require.NoError(t, admin.Create(t.Context(), stored))
	stored.Object["status"] = want.Object["status"]
	require.NoError(t, admin.Status().Update(t.Context(), stored))
	require.Equal(t, want.Object["spec"], stored.Object["spec"])
	require.Equal(t, want.Object["status"], stored.Object["status"])

	g.swapCRD(present, false)
	assert.Equal(t, stored, c.untyped())

	g.start()
	eventually(t, func(t *assert.CollectT) { reread(t, c.shootKey) })
	c.succeed()
	c.await(created)
	assert.Equal(t, want.Object["spec"], c.untyped().Object["spec"])
	spec, shoot := c.runtime().Spec.Shoot, c.shoot()
	assert.Equal(t, "old-id", shoot.Annotations[runtimeIDKey])
	assert.Equal(t, "1.33.4", shoot.Spec.Kubernetes.Version)
	assert.Equal(t, new("cilium"), shoot.Spec.Networking.Type)
	assert.Equal(t, spec.ControlPlane, shoot.Spec.ControlPlane)
	assert.Equal(t, spec.Provider.InfrastructureConfig, shoot.Spec.Provider.InfrastructureConfig)
	assert.Equal(t, spec.Provider.ControlPlaneConfig, shoot.Spec.Provider.ControlPlaneConfig)
	assert.Equal(t, slices.Concat(spec.Provider.Workers, spec.Provider.AdditionalWorkers), shoot.Spec.Provider.Workers)

	c.upgrade(growBuilds)
	shoot.Spec.Provider.Workers[1].Maximum++
	assert.Equal(t, shoot.Spec, c.shoot().Spec)
	c.delete()
	c.awaitShootDeletion()
	c.release()
	c.awaitGone()
}

// swapCRD waits until the new schema is in force, which shows in whether it requires networking.type.
func (g *garden) swapCRD(manifest []byte, requiresType bool) {
	g.t.Helper()
	ctx := context.WithoutCancel(g.t.Context())
	crd := decode(g.t, manifest)
	spec := crd.Object["spec"]
	eventually(g.t, func(t *assert.CollectT) {
		require.NoError(t, admin.Get(ctx, client.ObjectKeyFromObject(crd), crd))
		crd.Object["spec"] = spec
		require.NoError(t, admin.Update(ctx, crd))
	})
	probe := g.example("probe", func(s *runtimev1.Shoot) { s.Networking.Type = "" })
	eventually(g.t, func(t *assert.CollectT) {
		if err := admin.Create(ctx, probe.DeepCopy(), client.DryRunAll); requiresType {
			assert.ErrorContains(t, err, "networking.type: Required")
		} else {
			assert.NoError(t, err)
		}
	})
}

func decode(t *testing.T, manifest []byte) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal(manifest, object))
	return object
}
