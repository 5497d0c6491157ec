package job

import (
	"regexp"
	"slices"
)

// OwnPath matches the $PATH in a value such as $PATH:/opt/bin. Only the pod can expand it, to the image's PATH.
var OwnPath = regexp.MustCompile(`\$PATH\b|\$\{PATH\}`)

// ShortestSecret is the least that GitLab masks. Shorter values, such as
// "true", turn up in other texts by chance.
const ShortestSecret = 8

// Variable is one CI/CD variable.
type Variable struct {
	Key    string `json:"key"`
	Value  string `json:"value"`
	Public bool   `json:"public"`
	Masked bool   `json:"masked"`
	File   bool   `json:"file,omitempty"`
	Raw    bool   `json:"raw,omitempty"`
}

// Variables is a list in which keys may repeat, and the last one wins.
type Variables []Variable

// Lookup returns the value of the last variable with that key.
func (vs Variables) Lookup(key string) (string, bool) {
	for _, v := range slices.Backward(vs) {
		if v.Key == key {
			return v.Value, true
		}
	}
	return "", false
}

// Get is Lookup for callers to whom unset and empty are the same.
func (vs Variables) Get(key string) string {
	value, _ := vs.Lookup(key)
	return value
}
