package shoots

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	gardener "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"k8s.io/apimachinery/pkg/runtime"
)

// coverage is what a Shoot's infrastructure config says about zones.
type coverage struct {
	// unzoned Azure clusters have workers without zones.
	unzoned bool
	// subnetPerZone means that workers can run only in the zones listed.
	subnetPerZone bool
	zones         []string
}

// checkZones compares the workers with the configs, both as they are about to be sent. Of the
// requested workers it asks only that they name zones, which an existing worker's then replace.
func checkZones(provider *gardener.Provider, requested []gardener.Worker) error {
	covered, err := readCoverage(provider)
	if err != nil {
		return err
	}
	var controlPlane controlPlaneConfig
	if err := readConfig("controlPlaneConfig", provider.ControlPlaneConfig, &controlPlane); err != nil {
		return err
	}

	for _, worker := range requested {
		if len(worker.Zones) == 0 && !covered.unzoned {
			return fmt.Errorf("%s: worker %q has no zones; give it at least one", providerPath, worker.Name)
		}
	}
	for _, worker := range provider.Workers {
		for _, zone := range worker.Zones {
			if covered.subnetPerZone && !slices.Contains(covered.zones, zone) {
				return fmt.Errorf("%s: zone %q of worker %q is not in networks.zones %q; supply an infrastructureConfig with that zone appended",
					providerPath, zone, worker.Name, covered.zones)
			}
		}
	}
	zones := zonesOf(provider.Workers)
	if provider.Type == gcp && !slices.Contains(zones, controlPlane.Zone) {
		return fmt.Errorf("%s: zone %q is not a zone of any worker %q; keep a worker there, or supply a controlPlaneConfig with one of those",
			providerPath.Child("controlPlaneConfig"), controlPlane.Zone, zones)
	}
	if hasZoneSubnets(provider.Type) && !covered.unzoned {
		return checkZoneCount(zones)
	}
	return nil
}

func checkZoneCount(zones []string) error {
	if len(zones) < 1 || len(zones) > maxZones {
		return fmt.Errorf("%s: the workers have %d zones; use 1 to %d", providerPath, len(zones), maxZones)
	}
	return nil
}

func readCoverage(provider *gardener.Provider) (coverage, error) {
	const name = "infrastructureConfig"
	switch provider.Type {
	case aws:
		var config awsConfig
		err := readConfig(name, provider.InfrastructureConfig, &config)
		covered := coverage{subnetPerZone: true}
		for _, zone := range config.Networks.Zones {
			covered.zones = append(covered.zones, zone.Name)
		}
		return covered, err
	case azure:
		var config azureConfig
		err := readConfig(name, provider.InfrastructureConfig, &config)
		covered := coverage{subnetPerZone: len(config.Networks.Zones) > 0}
		covered.unzoned = !config.Zoned && !covered.subnetPerZone
		for _, zone := range config.Networks.Zones {
			covered.zones = append(covered.zones, strconv.Itoa(zone.Name))
		}
		return covered, err
	default:
		return coverage{}, readConfig(name, provider.InfrastructureConfig, &flatConfig{})
	}
}

func readConfig[T awsConfig | azureConfig | flatConfig | controlPlaneConfig](name string, config *runtime.RawExtension, into *T) error {
	if config == nil {
		return nil
	}
	if err := json.Unmarshal(config.Raw, into); err != nil {
		return fmt.Errorf("%s cannot be parsed: %w", providerPath.Child(name), err)
	}
	return nil
}
