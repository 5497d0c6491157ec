package retry

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var errDown = errors.New("down")

func newTracker() (*FailureTracker, *logtest.Hook) {
	logger, hook := logtest.NewNullLogger()
	return &FailureTracker{Failing: "Failing", Recovered: "Recovered", Log: logrus.NewEntry(logger)}, hook
}

func logged(hook *logtest.Hook) (lines []string) {
	for _, entry := range hook.AllEntries() {
		lines = append(lines, entry.Level.String()+" "+entry.Message)
	}
	return lines
}

func TestPausesDoubleUpToTenSecondsAndStartOverAfterASuccess(t *testing.T) {
	tracker, _ := newTracker()
	for range 2 {
		longest, distinct := 500*time.Millisecond, map[time.Duration]bool{}
		for range 100 {
			pause := tracker.Failed(errDown)
			require.LessOrEqual(t, pause, longest)
			require.GreaterOrEqual(t, pause, longest*4/5)
			longest, distinct[pause] = min(2*longest, 10*time.Second), true
		}
		assert.Greater(t, len(distinct), 50, "the longest pause has jitter too")
		tracker.Succeeded()
	}
}

func TestEachCauseIsLoggedOnceInARun(t *testing.T) {
	tracker, hook := newTracker()
	tracker.Succeeded()
	for _, text := range []string{"port 1 is closed", "port 22 is closed", "down", "port 3 is closed"} {
		tracker.Failed(errors.New(text))
	}
	require.EqualError(t, tracker.Err(), "port 3 is closed")
	tracker.Succeeded()
	tracker.Succeeded()
	require.NoError(t, tracker.Err())
	tracker.Failed(errDown)
	tracker.Fatal(errors.New("gone"))
	require.EqualError(t, tracker.Err(), "gone")
	assert.Equal(t, []string{
		"warning Failing: port 1 is closed", "warning Failing: down", "info Recovered", "warning Failing: down", "error Failing: gone",
	}, logged(hook))
}

func TestEverNewCausesDoNotFloodTheLog(t *testing.T) {
	tracker, hook := newTracker()
	for n := range 10 * causesKept {
		tracker.Failed(errors.New(strings.Repeat("x", n)))
	}
	assert.Len(t, logged(hook), causesKept)
}

type tracedError struct{ error }

func (tracedError) RequestID() string { return "abc" }

func TestTheLogNamesTheRequest(t *testing.T) {
	tracker, hook := newTracker()
	tracker.Failed(fmt.Errorf("asking: %w", tracedError{errDown}))
	assert.Equal(t, logrus.Fields{"correlation_id": "abc"}, hook.LastEntry().Data)
}
