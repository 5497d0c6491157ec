//go:build controlplane && linux

package acceptance

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	gardener "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	istiov1alpha2 "github.com/podrunner/gitlab-runner/controllers/api/istio/v1alpha2"
	runtimev1 "github.com/podrunner/gitlab-runner/controllers/api/runtime/v1"
)

// Clients depend on these words, so the tests spell them out for themselves.
const (
	deletionHook      = "runtime-controller.infrastructure-manager.kyma-project.io/deletion-hook"
	startedKey        = "kyma-project.io/runtime-operation-started"
	operationKey      = "kyma-project.io/runtime-operation"
	dirtyKey          = "kyma-project.io/shoot-dirty"
	appliedKey        = "infrastructuremanager.kyma-project.io/runtime-generation"
	runtimeIDKey      = "infrastructuremanager.kyma-project.io/runtime-id"
	appliedSpecKey    = "podrunner.dev/applied-spec"
	gardenerOperation = "gardener.cloud/operation"
)

// A row is the state, and the type, status, reason and message of a condition.
type row [5]string

var (
	creating         = row{"Pending", "Provisioned", "Unknown", "Pending", "Shoot creation in progress"}
	created          = row{"Ready", "Provisioned", "True", "ShootCreationCompleted", "Shoot creation completed"}
	updating         = row{"Pending", "Provisioned", "Unknown", "Processing", "Shoot update is in progress"}
	updated          = row{"Ready", "Provisioned", "True", "ConfigurationCompleted", "Runtime processing completed successfully"}
	deleting         = row{"Terminating", "Deprovisioned", "Unknown", "GardenerShootDeleted", "Runtime shoot deletion started"}
	creationTimedOut = row{"Failed", "Provisioned", "False", "ShootCreationTimeout", "Shoot creation timeout"}
	upgradeTimedOut  = row{"Failed", "Provisioned", "False", "ShootProcessingTimeout", "Shoot reconcile timeout"}
	deletionTimedOut = row{"Failed", "Deprovisioned", "False", "ShootDeletionTimeout", "Runtime deprovisioning timeout"}
)

// A garden is one test's Gardener project and namespace of Runtimes, both called name.
type garden struct {
	t                  *testing.T
	name               string
	identity, gardener *identity
	apiProxy           *apiProxy
	controller         *process
}

func newGarden(t *testing.T) *garden {
	t.Helper()
	g := &garden{t: t, name: newCase(), identity: installed["runtime"]}
	require.NoError(t, createNamespace(t.Context(), g.name))
	require.NoError(t, createNamespace(t.Context(), "garden-"+g.name))
	rights, err := os.ReadFile(root + "/examples/controllers/gardener-rights.yaml")
	require.NoError(t, err)
	g.gardener, err = createIdentity(t.Context(), []byte(strings.ReplaceAll(string(rights), "garden-ci", "garden-"+g.name)))
	require.NoError(t, err)
	g.apiProxy = newAPIProxy(t, g.gardener, g.name)
	return g
}

// start runs the controller with short intervals. The example's timeouts are 1h, 2h and 2h30m.
func (g *garden) start(args ...string) *garden {
	g.controller = launch(g.t, g.identity, newAPIProxy(g.t, g.identity, g.name), append([]string{
		"--gardener-kubeconfig=" + g.apiProxy.kubeconfig, "--gardener-project=" + g.name, "--namespace=" + g.name,
		"--creation-poll-interval=150ms", "--update-poll-interval=150ms", "--deletion-poll-interval=150ms",
		"--retry-interval=150ms", "--resync-interval=300ms",
		"--default-kubernetes-version=1.34.1", "--default-image-name=gardenlinux", "--default-image-version=1.0.0",
	}, args...)...)
	return g
}

