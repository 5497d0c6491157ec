package latch

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestSleep(t *testing.T) {
	for name, c := range map[string]struct {
		life, sleep, took time.Duration
		alive             bool
	}{
		"to its end":          {time.Hour, time.Minute, time.Minute, true},
		"cut short":           {time.Second, time.Minute, time.Second, false},
		"a negative time":     {time.Hour, -time.Minute, 0, true},
		"no time, none alive": {0, 0, 0, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), c.life)
			defer cancel()
			start := time.Now()
			assert.Equal(t, c.alive, Sleep(ctx, c.sleep), name)
			assert.Equal(t, c.took, time.Since(start), name)
		})
	}
}
