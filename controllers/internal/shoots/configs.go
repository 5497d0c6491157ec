package shoots

import (
	"encoding/json"
	"fmt"

	gardener "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

const (
	aws       = "aws"
	azure     = "azure"
	gcp       = "gcp"
	openStack = "openstack"
)

var providerTypes = []string{aws, azure, gcp, openStack}

// These are the few fields that we write or read of the four provider extensions' types, whose
// modules would bring in all of Gardener and four cloud SDKs.
type (
	awsConfig struct {
		metav1.TypeMeta `json:",inline"`
		Networks        struct {
			VPC   network   `json:"vpc"`
			Zones []awsZone `json:"zones"`
		} `json:"networks"`
	}
	azureConfig struct {
		metav1.TypeMeta `json:",inline"`
		Zoned           bool `json:"zoned"`
		Networks        struct {
			VNet  network     `json:"vnet"`
			Zones []azureZone `json:"zones"`
		} `json:"networks"`
	}
	// flatConfig serves GCP and OpenStack, where one subnet spans all zones.
	flatConfig struct {
		metav1.TypeMeta  `json:",inline"`
		FloatingPoolName string `json:"floatingPoolName,omitempty"`
		Networks         struct {
			Workers string `json:"workers"`
		} `json:"networks"`
	}
	network struct {
		CIDR string `json:"cidr"`
	}
	controlPlaneConfig struct {
		metav1.TypeMeta      `json:",inline"`
		Zone                 string `json:"zone,omitempty"`
		LoadBalancerProvider string `json:"loadBalancerProvider,omitempty"`
	}
)

// generateConfigs fills in each config that the Runtime did not supply.
func generateConfigs(provider *gardener.Provider, nodes string, settings OpenStackSettings) error {
	zones := zonesOf(provider.Workers)
	if provider.InfrastructureConfig == nil {
		raw, err := generateInfrastructure(provider.Type, nodes, zones, settings)
		if err != nil {
			return err
		}
		provider.InfrastructureConfig = &runtime.RawExtension{Raw: raw}
	}
	if provider.ControlPlaneConfig == nil {
		raw, err := generateControlPlane(provider.Type, zones, settings)
		if err != nil {
			return err
		}
		provider.ControlPlaneConfig = &runtime.RawExtension{Raw: raw}
	}
	return nil
}

func generateInfrastructure(providerType, cidr string, zones []string, settings OpenStackSettings) ([]byte, error) {
	kind := configKind(providerType, "InfrastructureConfig")
	if !hasZoneSubnets(providerType) {
		config := flatConfig{TypeMeta: kind}
		config.Networks.Workers = cidr
		if providerType == openStack {
			config.FloatingPoolName = settings.FloatingPool
		}
		return json.Marshal(config)
	}

	nodes, err := parseNodes(cidr)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", nodesPath, err)
	}
	if err := checkZoneCount(zones); err != nil {
		return nil, err
	}
	if providerType == aws {
		config := awsConfig{TypeMeta: kind}
		config.Networks.VPC.CIDR = cidr
		if config.Networks.Zones, err = awsZones(nodes, zones); err != nil {
			return nil, err
		}
		return json.Marshal(config)
	}
	config := azureConfig{TypeMeta: kind, Zoned: true}
	config.Networks.VNet.CIDR = cidr
	if config.Networks.Zones, err = azureZones(nodes, zones); err != nil {
		return nil, err
	}
	return json.Marshal(config)
}

func generateControlPlane(providerType string, zones []string, settings OpenStackSettings) ([]byte, error) {
	config := controlPlaneConfig{TypeMeta: configKind(providerType, "ControlPlaneConfig")}
	switch {
	case providerType == gcp && len(zones) > 0:
		config.Zone = zones[0]
	case providerType == openStack:
		config.LoadBalancerProvider = settings.LoadBalancerProvider
	}
	return json.Marshal(config)
}

func configKind(providerType, kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: providerType + ".provider.extensions.gardener.cloud/v1alpha1", Kind: kind}
}
