// Package spelling finds what a wrong name may have meant.
package spelling

import (
	"strings"

	"github.com/xrash/smetrics"
)

// longestName bounds the work, which grows with the name's length for each choice.
const longestName = 255

// Nearest returns the choice that is a few typing errors away from name, and how many,
// or "" if there is none. Letter case, dashes and underscores do not count.
func Nearest(name string, choices []string) (best string, distance int) {
	if len(name) > longestName {
		return "", 0
	}
	name = plain(name)
	distance = min(len(name)/3+2, 6, len(name))
	for _, choice := range choices {
		if d := smetrics.WagnerFischer(name, plain(choice), 1, 1, 1); d < distance {
			best, distance = choice, d
		}
	}
	return best, distance
}

var separators = strings.NewReplacer("_", "", "-", "")

func plain(name string) string { return separators.Replace(strings.ToLower(name)) }
