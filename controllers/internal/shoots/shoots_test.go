package shoots

import (
	"encoding/json"
	"os"
	"testing"

	gardener "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	runtimev1 "github.com/podrunner/gitlab-runner/controllers/api/runtime/v1"
)

var testSettings = Settings{
	Project: "ci", KubernetesVersion: "1.34", ImageName: "gardenlinux", ImageVersion: "1877",
	CloudProfiles: map[string]string{aws: "aws", azure: "az", gcp: "gcp", openStack: "os"},
	OpenStack:     OpenStackSettings{FloatingPool: "pool", LoadBalancerProvider: "f5"},
}

func example(t require.TestingT) *runtimev1.Runtime {
	text, err := os.ReadFile("../../../examples/controllers/runtime.yaml")
	require.NoError(t, err)
	rt := &runtimev1.Runtime{}
	require.NoError(t, yaml.UnmarshalStrict(text, rt))
	rt.Generation = 1
	return rt
}

func raw(text string) *runtime.RawExtension { return &runtime.RawExtension{Raw: []byte(text)} }

func moveTo(s *runtimev1.Shoot, provider string, main, additional []string) {
	s.Provider.Type, s.Provider.Workers[0].Zones, s.Provider.AdditionalWorkers[0].Zones = provider, main, additional
}

func TestExampleBecomesThisShoot(t *testing.T) {
	rt := example(t)
	rt.Spec.Shoot.ControlPlane = &gardener.ControlPlane{HighAvailability: &gardener.HighAvailability{FailureTolerance: gardener.FailureTolerance{Type: "zone"}}}
	rt.Spec.Shoot.Provider.AdditionalWorkers[0].Labels = map[string]string{"pool": "ci"}
	shoot, err := Desired(rt, nil, testSettings)
	require.NoError(t, err)

	assert.Equal(t, &rt.Spec.Shoot, lastApplied(shoot))
	delete(shoot.Annotations, specAnnotation)
	got, err := yaml.Marshal(shoot)
	require.NoError(t, err)
	want, err := os.ReadFile("testdata/shoot.yaml")
	require.NoError(t, err)
	assert.YAMLEq(t, string(want), string(got))
}