// example is the manual's Runtime, under another name.
func (g *garden) example(name string, changes ...func(*runtimev1.Shoot)) *runtimev1.Runtime {
	rt := readExample[runtimev1.Runtime](g.t, "runtime.yaml")
	rt.Namespace, rt.Name, rt.Spec.Shoot.Name = g.name, name, name
	for _, change := range changes {
		change(&rt.Spec.Shoot)
	}
	return rt
}

func readExample[T runtimev1.Runtime | istiov1alpha2.Istio](t *testing.T, name string) *T {
	text, err := os.ReadFile(root + "/examples/controllers/" + name)
	require.NoError(t, err)
	object := new(T)
	require.NoError(t, yaml.UnmarshalStrict(text, object))
	return object
}

// on moves the example to another provider. The main worker gets the first two zones, and the
// additional one the third and the first.
func on(provider string, zones ...string) func(*runtimev1.Shoot) {
	return func(s *runtimev1.Shoot) {
		s.Provider.Type = provider
		s.Provider.Workers[0].Zones = zones[:2]
		s.Provider.AdditionalWorkers[0].Zones = []string{zones[2], zones[0]}
	}
}

func growBuilds(s *runtimev1.Shoot) { s.Provider.AdditionalWorkers[0].Maximum++ }

// A cluster is a Runtime and its Shoot.
type cluster struct {
	*garden
	runtimeKey *runtimev1.Runtime
	shootKey   *gardener.Shoot
}

func (g *garden) cluster(name string) cluster {
	return cluster{
		garden:     g,
		runtimeKey: &runtimev1.Runtime{ObjectMeta: metav1.ObjectMeta{Namespace: g.name, Name: name}},
		shootKey:   &gardener.Shoot{ObjectMeta: metav1.ObjectMeta{Namespace: "garden-" + g.name, Name: name}},
	}
}

func (g *garden) create(rt *runtimev1.Runtime) cluster {
	g.t.Helper()
	require.NoError(g.t, admin.Create(g.t.Context(), rt))
	return g.cluster(rt.Name)
}

// provision takes a Runtime through Pending to Ready.
func (g *garden) provision(rt *runtimev1.Runtime) cluster {
	g.t.Helper()
	c := g.create(rt)
	c.await(creating)
	c.succeed()
	c.await(created)
	return c
}

func (c cluster) runtime() *runtimev1.Runtime { return reread(c.t, c.runtimeKey) }
func (c cluster) shoot() *gardener.Shoot      { return reread(c.t, c.shootKey) }
func (c cluster) delete()                     { require.NoError(c.t, admin.Delete(c.t.Context(), c.untyped())) }

func (c cluster) untyped() *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(runtimev1.GroupVersion.WithKind("Runtime"))
	require.NoError(c.t, admin.Get(c.t.Context(), client.ObjectKeyFromObject(c.runtimeKey), object))
	return object
}

func (c cluster) update(change func(*runtimev1.Shoot)) {
	c.t.Helper()
	edit(c.t, c.runtimeKey, func(rt *runtimev1.Runtime) { change(&rt.Spec.Shoot) })
}

// upgrade takes a change of the Shoot's spec through Pending to Ready.
func (c cluster) upgrade(change func(*runtimev1.Shoot)) {
	c.t.Helper()
	c.update(change)
	c.await(updating)
	c.succeed()
	c.await(updated)
}

func rowOf(rt *runtimev1.Runtime, conditionType string) row {
	c := meta.FindStatusCondition(rt.Status.Conditions, conditionType)
	if c == nil {
		return row{string(rt.Status.State)}
	}
	return row{string(rt.Status.State), c.Type, string(c.Status), c.Reason, c.Message}
}

func (c cluster) await(want row) {
	c.t.Helper()
	eventually(c.t, func(t *assert.CollectT) { assert.Equal(t, want, rowOf(reread(t, c.runtimeKey), want[1])) })
}

