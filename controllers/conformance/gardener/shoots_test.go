//go:build linux

package gardener

import (
	"testing"

	gardener "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	runtimev1 "github.com/podrunner/gitlab-runner/controllers/api/runtime/v1"
	"github.com/podrunner/gitlab-runner/controllers/internal/shoots"
)

const bindingName = "ci-aws"

var (
	providers = []string{"aws", "azure", "gcp", "openstack"}
	settings  = shoots.Settings{
		Project: "ci", KubernetesVersion: "1.34", ImageName: "gardenlinux", ImageVersion: "1877",
		CloudProfiles: map[string]string{"aws": "aws", "azure": "az", "gcp": "gcp", "openstack": "os"},
		OpenStack:     shoots.OpenStackSettings{FloatingPool: "pool", LoadBalancerProvider: "f5", ExposureClass: "internet"},
	}
)

type (
	spec   = *runtimev1.Shoot
	result = *gardener.ShootSpec
)

// example is the manual's Runtime, on any provider.
func example(t *testing.T, provider string) *runtimev1.Runtime {
	rt := read[runtimev1.Runtime](t, "../../../examples/controllers/runtime.yaml")
	rt.Spec.Shoot.Provider.Type = provider
	if provider == "azure" {
		rt.Spec.Shoot.Provider.Workers[0].Zones, builds(&rt.Spec.Shoot).Zones = []string{"1", "2"}, []string{"3", "1"}
	}
	return rt
}

func builds(s spec) *gardener.Worker { return &s.Provider.AdditionalWorkers[0] }

// apply sends what the controller would, which Gardener must take.
func (s server) apply(t *testing.T, rt *runtimev1.Runtime, current *gardener.Shoot) *gardener.Shoot {
	t.Helper()
	rt.Generation++
	desired, err := shoots.Desired(rt, current, settings)
	require.NoError(t, err)
	stored, err := s.write(t, desired, current)
	require.NoError(t, err)
	assert.True(t, shoots.Applied(rt, stored))
	return stored
}

func TestGardenerTakesNewShootsAndCompletesTheirVersions(t *testing.T) {
	for _, provider := range providers {
		t.Run(provider, func(t *testing.T) {
			rt := example(t, provider)
			rt.Spec.Shoot.Networking.Type = ""
			got := newServer(t, provider).apply(t, rt, nil).Spec
			assert.Equal(t, "1.34.5", got.Kubernetes.Version)
			assert.False(t, got.Provider.WorkersSettings.SSHAccess.Enabled)
			require.Len(t, got.Provider.Workers, 2)
			for _, worker := range got.Provider.Workers {
				assert.Equal(t, &gardener.ShootMachineImage{Name: "gardenlinux", Version: new("1877.3.0")}, worker.Machine.Image)
			}
		})
	}
}

// Each update must change the stored spec as want does, and in no other way.
func TestGardenerTakesUpdates(t *testing.T) {
	zonal := &gardener.ControlPlane{HighAvailability: &gardener.HighAvailability{FailureTolerance: gardener.FailureTolerance{Type: "zone"}}}
	taints := []corev1.Taint{{Key: "ci", Effect: corev1.TaintEffectNoSchedule}}
	for name, tc := range map[string]struct {
		before, change func(spec)
		want           func(result)
	}{
		"maximum": {nil, func(s spec) { builds(s).Maximum = 30 }, func(r result) { r.Provider.Workers[1].Maximum = 30 }},
		"purpose": {nil, func(s spec) { s.Purpose = "production" }, func(r result) { r.Purpose = new(gardener.ShootPurposeProduction) }},
		"taints":  {nil, func(s spec) { builds(s).Taints = taints }, func(r result) { r.Provider.Workers[1].Taints = taints }},
		"volume":  {nil, func(s spec) { builds(s).Volume.VolumeSize = "500Gi" }, func(r result) { r.Provider.Workers[1].Volume.VolumeSize = "500Gi" }},

		"high availability": {nil, func(s spec) { s.ControlPlane = zonal }, func(r result) { r.ControlPlane = zonal }},
		"removed worker":    {nil, func(s spec) { s.Provider.AdditionalWorkers = nil }, func(r result) { r.Provider.Workers = r.Provider.Workers[:1] }},
		"renamed worker":    {nil, func(s spec) { builds(s).Name = "jobs" }, func(r result) { r.Provider.Workers[1].Name = "jobs" }},
		"removed field": {
			func(s spec) { builds(s).MaxSurge = new(intstr.FromInt32(5)) },
			func(s spec) { builds(s).MaxSurge = nil },
			func(r result) { r.Provider.Workers[1].MaxSurge = new(intstr.FromInt32(1)) },
		},
		"machine type": {nil,
			func(s spec) { builds(s).Machine.Type = "m6i.large" },
			func(r result) { r.Provider.Workers[1].Machine.Type = "m6i.large" },
		},
		"machine type of another architecture": {nil,
			func(s spec) { builds(s).Machine.Type = "c7g.4xlarge" },
			func(r result) {
				r.Provider.Workers[1].Machine.Type, r.Provider.Workers[1].Machine.Architecture = "c7g.4xlarge", new("arm64")
			},
		},
		"higher image": {nil,
			func(s spec) { builds(s).Machine.Image = &gardener.ShootMachineImage{Version: new("2150")} },
			func(r result) { r.Provider.Workers[1].Machine.Image.Version = new("2150.1.0") },
		},
		"other image": {nil,
			func(s spec) { builds(s).Machine.Image = &gardener.ShootMachineImage{Name: "ubuntu"} },
			func(r result) {
				r.Provider.Workers[1].Machine.Image = &gardener.ShootMachineImage{Name: "ubuntu", Version: new("22.4.0")}
			},
		},
		"next minor version, and a credentials binding for it": {
			func(s spec) {
				s.Kubernetes.Version, s.SecretBindingName, s.CredentialsBindingName = "1.33", bindingName, ""
			},
			func(s spec) {
				s.Kubernetes.Version, s.SecretBindingName, s.CredentialsBindingName = "1.34", "", bindingName
			},
			func(r result) {
				r.Kubernetes.Version, r.CredentialsBindingName = "1.34.5", new(bindingName)
				r.SecretBindingName, r.CloudProfileName = nil, nil //nolint:staticcheck // Both end with 1.33.
			},
		},

		"lower version": {nil, func(s spec) { s.Kubernetes.Version = "1.34.1" }, func(result) {}},
		"lower image":   {nil, func(s spec) { builds(s).Machine.Image = &gardener.ShootMachineImage{Version: new("1.0.0")} }, func(result) {}},
		"fewer zones":   {nil, func(s spec) { builds(s).Zones = builds(s).Zones[1:] }, func(result) {}},
	} {
		for _, provider := range providers {
			t.Run(name+"/"+provider, func(t *testing.T) {
				s, rt := newServer(t, provider), example(t, provider)
				if tc.before != nil {
					tc.before(&rt.Spec.Shoot)
				}
				created := s.apply(t, rt, nil)
				tc.change(&rt.Spec.Shoot)
				updated := s.apply(t, rt, created)
				tc.want(&created.Spec)
				assert.Equal(t, created.Spec, updated.Spec)

				rt.Status.Recovering = true
				assert.Equal(t, updated.Spec, s.apply(t, rt, updated).Spec, "a retry changes nothing")
			})
		}
	}
}
