package shoots

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
)

const (
	maxZones = 8
	// awsLargeZones take a quarter of the network each; the others share the last quarter.
	awsLargeZones     = 3
	awsSmallestSubnet = 28
)

// hasZoneSubnets tells the providers on which each zone gets a part of the workers' CIDR.
func hasZoneSubnets(providerType string) bool { return providerType == aws || providerType == azure }

func parseNodes(cidr string) (netip.Prefix, error) {
	nodes, err := netip.ParsePrefix(cidr)
	switch {
	case err != nil || !nodes.Addr().Is4():
		return netip.Prefix{}, errors.New("must be an IPv4 CIDR")
	case nodes != nodes.Masked():
		return netip.Prefix{}, fmt.Errorf("must have no host bits, as in %s", nodes.Masked())
	case nodes.Bits() < 16 || nodes.Bits() > 24:
		return netip.Prefix{}, errors.New("must have a prefix length from 16 to 24")
	}
	return nodes, nil
}

// block cuts an IPv4 network into 2^bits equal blocks, and returns the one at index.
func block(network netip.Prefix, bits, index int) netip.Prefix {
	length := network.Bits() + bits
	address := network.Addr().As4()
	binary.BigEndian.PutUint32(address[:], binary.BigEndian.Uint32(address[:])+uint32(index)<<(32-length))
	return netip.PrefixFrom(netip.AddrFrom4(address), length)
}

type awsZone struct {
	Name     string `json:"name"`
	Workers  string `json:"workers"`
	Public   string `json:"public"`
	Internal string `json:"internal"`
}

func awsZones(nodes netip.Prefix, names []string) ([]awsZone, error) {
	zones := make([]awsZone, len(names))
	for i, name := range names {
		var workers, public, internal netip.Prefix
		if i < awsLargeZones {
			quarter := block(nodes, 2, i)
			workers, public, internal = block(quarter, 1, 0), block(quarter, 2, 2), block(quarter, 2, 3)
		} else {
			quarter, first := block(nodes, 2, awsLargeZones), 3*(i-awsLargeZones)
			workers, public, internal = block(quarter, 4, first), block(quarter, 4, first+1), block(quarter, 4, first+2)
		}
		if internal.Bits() > awsSmallestSubnet {
			return nil, fmt.Errorf("%s: %s has no room for zone %q, as AWS allows no subnet below /%d; use at most %d zones, or a /22 or larger",
				nodesPath, nodes, name, awsSmallestSubnet, awsLargeZones)
		}
		zones[i] = awsZone{Name: name, Workers: workers.String(), Public: public.String(), Internal: internal.String()}
	}
	return zones, nil
}

type azureZone struct {
	Name       int             `json:"name"`
	CIDR       string          `json:"cidr"`
	NATGateway azureNATGateway `json:"natGateway"`
}

type azureNATGateway struct {
	Enabled     bool `json:"enabled"`
	IdleMinutes int  `json:"idleConnectionTimeoutMinutes"`
}

func azureZones(nodes netip.Prefix, names []string) ([]azureZone, error) {
	zones := make([]azureZone, len(names))
	for i, name := range names {
		number, err := strconv.Atoi(name)
		if err != nil || number < 1 || number > maxZones || strconv.Itoa(number) != name {
			return nil, fmt.Errorf(`%s: zone %q is not an Azure zone; use "1" to "%d"`, providerPath, name, maxZones)
		}
		zones[i] = azureZone{Name: number, CIDR: block(nodes, 3, i).String(), NATGateway: azureNATGateway{Enabled: true, IdleMinutes: 4}}
	}
	return zones, nil
}
