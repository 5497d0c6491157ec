//go:build controlplane && linux

package acceptance

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	gardener "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	runtimev1 "github.com/podrunner/gitlab-runner/controllers/api/runtime/v1"
)

func config(provider, kind, fields string) *runtime.RawExtension {
	return &runtime.RawExtension{Raw: fmt.Appendf(nil, `{"apiVersion":"%s.provider.extensions.gardener.cloud/v1alpha1","kind":%q%s}`, provider, kind, fields)}
}

// awsConfig is what a user would supply for the example, with zones of eu-west-1 by letter.
func awsConfig(letters ...string) *runtime.RawExtension {
	subnets := []string{
		`"workers":"10.180.0.0/25","public":"10.180.0.128/26","internal":"10.180.0.192/26"`,
		`"workers":"10.180.1.0/25","public":"10.180.1.128/26","internal":"10.180.1.192/26"`,
		`"workers":"10.180.2.0/25","public":"10.180.2.128/26","internal":"10.180.2.192/26"`,
		`"workers":"10.180.3.0/28","public":"10.180.3.16/28","internal":"10.180.3.32/28"`,
	}
	var zones []string
	for i, letter := range letters {
		zones = append(zones, fmt.Sprintf(`{"name":"eu-west-1%s",%s}`, letter, subnets[i]))
	}
	return config("aws", "InfrastructureConfig", `,"networks":{"vpc":{"cidr":"10.180.0.0/22"},"zones":[`+strings.Join(zones, ",")+`]}`)
}

func azureConfig(names ...int) *runtime.RawExtension {
	subnets := []string{"10.180.0.0/25", "10.180.0.128/25", "10.180.1.0/25", "10.180.1.128/25"}
	var zones []string
	for i, name := range names {
		zones = append(zones, fmt.Sprintf(`{"name":%d,"cidr":%q,"natGateway":{"enabled":true,"idleConnectionTimeoutMinutes":4}}`, name, subnets[i]))
	}
	return config("azure", "InfrastructureConfig", `,"zoned":true,"networks":{"vnet":{"cidr":"10.180.0.0/22"},"zones":[`+strings.Join(zones, ",")+`]}`)
}

func (c cluster) assertConfigs(infrastructure, controlPlane *runtime.RawExtension) {
	c.t.Helper()
	provider := c.shoot().Spec.Provider
	assert.JSONEq(c.t, string(infrastructure.Raw), string(provider.InfrastructureConfig.Raw))
	assert.JSONEq(c.t, string(controlPlane.Raw), string(provider.ControlPlaneConfig.Raw))
}

func (c cluster) workerNames() (names []string) {
	for _, worker := range c.shoot().Spec.Provider.Workers {
		names = append(names, worker.Name)
	}
	return names
}

func addWorker(name string, zones ...string) func(*runtimev1.Shoot) {
	return func(s *runtimev1.Shoot) {
		worker := *s.Provider.Workers[0].DeepCopy()
		worker.Name, worker.Zones = name, zones
		s.Provider.AdditionalWorkers = append([]gardener.Worker{worker}, s.Provider.AdditionalWorkers...)
	}
}

func supply(infrastructure *runtime.RawExtension) func(*runtimev1.Shoot) {
	return func(s *runtimev1.Shoot) { s.Provider.InfrastructureConfig = infrastructure }
}