// awaitFailure is for rows whose message starts with prefix and goes on to name a cause.
func (c cluster) awaitFailure(reason, prefix, cause string) {
	c.t.Helper()
	eventually(c.t, func(t *assert.CollectT) {
		got := rowOf(reread(t, c.runtimeKey), "Provisioned")
		assert.Equal(t, []string{"Failed", "Provisioned", "False", reason}, got[:4])
		assert.True(t, strings.HasPrefix(got[4], prefix), got[4])
		assert.Contains(t, got[4], cause)
	})
}

func (c cluster) awaitConversionError(cause string) {
	c.t.Helper()
	c.awaitFailure("ConversionErr", "Runtime conversion error ", cause)
}

func (c cluster) awaitApplied() {
	c.t.Helper()
	eventually(c.t, func(t *assert.CollectT) {
		assert.Equal(t, strconv.FormatInt(reread(t, c.runtimeKey).Generation, 10), reread(t, c.shootKey).Annotations[appliedKey])
	})
}

func (c cluster) awaitShootDeletion() {
	c.t.Helper()
	c.await(deleting)
	assert.NotNil(c.t, c.shoot().DeletionTimestamp)
}

func (c cluster) awaitGone() {
	c.t.Helper()
	eventually(c.t, func(t *assert.CollectT) {
		err := admin.Get(c.t.Context(), client.ObjectKeyFromObject(c.runtimeKey), &runtimev1.Runtime{})
		assert.True(t, apierrors.IsNotFound(err), "the Runtime is still there: %v", err)
	})
}

// settle waits out whole passes, after which what has not happened will not.
func (c cluster) settle() {
	c.t.Helper()
	reads := func() int { return c.apiProxy.count(http.MethodGet, "/shoots/"+c.shootKey.Name) }
	enough := reads() + 3
	eventually(c.t, func(t *assert.CollectT) { assert.GreaterOrEqual(t, reads(), enough) })
}

// holds asserts that further passes keep a row.
func (c cluster) holds(want row) {
	c.t.Helper()
	c.settle()
	assert.Equal(c.t, want, rowOf(c.runtime(), want[1]))
}

// writes counts all that the controller has tried on the project's Shoots.
func (g *garden) writes() int {
	return len(g.apiProxy.seen(func(c call) bool { return c.method != http.MethodGet }))
}

// age moves the operation's stamp back, which is the same as waiting that long.
func (c cluster) age(by time.Duration) {
	c.t.Helper()
	edit(c.t, c.runtimeKey, func(rt *runtimev1.Runtime) {
		require.Contains(c.t, rt.Annotations, startedKey)
		rt.Annotations[startedKey] = time.Now().Add(-by).UTC().Format(time.RFC3339)
	})
}

// assertFreshClock checks for a stamp from this test's time, in UTC.
func (c cluster) assertFreshClock(operation string) {
	c.t.Helper()
	rt := c.runtime()
	started, err := time.Parse("2006-01-02T15:04:05Z", rt.Annotations[startedKey])
	require.NoError(c.t, err)
	assert.WithinRange(c.t, started, rt.CreationTimestamp.Add(-time.Second), time.Now())
	assert.Equal(c.t, fmt.Sprintf("%s/%d", operation, rt.Generation), rt.Annotations[operationKey])
}

func (c cluster) assertNoClock() {
	c.t.Helper()
	annotations := c.runtime().Annotations
	assert.NotContains(c.t, annotations, startedKey)
	assert.NotContains(c.t, annotations, operationKey)
}

// Gardener's side follows. Its API server's part is in testdata/gardener.yaml.

