package manager

import (
	"context"
	"slices"
	"sync"

	"github.com/podrunner/gitlab-runner/common/job"
)

// slots is the room for jobs, given out in the order of asking. A runner's
// share is counted by its identity, so it spans reloads and token rotations.
type slots struct {
	mu         sync.Mutex
	concurrent int
	held       map[*slot]struct{}
	heldBy     map[string]int
	waiting    []*slot
}

// slot is the room for one job, or for the request that may bring one.
type slot struct {
	of       *slots
	identity string
	limit    int
	granted  chan struct{}

	// numbers is nil until a job has the slot.
	numbers *job.Slot
	project int64
}

func newSlots() *slots {
	return &slots{held: map[*slot]struct{}{}, heldBy: map[string]int{}}
}

func (s *slots) resize(concurrent int) (by int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	by, s.concurrent = concurrent-s.concurrent, concurrent
	s.grant()
	return by
}

// take waits for a slot. It returns nil if ctx ends first.
func (s *slots) take(ctx context.Context, identity string, limit int) *slot {
	wanted := &slot{of: s, identity: identity, limit: limit, granted: make(chan struct{})}
	s.mu.Lock()
	s.waiting = append(s.waiting, wanted)
	s.grant()
	s.mu.Unlock()
	select {
	case <-wanted.granted:
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		wanted.free()
		return nil
	}
	return wanted
}

// occupy gives an adopted job the slot that it had, room or not.
func (s *slots) occupy(identity string, ticket job.Ticket) *slot {
	taken := &slot{of: s, identity: identity, numbers: &ticket.Slot, project: ticket.ProjectID}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hold(taken)
	return taken
}

func (s *slots) hold(taken *slot) {
	s.held[taken] = struct{}{}
	s.heldBy[taken.identity]++
}

func (s *slots) grant() {
	s.waiting = slices.DeleteFunc(s.waiting, func(wanted *slot) bool {
		if len(s.held) >= s.concurrent || (wanted.limit > 0 && s.heldBy[wanted.identity] >= wanted.limit) {
			return false
		}
		s.hold(wanted)
		close(wanted.granted)
		return true
	})
}

// free may be called more than once.
func (t *slot) free() {
	s := t.of
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting = slices.DeleteFunc(s.waiting, func(wanted *slot) bool { return wanted == t })
	if _, held := s.held[t]; held {
		delete(s.held, t)
		if s.heldBy[t.identity]--; s.heldBy[t.identity] == 0 {
			delete(s.heldBy, t.identity)
		}
		s.grant()
	}
}

// spare is how many slots are free besides this one. It is negative when
// adoptions or a reload have taken this one's room since it was granted.
func (t *slot) spare() int {
	s := t.of
	s.mu.Lock()
	defer s.mu.Unlock()
	if t.limit > 0 && s.heldBy[t.identity] > t.limit {
		return -1
	}
	return s.concurrent - len(s.held)
}

// assign gives the slot to a job, with the lowest free numbers: they choose
// the directory on a persistent volume, so low ones find an earlier checkout.
func (t *slot) assign(project int64) job.Slot {
	s := t.of
	s.mu.Lock()
	defer s.mu.Unlock()
	inRunner, inProject := map[int]bool{}, map[int]bool{}
	for other := range s.held {
		if other.identity == t.identity && other.numbers != nil {
			inRunner[other.numbers.Runner] = true
			if other.project == project {
				inProject[other.numbers.Project] = true
			}
		}
	}
	t.project, t.numbers = project, &job.Slot{Runner: lowestFree(inRunner), Project: lowestFree(inProject)}
	return *t.numbers
}

func lowestFree(used map[int]bool) int {
	number := 0
	for used[number] {
		number++
	}
	return number
}
