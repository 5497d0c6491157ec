//go:build linux

package stages

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTrustLevelsShareAPathAndNoFiles(t *testing.T) {
	t.Parallel()
	builds := t.TempDir()
	for _, step := range []struct {
		protected   bool
		name, finds string
	}{{false, "a", ""}, {true, "b", ""}, {true, "c", " b"}, {false, "d", " a"}, {true, "e", " b c"}} {
		p := newPodIn(t, builds, "echo found $(ls)", "touch "+step.name)
		p.Plan.SharedBuildsDir, p.Plan.Sources.Protected = true, step.protected
		require.Nil(t, p.play())
		assert.Equal(t, []string{"found" + step.finds}, p.lines("found"), step.name)
	}
}
