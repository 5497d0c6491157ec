package gitlab

import (
	"net/http"
	"sync"
)

// queueState is what GitLab last said of the runner's queue.
type queueState struct {
	mu         sync.Mutex
	lastUpdate string
	// stale is a value that is known to be out of date, so no long poll holds a request with it.
	stale     string
	longPolls bool
}

// next returns the last_update for a request, and whether a long poll may hold that request.
func (q *queueState) next(noWait bool) (lastUpdate string, mayBeHeld bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if noWait && q.longPolls {
		return "", false
	}
	return q.lastUpdate, q.longPolls && q.lastUpdate != "" && q.lastUpdate != q.stale
}

// noteEmpty takes a 204. One that ends a long poll has not looked at the queue, and brings no value.
func (q *queueState) noteEmpty(header http.Header) (longPolls, looked bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.longPolls = header.Get("Gitlab-Ci-Builds-Polling") == "yes"
	value := header.Get("X-GitLab-Last-Update")
	if value != "" {
		q.lastUpdate, q.stale = value, ""
	}
	return q.longPolls, value != ""
}

func (q *queueState) noteStale(lastUpdate string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.stale = lastUpdate
}

// forget makes the next request one that is answered at once.
func (q *queueState) forget() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.lastUpdate = ""
}
