package shoots

import (
	"encoding/json"
	"flag"
	"net/netip"
	"os"
	"strings"
	"testing"

	gardener "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	runtimev1 "github.com/podrunner/gitlab-runner/controllers/api/runtime/v1"
)

func TestMain(m *testing.M) {
	// The same cases on every run, unless -rapid.seed asks for others.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

var zoneNames = strings.Split("12345678", "")

func drawWorkers(t *rapid.T, provider *runtimev1.Provider, zones []string) {
	names := rapid.SliceOfNDistinct(rapid.SampledFrom(strings.Split("abcdef", "")), 1, 5, rapid.ID).Draw(t, "names")
	var workers []gardener.Worker
	for _, name := range names {
		workers = append(workers, gardener.Worker{
			Name: name,
			Machine: gardener.Machine{Type: "large", Image: rapid.SampledFrom([]*gardener.ShootMachineImage{
				nil, {Name: "suse"}, {Version: new("1.0.0")}, {Version: new("2000.1")}, {Version: new("nightly")},
			}).Draw(t, "image")},
			Volume:         &gardener.Volume{Type: new("ssd"), VolumeSize: "50Gi"},
			Maximum:        rapid.Int32Range(0, 9).Draw(t, "maximum"),
			UpdateStrategy: rapid.Ptr(rapid.Just(gardener.AutoRollingUpdate), true).Draw(t, "strategy"),
			Zones:          rapid.Permutation(zones).Draw(t, "zones")[:rapid.IntRange(1, len(zones)).Draw(t, "zone count")],
		})
	}
	provider.Workers, provider.AdditionalWorkers = workers[:1], workers[1:]
}

// drawRuntime gives a valid Runtime.
func drawRuntime(t *rapid.T, providers ...string) *runtimev1.Runtime {
	rt := example(t)
	spec := &rt.Spec.Shoot
	spec.Provider.Type = rapid.SampledFrom(providers).Draw(t, "provider")
	address := netip.AddrFrom4([4]byte(rapid.SliceOfN(rapid.Byte(), 4, 4).Draw(t, "address")))
	nodes := netip.PrefixFrom(address, rapid.IntRange(16, 24).Draw(t, "prefix length")).Masked()
	spec.Networking.Nodes = nodes.String()
	zones := zoneNames
	if spec.Provider.Type == aws && nodes.Bits() > 22 {
		zones = zones[:3]
	}
	drawWorkers(t, &spec.Provider, zones)
	return rt
}

func TestSubnetsNeverOverlapAndStayInside(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rt := drawRuntime(t, aws, azure)
		shoot, err := Desired(rt, nil, testSettings)
		require.NoError(t, err)
		var config struct {
			Networks struct {
				Zones []struct{ Workers, Public, Internal, CIDR netip.Prefix }
			}
		}
		require.NoError(t, json.Unmarshal(shoot.Spec.Provider.InfrastructureConfig.Raw, &config))
		require.Len(t, config.Networks.Zones, len(zonesOf(shoot.Spec.Provider.Workers)))

		nodes := netip.MustParsePrefix(rt.Spec.Shoot.Networking.Nodes)
		var taken []netip.Prefix
		for _, zone := range config.Networks.Zones {
			subnets := []netip.Prefix{zone.CIDR}
			if rt.Spec.Shoot.Provider.Type == aws {
				subnets = []netip.Prefix{zone.Workers, zone.Public, zone.Internal}
			}
			for _, subnet := range subnets {
				require.Equal(t, subnet.Masked(), subnet)
				require.True(t, nodes.Contains(subnet.Addr()) && subnet.Bits() > nodes.Bits(), "%s is outside %s", subnet, nodes)
				require.LessOrEqual(t, subnet.Bits(), 28)
				for _, other := range taken {
					require.False(t, subnet.Overlaps(other), "%s overlaps %s", subnet, other)
				}
				taken = append(taken, subnet)
			}
		}
	})
}

func TestApplyingTwiceChangesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		applyTwice := func(rt *runtimev1.Runtime, current *gardener.Shoot) *gardener.Shoot {
			givenRuntime, givenShoot := rt.DeepCopy(), current.DeepCopy()
			once, err := Desired(rt, current, testSettings)
			require.NoError(t, err)
			twice, err := Desired(rt, once, testSettings)
			require.NoError(t, err)
			require.Equal(t, once, twice)
			require.True(t, Applied(rt, once))
			require.Equal(t, givenRuntime, rt, "the Runtime was changed")
			require.Equal(t, givenShoot, current, "the Shoot was changed in place")
			return once
		}
		rt := drawRuntime(t, providerTypes...)
		created := applyTwice(rt, nil)

		zones := zonesOf(created.Spec.Provider.Workers)
		rt.Generation++
		main := rt.Spec.Shoot.Provider.Workers[0]
		drawWorkers(t, &rt.Spec.Shoot.Provider, zones)
		if provider := &rt.Spec.Shoot.Provider; provider.Type == gcp && findWorker(workersOf(&rt.Spec.Shoot), main.Name) == nil {
			provider.Workers[0].Name = main.Name // The control plane's zone needs a worker.
		}
		updated := applyTwice(rt, created)
		require.Equal(t, created.Spec.Provider.InfrastructureConfig, updated.Spec.Provider.InfrastructureConfig)
		require.Equal(t, created.Spec.Provider.ControlPlaneConfig, updated.Spec.Provider.ControlPlaneConfig)
	})
}
