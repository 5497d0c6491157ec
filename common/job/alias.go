package job

import (
	"strings"
	"unicode"
)

// Aliases are a service's host names.
func (i Image) Aliases() []string {
	return strings.FieldsFunc(i.Alias, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

// ServiceName is what the log calls a service: its first alias, or else its image.
func (i Image) ServiceName() string {
	if aliases := i.Aliases(); len(aliases) > 0 {
		return aliases[0]
	}
	return i.Name
}
