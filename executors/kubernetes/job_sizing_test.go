package kubernetes

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/planner"
	"github.com/podrunner/gitlab-runner/common/sizing"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/history"
	"github.com/podrunner/gitlab-runner/test/virtualclock"
)

func TestALimitFromTheClusterIsOnlyRaised(t *testing.T) {
	const mib = 1 << 20
	for name, c := range map[string]struct {
		killedAt, defaultLimit, want int64
		refused                      bool
	}{
		"no kill":                     {defaultLimit: 512},
		"a kill at the default":       {killedAt: 512, defaultLimit: 512, want: 1024},
		"a kill at the maximum":       {killedAt: 4096, defaultLimit: 1024, want: 4096},
		"a default that is now large": {killedAt: 512, defaultLimit: 8192},
		"or has gone":                 {killedAt: 512},
		"or is not known":             {killedAt: 512, defaultLimit: 512, refused: true, want: 1024},
		"not known, at the maximum":   {killedAt: 4096, defaultLimit: 512, refused: true, want: 4096},
		"not known, above it":         {killedAt: 8192, defaultLimit: 8192, refused: true},
	} {
		virtualclock.Test(t, func(t *testing.T) {
			s := newSite()
			e := s.executor
			s.defaultLimit, e.history, e.settings.Sizing = c.defaultLimit*mib, history.New(), config.Sizing{Apply: true, MaxMemory: "4Gi"}
			s.on = func(step string) error {
				if step == "dry-run" && c.refused {
					return errors.New("the quota is full")
				}
				return nil
			}
			key, _ := sizing.KeyOf(e.runner.WebURL(), planner.Ticket(planner.Sample(nil, time.Hour), time.Now(), job.Slot{}))
			e.history.Add(key, sizing.Outcome{Ended: time.Now(), Protected: true, KilledAt: c.killedAt * mib}.Record())

			require.Nil(t, s.runJob(t.Context()), name)
			assert.Equal(t, c.want*mib, s.saved.Objects.Size().MemoryLimit, name)
			assert.Equal(t, c.killedAt > 0, slices.Contains(s.steps, "dry-run"), name)
			if c.refused {
				assert.Contains(t, s.log.String(), "the quota is full")
			}
		})
	}
}
