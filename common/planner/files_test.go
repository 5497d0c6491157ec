package planner

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/podrunner/gitlab-runner/common/job"
)

func TestACacheKeyThatIsChangedIsNamed(t *testing.T) {
	for hashing, want := range map[string][]string{"false": {`The cache "../a%2Fb" is kept under the name "a/b".`}, "true": nil} {
		in := input(t, "", public("FF_HASH_CACHE_KEYS", hashing))
		in.Payload.Caches = []job.Cache{{Key: "../a%2Fb"}, {Key: "a/c"}}
		assert.ElementsMatch(t, want, planned(t, in).Warnings)
	}
}