func TestRuntimeBecomesAShootOnEachProvider(t *testing.T) {
	t.Parallel()
	g := newGarden(t).start("--openstack-exposure-class=internet")
	for _, tc := range []struct {
		provider, profile string
		zones             []string
		infrastructure    *runtime.RawExtension
		controlPlane      string
		exposureClass     *string
	}{
		{"aws", "aws", []string{"eu-west-1a", "eu-west-1b", "eu-west-1c"}, awsConfig("a", "b", "c"), "", nil},
		{"azure", "az", []string{"2", "1", "3"}, azureConfig(2, 1, 3), "", nil},
		{"gcp", "gcp", []string{"b", "a", "c"},
			config("gcp", "InfrastructureConfig", `,"networks":{"workers":"10.180.0.0/22"}`), `,"zone":"b"`, nil},
		{"openstack", "converged-cloud-kyma", []string{"a", "b", "c"},
			config("openstack", "InfrastructureConfig", `,"floatingPoolName":"FloatingIP-external-kyma-01","networks":{"workers":"10.180.0.0/22"}`),
			`,"loadBalancerProvider":"f5"`, new("internet")},
	} {
		c := g.provision(g.example(tc.provider, on(tc.provider, tc.zones...)))

		assert.Equal(t, []string{"system", "builds"}, c.workerNames())
		c.assertConfigs(tc.infrastructure, config(tc.provider, "ControlPlaneConfig", tc.controlPlane))
		shoot, rt := c.shoot(), c.runtime()
		assert.Equal(t, &gardener.CloudProfileReference{Kind: "CloudProfile", Name: tc.profile}, shoot.Spec.CloudProfile)
		assert.Equal(t, tc.exposureClass, shoot.Spec.ExposureClassName)
		assert.Equal(t, "1.34.1", shoot.Spec.Kubernetes.Version)
		assert.False(t, shoot.Spec.Provider.WorkersSettings.SSHAccess.Enabled)
		delete(shoot.Annotations, appliedSpecKey)
		assert.Equal(t, map[string]string{appliedKey: "1", runtimeIDKey: g.name + "/" + tc.provider}, shoot.Annotations)
		assert.True(t, rt.Status.ProvisioningCompleted)
		assert.Equal(t, []string{deletionHook}, rt.Finalizers)
		c.assertNoClock()
		awaitEvent(t, rt, "Normal", "ShootCreationCompleted", "Shoot creation completed")
	}
	g.cluster("aws").holds(created)
	assert.Equal(t, 4, g.writes())
}

func TestInvalidRuntimeWritesNothingToGardener(t *testing.T) {
	t.Parallel()
	g := newGarden(t).start("--resync-interval=1h")
	type change = func(*runtimev1.Shoot)
	nodes := func(cidr string) change { return func(s *runtimev1.Shoot) { s.Networking.Nodes = cidr } }
	nineZones, onAzure := addWorker("wide", strings.Split("123456789", "")...), on("azure", "1", "2", "3")
	nineAWSZones := addWorker("wide", strings.Split("defghi", "")...)

	for i, tc := range []struct {
		cause   string
		changes []change
	}{
		{"exactly one entry", []change{func(s *runtimev1.Shoot) { s.Provider.Workers = nil }}},
		{"exactly one entry", []change{func(s *runtimev1.Shoot) {
			s.Provider.Workers, s.Provider.AdditionalWorkers = append(s.Provider.Workers, s.Provider.AdditionalWorkers...), nil
		}}},
		{"must be unique", []change{addWorker("system", "eu-west-1a")}},
		{"9 zones", []change{nineAWSZones}},
		{"9 zones", []change{onAzure, nineZones}},
		{"from 16 to 24", []change{nodes("10.180.0.0/15")}},
		{"from 16 to 24", []change{nodes("10.180.0.0/25")}},
		{"from 16 to 24", []change{onAzure, nodes("10.180.0.0/15")}},
		{"from 16 to 24", []change{onAzure, nodes("10.180.0.0/25")}},
		{`zone "eu-west-1c" of worker "builds"`, []change{supply(awsConfig("a", "b"))}},
		{"exactly one of", []change{func(s *runtimev1.Shoot) { s.SecretBindingName = "also" }}},
		{"at most 21 characters", []change{func(s *runtimev1.Shoot) { s.Name = strings.Repeat("x", 20) }}},
	} {
		c := g.create(g.example("bad"+strconv.Itoa(i), tc.changes...))
		c.awaitConversionError(tc.cause)
		c.assertNoClock()
		c.delete()
		c.awaitGone()
	}
	assert.Zero(t, g.writes())
}

// createFromYAML sends the example as a user's file would, with the edits of the replacer.
func (g *garden) createFromYAML(name string, edits ...string) (cluster, error) {
	text, err := os.ReadFile(root + "/examples/controllers/runtime.yaml")
	require.NoError(g.t, err)
	manifest := strings.NewReplacer(append(edits, "ci-eu", name, "ci-system", g.name)...).Replace(string(text))
	_, err = createAll(g.t.Context(), []byte(manifest))
	return g.cluster(name), err
}

