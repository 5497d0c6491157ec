package gitlab

import (
	"context"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// heldAfter is the age at which we assume that a long poll is holding a request.
	heldAfter = 5 * time.Second
	// stuckAfter is the same for a request that has no connection yet.
	stuckAfter = time.Second
)

// withdrawable cancels a request after withdraw, if it has no connection or once a long poll must be holding it.
func withdrawable(ctx context.Context, withdraw <-chan struct{}, mayBeHeld bool) (_ context.Context, answered func()) {
	ctx, cancel := context.WithCancel(ctx)
	var (
		began     = time.Now()
		connected atomic.Pointer[time.Time]
		verdict   sync.Once // A request is either answered or canceled.
		done      = make(chan struct{})
	)
	unansweredAt := func(moment time.Time) bool {
		select {
		case <-time.After(time.Until(moment)):
			return true
		case <-done:
			return false
		}
	}
	go func() {
		select {
		case <-withdraw:
		case <-done:
			return
		}
		if !unansweredAt(began.Add(stuckAfter)) {
			return
		}
		if since := connected.Load(); since == nil || (mayBeHeld && unansweredAt(since.Add(heldAfter))) {
			verdict.Do(cancel)
		}
	}()
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(new(time.Now())) }}
	return httptrace.WithClientTrace(ctx, trace), func() { verdict.Do(func() { close(done) }) }
}
