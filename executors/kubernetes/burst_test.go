package kubernetes

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAFinishedPodStaysWhileABurstStartsOnItsNode(t *testing.T) {
	endAll := func(_ *startingPods, removes []func()) {
		for _, remove := range removes {
			remove()
		}
	}
	for name, row := range map[string]struct {
		node         string
		pods         int
		afterASecond func(*startingPods, []func())
		stays        time.Duration
	}{
		"a few starts are no burst":  {"a", burstSize, endAll, 0},
		"a burst on another node":    {"b", burstSize + 1, endAll, 0},
		"until the last has started": {"a", burstSize + 1, endAll, time.Second},
		"not for one that is stuck":  {"a", burstSize + 1, func(s *startingPods, removes []func()) { endAll(s, removes[1:]) }, maxLinger},
		"not if a job may need room": {"a", burstSize + 1, func(s *startingPods, _ []func()) { s.add("") }, time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, began := newStartingPods(), time.Now()
				var removes []func()
				for range row.pods {
					removes = append(removes, s.add(row.node))
				}
				assert.Equal(t, row.pods, s.total())
				defer time.AfterFunc(time.Second, func() { row.afterASecond(s, removes) }).Stop()
				s.awaitEndOfBurst(t.Context(), "a")
				assert.Equal(t, row.stays, time.Since(began))
				s.awaitEndOfBurst(t.Context(), "a")
				assert.Equal(t, row.stays, time.Since(began), "a later pod need not stay")
			})
		})
	}
}