func TestCreationRules(t *testing.T) {
	type shoot = *runtimev1.Shoot
	for name, tc := range map[string]struct {
		change func(shoot)
		// want is a part of the error, or empty for none.
		want string
	}{
		"longest name":     {func(s shoot) { s.Name = "a234567890123456789" }, ""},
		"name too long":    {func(s shoot) { s.Name = "a2345678901234567890" }, "at most 21 characters"},
		"secret binding":   {func(s shoot) { s.SecretBindingName, s.CredentialsBindingName = "old", "" }, ""},
		"no binding":       {func(s shoot) { s.CredentialsBindingName = "" }, "exactly one of"},
		"bad version":      {func(s shoot) { s.Kubernetes.Version = "latest" }, "spec.shoot.kubernetes.version"},
		"unknown provider": {func(s shoot) { s.Provider.Type = "ibm" }, "spec.shoot.provider.type"},
		"bad pods":         {func(s shoot) { s.Networking.Pods = "10.0.0.0" }, "networking.pods"},
		"host bits":        {func(s shoot) { s.Networking.Nodes = "10.180.1.0/22" }, "as in 10.180.0.0/22"},
		"IPv6":             {func(s shoot) { s.Networking.Nodes = "fd00::/20" }, "IPv4"},
		"any size on GCP":  {func(s shoot) { s.Provider.Type, s.Networking.Nodes = gcp, "10.0.0.0/8" }, ""},
		"three zones, /24": {func(s shoot) { s.Networking.Nodes = "10.180.0.0/24" }, ""},
		"four zones, /23": {func(s shoot) {
			s.Networking.Nodes = "10.180.0.0/23"
			moveTo(s, aws, []string{"a", "b"}, []string{"c", "d"})
		}, `no room for zone "d"`},

		"longest worker name": {func(s shoot) { s.Provider.Workers[0].Name = "a23456789012345" }, ""},
		"long worker name":    {func(s shoot) { s.Provider.Workers[0].Name = "a234567890123456" }, "workers[0].name"},
		"no machine type":     {func(s shoot) { s.Provider.AdditionalWorkers[0].Machine.Type = "" }, "additionalWorkers[0].machine.type"},
		"minimum over":        {func(s shoot) { s.Provider.Workers[0].Minimum = 5 }, "workers[0].minimum"},
		"no volume type":      {func(s shoot) { s.Provider.Workers[0].Volume.Type = nil }, "volume.type"},
		"no volume on Azure":  {func(s shoot) { s.Provider.Type, s.Provider.Workers[0].Volume = azure, nil }, "volume.size"},
		"no volume on GCP":    {func(s shoot) { s.Provider.Type, s.Provider.Workers[0].Volume = gcp, nil }, ""},
		"worker has no zones": {func(s shoot) { moveTo(s, openStack, []string{"a"}, nil) }, `worker "builds" has no zones`},
		"no zones on GCP":     {func(s shoot) { moveTo(s, gcp, nil, nil) }, "has no zones"},
		"no zones on Azure":   {func(s shoot) { moveTo(s, azure, nil, nil) }, "0 zones"},
		"Azure zone 9":        {func(s shoot) { moveTo(s, azure, []string{"1"}, []string{"9"}) }, `zone "9" is not an Azure zone`},
		"Azure zone 01":       {func(s shoot) { moveTo(s, azure, []string{"1"}, []string{"01"}) }, `zone "01" is not an Azure zone`},

		"unzoned Azure": {func(s shoot) {
			moveTo(s, azure, nil, nil)
			s.Provider.InfrastructureConfig = raw(`{"networks":{"workers":"10.180.0.0/22"}}`)
		}, ""},
		"Azure with one subnet": {func(s shoot) {
			moveTo(s, azure, []string{"1"}, []string{"3"})
			s.Provider.InfrastructureConfig = raw(`{"zoned":true,"networks":{"workers":"10.180.0.0/22"}}`)
		}, ""},
		"Azure config lacks a zone": {func(s shoot) {
			moveTo(s, azure, []string{"1"}, []string{"3"})
			s.Provider.InfrastructureConfig = raw(`{"zoned":true,"networks":{"zones":[{"name":1},{"name":2}]}}`)
		}, `zone "3" of worker "builds"`},
		"GCP control plane beside builds": {func(s shoot) {
			s.Provider.Type, s.Provider.ControlPlaneConfig = gcp, raw(`{"zone":"eu-west-1c"}`)
		}, ""},
		"GCP control plane alone": {func(s shoot) {
			s.Provider.Type, s.Provider.ControlPlaneConfig = gcp, raw(`{"zone":"elsewhere"}`)
		}, "not a zone of any worker"},
		"unparsable infrastructure": {func(s shoot) { s.Provider.InfrastructureConfig = raw(`{"networks":[]}`) }, "infrastructureConfig cannot be parsed"},
		"unparsable control plane":  {func(s shoot) { s.Provider.ControlPlaneConfig = raw(`[]`) }, "controlPlaneConfig cannot be parsed"},
	} {
		t.Run(name, func(t *testing.T) {
			rt := example(t)
			tc.change(&rt.Spec.Shoot)
			_, err := Desired(rt, nil, testSettings)
			if tc.want == "" {
				assert.NoError(t, err)
			} else {
				assert.ErrorContains(t, err, tc.want)
			}
		})
	}
}

func TestTheTwoConfigsAreDecidedSeparately(t *testing.T) {
	rt := example(t)
	rt.Spec.Shoot.Provider.Type, rt.Spec.Shoot.Provider.InfrastructureConfig = gcp, raw(`{"mine": true}`)
	shoot, err := Desired(rt, nil, testSettings)
	require.NoError(t, err)

	assert.Equal(t, raw(`{"mine": true}`), shoot.Spec.Provider.InfrastructureConfig)
	var generated controlPlaneConfig
	require.NoError(t, json.Unmarshal(shoot.Spec.Provider.ControlPlaneConfig.Raw, &generated))
	assert.Equal(t, "eu-west-1a", generated.Zone)
}

