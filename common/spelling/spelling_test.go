package spelling

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestNearest(t *testing.T) {
	long := strings.Repeat("x", longestName)
	choices := []string{"stages", "stage", "service_account", "build", "b", long}
	for name, want := range map[string]string{
		"stag": "stage", "biuld": "build", "ServiceAccount": "service_account", "service-acount": "service_account",
		"zebra": "", "a": "", "": "", "--": "", long[1:]: long, long + "x": "",
	} {
		got, _ := Nearest(name, choices)
		assert.Equal(t, want, got, name)
	}
}