func TestRuntimeSchema(t *testing.T) {
	t.Parallel()
	g := newGarden(t).start()

	for _, tc := range [][3]string{
		{"purpose: development", "purpose: fun", "spec.shoot.purpose: Unsupported value"},
		{"type: aws", "type: ibm", "spec.shoot.provider.type: Unsupported value"},
		{"      pods: 100.96.0.0/13\n", "", "spec.shoot.networking.pods: Required"},
		{"additionalWorkers:", "additionalWorker:", `unknown field "spec.shoot.provider.additionalWorker"`},
	} {
		_, err := g.createFromYAML("refused", tc[0], tc[1])
		assert.ErrorContains(t, err, tc[2])
	}

	c, err := g.createFromYAML("kyma",
		"  shoot:\n", "  security: {administrators: [root]}\n  shoot:\n    platformRegion: cf-eu10\n",
		"{type: m6i.large}", "{type: m6i.large, image: {version: 3.0.0}}",
		"{type: c6i.4xlarge}", "{type: c6i.4xlarge, image: {name: suse}}")
	require.NoError(t, err)
	c.await(creating)
	workers := c.shoot().Spec.Provider.Workers
	assert.Equal(t, &gardener.ShootMachineImage{Name: "gardenlinux", Version: new("3.0.0")}, workers[0].Machine.Image)
	assert.Equal(t, &gardener.ShootMachineImage{Name: "suse", Version: new("1.0.0")}, workers[1].Machine.Image)
	awaitEvent(t, c.runtime(), "Warning", "FieldsIgnored", "spec.shoot.platformRegion")
	assert.Contains(t, c.untyped().Object["spec"], "security", "the controller's writes must keep what it ignores")

	for _, patch := range []string{
		`{"name":"other"}`, `{"region":"other"}`, `{"provider":{"type":"gcp"}}`,
		`{"networking":{"type":"cilium"}}`, `{"networking":{"pods":"10.0.0.0/8"}}`, `{"networking":{"services":"10.0.0.0/8"}}`,
	} {
		err := admin.Patch(t.Context(), c.runtime(), client.RawPatch(types.MergePatchType, []byte(`{"spec":{"shoot":`+patch+`}}`)))
		assert.ErrorContains(t, err, "is immutable", patch)
	}
}

func TestNetworkingTypeIsOptional(t *testing.T) {
	t.Parallel()
	g := newGarden(t).start()
	c, err := g.createFromYAML("untyped", "      type: calico\n", "")
	require.NoError(t, err)
	c.await(creating)
	assert.Equal(t, new("calico"), c.shoot().Spec.Networking.Type)
	c.update(func(s *runtimev1.Shoot) { s.Networking.Type = "cilium" })
	c.awaitConversionError(`is immutable, and the Shoot has "calico"`)

	c = g.provision(g.example("typed", func(s *runtimev1.Shoot) { s.Networking.Type = "cilium" }))
	c.upgrade(func(s *runtimev1.Shoot) { s.Networking.Type = ""; growBuilds(s) })
	assert.Equal(t, new("cilium"), c.shoot().Spec.Networking.Type)
}

func TestRuntimeThatFitsTheSchemaButNotTheTypesSaysSo(t *testing.T) {
	t.Parallel()
	g := newGarden(t).start()
	c, err := g.createFromYAML("odd", "minimum: 2", "minimum: 2\n          machineControllerManager: {machineDrainTimeout: soon}")
	require.NoError(t, err)

	eventually(t, func(t *assert.CollectT) {
		assert.Regexp(t, `Runtime conversion error .*"soon".*ConversionErr`, fmt.Sprint(c.untyped().Object["status"]))
	})
	assert.Zero(t, g.writes())
	g.provision(g.example("other"))
	c.delete()
	c.awaitGone()
}

func TestSuppliedConfigsAreSentUnchanged(t *testing.T) {
	t.Parallel()
	g := newGarden(t).start()
	encrypted := config("aws", "ControlPlaneConfig", `,"storage":{"managedDefaultClass":false}`)
	c := g.provision(g.example("ci", supply(awsConfig("c", "b", "a")), func(s *runtimev1.Shoot) { s.Provider.ControlPlaneConfig = encrypted }))
	c.assertConfigs(awsConfig("c", "b", "a"), encrypted)

	balanced := config("aws", "ControlPlaneConfig", `,"loadBalancerController":{"enabled":true}`)
	c.upgrade(func(s *runtimev1.Shoot) {
		s.Provider.InfrastructureConfig, s.Provider.ControlPlaneConfig = awsConfig("c", "b", "a", "d"), balanced
	})
	c.assertConfigs(awsConfig("c", "b", "a", "d"), balanced)

	writes := g.writes()
	c.update(supply(awsConfig("c", "b")))
	c.awaitConversionError(`zone "eu-west-1a" of worker "system"`)
	c.settle()
	assert.Equal(t, writes, g.writes())
}