// work starts on the Shoot's present spec, and reaches a state.
func (c cluster) work(state gardener.LastOperationState, lastErrors ...gardener.LastError) {
	c.t.Helper()
	edit(c.t, c.shootKey, func(shoot *gardener.Shoot) {
		if shoot.DeletionTimestamp == nil {
			shoot.Finalizers = []string{"gardener"}
		}
	})
	editStatus(c.t, c.shootKey, func(shoot *gardener.Shoot) {
		operation := gardener.LastOperation{Type: gardener.LastOperationTypeReconcile, State: state, LastUpdateTime: metav1.Now()}
		if last := shoot.Status.LastOperation; shoot.DeletionTimestamp != nil {
			operation.Type = gardener.LastOperationTypeDelete
		} else if last == nil || last.Type == gardener.LastOperationTypeCreate && last.State != gardener.LastOperationStateSucceeded {
			operation.Type = gardener.LastOperationTypeCreate
		}
		shoot.Status.ObservedGeneration, shoot.Status.LastOperation, shoot.Status.LastErrors = shoot.Generation, &operation, lastErrors
		if state == gardener.LastOperationStateSucceeded {
			shoot.Status.IsHibernated = shoot.Spec.Hibernation != nil && *shoot.Spec.Hibernation.Enabled
		}
	})
	edit(c.t, c.shootKey, func(shoot *gardener.Shoot) { delete(shoot.Annotations, gardenerOperation) })
}

func (c cluster) begin()   { c.work(gardener.LastOperationStateProcessing) }
func (c cluster) succeed() { c.work(gardener.LastOperationStateSucceeded) }

func (c cluster) fail(codes ...gardener.ErrorCode) {
	c.work(gardener.LastOperationStateFailed, gardener.LastError{Description: "the cloud says no", Codes: codes})
}

// release ends a deletion.
func (c cluster) release() {
	edit(c.t, c.shootKey, func(shoot *gardener.Shoot) { shoot.Finalizers = nil })
}

// wishSleep is a user's or a schedule's wish, which succeed makes a fact.
func (c cluster) wishSleep(enabled bool) {
	edit(c.t, c.shootKey, func(shoot *gardener.Shoot) { shoot.Spec.Hibernation = &gardener.Hibernation{Enabled: &enabled} })
}

// awaitStrictGardener waits for the admission policy, which takes effect a moment after its creation.
func awaitStrictGardener(ctx context.Context) error {
	probe := []byte(`{apiVersion: core.gardener.cloud/v1beta1, kind: Shoot, metadata: {generateName: probe-, namespace: default},
  spec: {region: r, cloudProfile: {}, cloudProfileName: p, kubernetes: {}, provider: {}}}`)
	return wait.PollUntilContextTimeout(ctx, 4*glance, patience, true, func(ctx context.Context) (bool, error) {
		_, err := createAll(ctx, append([]byte("---\n"), probe...))
		return err != nil && strings.Contains(err.Error(), "cloudProfileName is not allowed"), nil
	})
}

func TestTheGardenerStandInIsStrict(t *testing.T) {
	t.Parallel()
	g := newGarden(t).start()
	c := g.provision(g.example("ci"))

	assert.ErrorContains(t, admin.Delete(t.Context(), c.shoot()), "deletion is not confirmed")
	shoot := c.shoot()
	shoot.Spec.Provider.Workers[0].Zones = []string{"eu-west-1b", "eu-west-1a"}
	assert.ErrorContains(t, admin.Update(t.Context(), shoot), "zones are immutable")
	shoot = c.shoot()
	shoot.Spec.Provider.InfrastructureConfig = awsConfig("b", "a", "c")
	assert.ErrorContains(t, admin.Update(t.Context(), shoot), "can only be appended to")
	shoot = c.shoot()
	shoot.Spec.Kubernetes.Version = "1.33.4"
	assert.ErrorContains(t, admin.Update(t.Context(), shoot), "cannot be lowered")
	shoot = c.shoot()
	shoot.Spec.Provider.Workers[0].Machine.Type = "m0.none"
	assert.True(t, apierrors.IsInvalid(admin.Update(t.Context(), shoot)))
	shoot.Spec.Provider.Workers[0].Machine.Image.Name = "plan9"
	assert.True(t, apierrors.IsForbidden(admin.Update(t.Context(), shoot)))
}
