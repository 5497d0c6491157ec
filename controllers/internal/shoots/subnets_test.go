package shoots

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAWSSubnetsGoByPosition(t *testing.T) {
	for nodes, want := range map[string]map[int]string{
		"10.250.0.0/16": {
			1: "10.250.0.0/19 10.250.32.0/20 10.250.48.0/20",
			2: "10.250.64.0/19 10.250.96.0/20 10.250.112.0/20",
			3: "10.250.128.0/19 10.250.160.0/20 10.250.176.0/20",
			4: "10.250.192.0/22 10.250.196.0/22 10.250.200.0/22",
			8: "10.250.240.0/22 10.250.244.0/22 10.250.248.0/22",
		},
		"10.180.0.0/22": {
			1: "10.180.0.0/25 10.180.0.128/26 10.180.0.192/26",
			2: "10.180.1.0/25 10.180.1.128/26 10.180.1.192/26",
			3: "10.180.2.0/25 10.180.2.128/26 10.180.2.192/26",
			4: "10.180.3.0/28 10.180.3.16/28 10.180.3.32/28",
			8: "10.180.3.192/28 10.180.3.208/28 10.180.3.224/28",
		},
	} {
		zones, err := awsZones(netip.MustParsePrefix(nodes), strings.Split("hgfedcba", ""))
		require.NoError(t, err)
		for position, subnets := range want {
			zone := zones[position-1]
			assert.Equal(t, subnets, zone.Workers+" "+zone.Public+" "+zone.Internal)
		}
	}
}

func TestAzureSubnetsGoByPosition(t *testing.T) {
	zones, err := azureZones(netip.MustParsePrefix("10.250.0.0/16"), []string{"2", "1", "3"})
	require.NoError(t, err)
	gateway := azureNATGateway{Enabled: true, IdleMinutes: 4}
	assert.Equal(t, []azureZone{{2, "10.250.0.0/19", gateway}, {1, "10.250.32.0/19", gateway}, {3, "10.250.64.0/19", gateway}}, zones)
}