func TestImageOfAnExistingWorker(t *testing.T) {
	for _, tc := range []struct{ haveName, have, requested, want string }{
		{"gardenlinux", "2.0.0", "1.5.0", "2.0.0"},
		{"gardenlinux", "1.0.0", "1.5.0", "1.5.0"},
		{"gardenlinux", "1.10.0", "1.9.0", "1.10.0"},
		{"gardenlinux", "1877.4.0", "1877", "1877.4.0"},
		{"suse", "2.0.0", "1.5.0", "1.5.0"},
		{"gardenlinux", "nightly", "1.5.0", "1.5.0"},
		{"gardenlinux", "2.0.0", "nightly", "nightly"},
	} {
		rt := example(t)
		current, err := Desired(rt, nil, testSettings)
		require.NoError(t, err)
		current.Spec.Provider.Workers[0].Machine.Image = &gardener.ShootMachineImage{Name: tc.haveName, Version: &tc.have}
		rt.Spec.Shoot.Provider.Workers[0].Machine.Image = &gardener.ShootMachineImage{Name: "gardenlinux", Version: &tc.requested}

		shoot, err := Desired(rt, current, testSettings)
		require.NoError(t, err)
		assert.Equal(t, &gardener.ShootMachineImage{Name: "gardenlinux", Version: &tc.want}, shoot.Spec.Provider.Workers[0].Machine.Image, tc)
	}
}

func TestUpdateAlignsWorkersByName(t *testing.T) {
	rt := example(t)
	current, err := Desired(rt, nil, testSettings)
	require.NoError(t, err)
	have := current.Spec.Provider.Workers
	have[0].UpdateStrategy, have[1].UpdateStrategy = new(gardener.ManualInPlaceUpdate), new(gardener.ManualInPlaceUpdate)

	provider := &rt.Spec.Shoot.Provider
	builds := provider.AdditionalWorkers[0]
	builds.Zones, builds.UpdateStrategy = []string{"elsewhere"}, new(gardener.AutoRollingUpdate)
	provider.AdditionalWorkers = []gardener.Worker{builds, provider.Workers[0]}
	provider.Workers[0].Name, provider.Workers[0].Zones = "renamed", []string{"eu-west-1c"}
	shoot, err := Desired(rt, current, testSettings)
	require.NoError(t, err)

	type summary struct {
		name     string
		zones    []string
		strategy *gardener.MachineUpdateStrategy
	}
	var got []summary
	for _, worker := range shoot.Spec.Provider.Workers {
		got = append(got, summary{worker.Name, worker.Zones, worker.UpdateStrategy})
	}
	assert.Equal(t, []summary{
		{"system", []string{"eu-west-1a", "eu-west-1b"}, new(gardener.ManualInPlaceUpdate)},
		{"builds", []string{"eu-west-1c", "eu-west-1a"}, new(gardener.AutoRollingUpdate)},
		{"renamed", []string{"eu-west-1c"}, nil},
	}, got)

	provider.AdditionalWorkers[0].Zones = nil
	_, err = Desired(rt, current, testSettings)
	assert.ErrorContains(t, err, `worker "builds" has no zones`)
}

func FuzzSuppliedConfig(f *testing.F) {
	f.Add(uint8(0), `{"networks":{"zones":[{"name":"1"},{"name":"2"}]}}`)
	f.Add(uint8(1), `{"zoned":true,"networks":{"zones":[{"name":1},{"name":2}]}}`)
	f.Add(uint8(2), `{"zone":"2"}`)
	f.Add(uint8(3), `null`)
	rt := example(f)
	f.Fuzz(func(t *testing.T, provider uint8, config string) {
		spec := &rt.Spec.Shoot
		moveTo(spec, providerTypes[int(provider)%len(providerTypes)], []string{"1"}, []string{"2"})
		spec.Provider.InfrastructureConfig, spec.Provider.ControlPlaneConfig = raw(config), raw(config)
		if shoot, err := Desired(rt, nil, testSettings); err == nil {
			assert.True(t, json.Valid([]byte(config)))
			assert.Equal(t, raw(config), shoot.Spec.Provider.InfrastructureConfig)
			assert.Equal(t, raw(config), shoot.Spec.Provider.ControlPlaneConfig)
		}
	})
}

func TestAdoptedShootMustMatchWhatIsImmutable(t *testing.T) {
	rt := example(t)
	current, err := Desired(rt, nil, testSettings)
	require.NoError(t, err)
	rt.Spec.Shoot.Region, rt.Spec.Shoot.Networking.Pods = "us-east-1", "10.0.0.0/8"

	_, err = Desired(rt, current, testSettings)
	assert.ErrorContains(t, err, `spec.shoot.region: Invalid value: "us-east-1": is immutable, and the Shoot has "eu-west-1"`)
	assert.ErrorContains(t, err, "spec.shoot.networking.pods")
}
