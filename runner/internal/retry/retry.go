// Package retry paces the attempts at something that keeps failing, and keeps
// the log to one line for each cause.
package retry

import (
	"errors"
	"math"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"k8s.io/apimachinery/pkg/util/wait"
)

const causesKept = 8

// pauses grow from half a second to ten at most, jitter included. The jitter
// keeps a thousand jobs from returning to a server at the same moment.
var pauses = wait.Backoff{Duration: 400 * time.Millisecond, Factor: 2, Jitter: 0.25, Steps: math.MaxInt, Cap: 8 * time.Second}

// Pauses gives the pauses of one run of failures, for a caller that shares its FailureTracker with another.
func Pauses() func() time.Duration { return pauses.DelayFunc() }

// FailureTracker tracks consecutive failures of one activity. It is safe for concurrent use.
type FailureTracker struct {
	// Failing and Recovered are the log's lines for the start and the end of a run.
	Failing, Recovered string
	Log                *logrus.Entry

	mu     sync.Mutex
	last   error
	pause  wait.DelayFunc
	causes []string
}

// Ports and counts differ between failures that have the same cause.
var numbers = regexp.MustCompile(`\d+`)

// Failed notes a failure, and returns how long to wait before the next attempt.
func (s *FailureTracker) Failed(err error) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last = err
	if cause := numbers.ReplaceAllString(err.Error(), ""); !slices.Contains(s.causes, cause) && len(s.causes) < causesKept {
		s.causes = append(s.causes, cause)
		log := s.Log
		var traced interface{ RequestID() string }
		if errors.As(err, &traced) && traced.RequestID() != "" {
			log = log.WithField("correlation_id", traced.RequestID())
		}
		log.Warnf("%s: %v", s.Failing, err)
	}
	if s.pause == nil {
		s.pause = pauses.DelayFunc()
	}
	return s.pause()
}

// Fatal notes a failure after which there is no attempt.
func (s *FailureTracker) Fatal(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last = err
	s.Log.Errorf("%s: %v", s.Failing, err)
}

// Succeeded ends the run, if there was one.
func (s *FailureTracker) Succeeded() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.last != nil {
		s.Log.Info(s.Recovered)
	}
	s.last, s.pause, s.causes = nil, nil, nil
}

// Err returns the latest failure of the current run, or nil.
func (s *FailureTracker) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.last
}
