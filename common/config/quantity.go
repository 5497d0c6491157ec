package config

import (
	"errors"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Kubernetes takes minutes to compare a quantity such as 1e999999999.
var hugeQuantity = regexp.MustCompile(`.{40}|[eE][-+]?\d{3}`)

// ParseQuantity reads a request, a limit or a size. The error does not quote the text.
func ParseQuantity(text string) (resource.Quantity, error) {
	if text = strings.TrimSpace(text); !hugeQuantity.MatchString(text) {
		if quantity, err := resource.ParseQuantity(text); err == nil && quantity.Sign() >= 0 {
			return quantity, nil
		}
	}
	return resource.Quantity{}, errors.New("not a quantity of zero or more, such as 500m, 2 or 512Mi")
}
