package workspaces

import (
	"cmp"
	"slices"
	"time"
)

// missedRest is how long a claim is passed over after a pod gave up waiting for it.
const missedRest = 10 * time.Minute

// option is a way to a workspace: to take a claim, to fill an empty place, or to delete a claim and fill its place.
type option struct {
	place int
	// claim is nil if the place is empty.
	claim *Claim
	reuse bool
}

// options lists the ways for a job, the best first. claims are all that the runner has.
func options(claims []Claim, wanted State, needsClean bool, runner string, most int, now time.Time) []option {
	byName := make(map[string]*Claim, len(claims))
	for i, c := range claims {
		byName[c.Object.Name] = &claims[i]
	}
	var fitting, empty, others []option
	for place := range most {
		switch c := byName[nameOf(runner, place)]; {
		case c == nil:
			empty = append(empty, option{place: place})
		case !c.Free():
		case c.Key == wanted.Key && now.Sub(c.Missed) >= missedRest && (!c.Unclean || !needsClean):
			fitting = append(fitting, option{place, c, true})
		default:
			others = append(others, option{place, c, false})
		}
	}
	// After max was lowered, the claims beyond it count until they are gone.
	empty = empty[:max(most-len(claims), 0)]

	held := func(o option) (count int) {
		for _, cache := range wanted.Caches {
			if slices.Contains(o.claim.Caches, cache) {
				count++
			}
		}
		return count
	}
	slices.SortStableFunc(fitting, func(a, b option) int {
		return cmp.Or(cmp.Compare(held(b), held(a)), b.claim.Used.Compare(a.claim.Used))
	})
	slices.SortStableFunc(others, func(a, b option) int { return a.claim.Used.Compare(b.claim.Used) })
	return slices.Concat(fitting, empty, others)
}