func TestWorkersComeAndGoAndTheConfigsStay(t *testing.T) {
	t.Parallel()
	g := newGarden(t).start()
	c := g.provision(g.example("ci"))
	infrastructure, controlPlane := awsConfig("a", "b", "c"), config("aws", "ControlPlaneConfig", "")

	c.upgrade(addWorker("gpu", "eu-west-1b"))
	assert.Equal(t, []string{"system", "builds", "gpu"}, c.workerNames())
	c.assertConfigs(infrastructure, controlPlane)

	c.upgrade(func(s *runtimev1.Shoot) { s.Provider.AdditionalWorkers = s.Provider.AdditionalWorkers[:1] })
	assert.Equal(t, []string{"system", "gpu"}, c.workerNames())
	c.assertConfigs(infrastructure, controlPlane)
}

func TestNewZoneNeedsASuppliedConfig(t *testing.T) {
	t.Parallel()
	g := newGarden(t).start()
	for _, tc := range []struct {
		provider string
		zones    []string
		wider    *runtime.RawExtension
	}{
		{"aws", []string{"eu-west-1a", "eu-west-1b", "eu-west-1c", "eu-west-1d"}, awsConfig("a", "b", "c", "d")},
		{"azure", []string{"1", "2", "3", "4"}, azureConfig(1, 2, 3, 4)},
	} {
		c := g.provision(g.example(tc.provider, on(tc.provider, tc.zones...)))
		writes := g.writes()
		c.update(addWorker("far", tc.zones[3]))
		c.awaitConversionError("is not in networks.zones")
		assert.Equal(t, writes, g.writes())

		c.upgrade(supply(tc.wider))
		assert.Equal(t, []string{"system", "builds", "far"}, c.workerNames())
		c.assertConfigs(tc.wider, config(tc.provider, "ControlPlaneConfig", ""))
	}
}

func TestExistingWorkersKeepTheirZones(t *testing.T) {
	t.Parallel()
	g := newGarden(t).start()
	c := g.provision(g.example("ci"))

	c.upgrade(func(s *runtimev1.Shoot) {
		s.Provider.Workers[0].Zones = []string{"eu-west-1b", "eu-west-1a"}
		s.Provider.AdditionalWorkers[0].Zones = []string{"eu-west-1z"}
		growBuilds(s)
	})
	workers := c.shoot().Spec.Provider.Workers
	assert.Equal(t, []string{"eu-west-1a", "eu-west-1b"}, workers[0].Zones)
	assert.Equal(t, []string{"eu-west-1c", "eu-west-1a"}, workers[1].Zones)
	assert.EqualValues(t, 21, workers[1].Maximum)
}

func TestWhatGardenerChangedIsKept(t *testing.T) {
	t.Parallel()
	g := newGarden(t).start()
	c := g.provision(g.example("ci"))
	edit(t, c.shootKey, func(shoot *gardener.Shoot) {
		shoot.Spec.Provider.Workers[0].Machine.Image.Version = new("2.0.0")
		shoot.Spec.Kubernetes.Version, shoot.Spec.SeedName = "1.34.5", new("seed")
		shoot.Spec.Hibernation = &gardener.Hibernation{Schedules: []gardener.HibernationSchedule{{Start: new("0 20 * * *")}}, Enabled: new(false)}
	})
	c.begin()
	c.holds(created)
	c.succeed()

	c.upgrade(func(s *runtimev1.Shoot) {
		image := &gardener.ShootMachineImage{Name: "gardenlinux", Version: new("1.5.0")}
		s.Provider.Workers[0].Machine.Image, s.Provider.AdditionalWorkers[0].Machine.Image = image, image
	})
	spec := c.shoot().Spec
	assert.Equal(t, "2.0.0", *spec.Provider.Workers[0].Machine.Image.Version)
	assert.Equal(t, "1.5.0", *spec.Provider.Workers[1].Machine.Image.Version)
	assert.Equal(t, "1.34.5", spec.Kubernetes.Version)
	assert.Equal(t, new("seed"), spec.SeedName)
	assert.Len(t, spec.Hibernation.Schedules, 1)
}
