//go:build linux

package gardener

import (
	"errors"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	gardener "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/podrunner/gitlab-runner/test/controlplane"
)

// The status decides whether the controller tries a patch again.
func TestStandInRefusesWithGardenersStatus(t *testing.T) {
	const invalid, forbidden = http.StatusUnprocessableEntity, http.StatusForbidden
	image := func(name, version string) func(result) {
		return func(r result) {
			r.Provider.Workers[0].Machine.Image = &gardener.ShootMachineImage{Name: name, Version: &version}
		}
	}
	original, rt := newServer(t, "aws"), example(t, "aws")
	rt.Spec.Shoot.Kubernetes.Version = "1.34.1"
	for _, worker := range []*gardener.Worker{&rt.Spec.Shoot.Provider.Workers[0], builds(&rt.Spec.Shoot)} {
		worker.Machine.Image = &gardener.ShootMachineImage{Version: new("1.0.0")}
	}
	stored := original.apply(t, rt, nil)
	standIn, copied := newStandIn(t, stored)

	for name, tc := range map[string]struct {
		change func(result)
		status int32
		// cause is a part of Gardener's message.
		cause string
	}{
		"higher version": {func(r result) { r.Kubernetes.Version = "1.34.5" }, http.StatusOK, ""},
		"other image":    {image("ubuntu", "22.4.0"), http.StatusOK, ""},

		"unknown machine type":          {func(r result) { r.Provider.Workers[0].Machine.Type = "m0.none" }, invalid, "m0.none"},
		"unknown version":               {func(r result) { r.Kubernetes.Version = "1.35.0" }, invalid, "1.35.0"},
		"unknown partial version":       {func(r result) { r.Kubernetes.Version = "1.35" }, forbidden, "1.35"},
		"unknown image":                 {image("plan9", "1.0.0"), forbidden, "plan9"},
		"unknown image version":         {image("gardenlinux", "9.0.0"), invalid, "9.0.0"},
		"unknown partial image version": {image("gardenlinux", "9"), forbidden, "gardenlinux@9"},

		"lower version": {func(r result) { r.Kubernetes.Version = "1.33.4" }, invalid, "downgrade"},
		"region":        {func(r result) { r.Region = "eu-west-2" }, invalid, "spec.region"},
		"pod network":   {func(r result) { r.Networking.Pods = new("100.64.0.0/13") }, invalid, "spec.networking.pods"},
		"no plugin":     {func(r result) { r.Networking.Type = new("") }, invalid, "spec.networking.type"},
		"secret binding": {func(r result) {
			r.SecretBindingName, r.CredentialsBindingName = new(bindingName), nil //nolint:staticcheck // It must be refused.
		}, invalid, "spec.secretBindingName"},
	} {
		t.Run(name, func(t *testing.T) {
			changed := stored.DeepCopy()
			tc.change(&changed.Spec)
			_, err := original.write(t, changed, stored)
			assert.Equal(t, tc.status, statusOf(err), "Gardener: %v", err)
			if tc.cause != "" {
				assert.ErrorContains(t, err, tc.cause)
			}

			changed = copied.DeepCopy()
			tc.change(&changed.Spec)
			err = standIn.Update(t.Context(), changed, client.DryRunAll)
			assert.Equal(t, tc.status, statusOf(err), "the stand-in: %v", err)
		})
	}
}

func statusOf(err error) int32 {
	if err == nil {
		return http.StatusOK
	}
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return refusal.Status().Code
	}
	return 0
}

// newStandIn starts the acceptance tests' Gardener, and stores a copy of the Shoot there.
func newStandIn(t *testing.T, shoot *gardener.Shoot) (client.Client, *gardener.Shoot) {
	config := controlplane.New(t, controlplane.Options{}).Config
	config.ContentType = "application/json" // Gardener's packages choose protobuf, which a CRD does not take.
	c, err := client.New(config, client.Options{})
	require.NoError(t, err)
	require.NoError(t, gardener.AddToScheme(c.Scheme()))
	manifests, err := os.ReadFile("../../internal/acceptance/testdata/gardener.yaml")
	require.NoError(t, err)
	for manifest := range strings.SplitSeq(string(manifests), "\n---\n") {
		object := &unstructured.Unstructured{}
		require.NoError(t, yaml.Unmarshal([]byte(manifest), object))
		require.NoError(t, c.Create(t.Context(), object))
	}
	require.NoError(t, c.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: shoot.Namespace}}))

	copied := &gardener.Shoot{ObjectMeta: metav1.ObjectMeta{Namespace: shoot.Namespace, Name: shoot.Name}, Spec: *shoot.Spec.DeepCopy()}
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		probe := copied.DeepCopy()
		probe.Spec.Kubernetes.Version = "1.0.0"
		assert.ErrorContains(collect, c.Create(t.Context(), probe, client.DryRunAll), "the cloud profile lacks")
	}, time.Minute, 100*time.Millisecond, "the stand-in's policy is not in force")
	require.NoError(t, c.Create(t.Context(), copied))
	return c, copied
}
