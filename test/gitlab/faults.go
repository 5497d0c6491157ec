package gitlab

import (
	"bytes"
	"cmp"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"time"
)

// Fault spoils the next calls of a route.
type Fault struct {
	Route Route
	// Times is how many calls it spoils. Zero means one.
	Times int
	// For, in place of Times, is how long it spoils calls, from Inject on.
	For time.Duration
	// Containing limits it to appends or updates with that text in their body, as a firewall's rule does.
	Containing string
	// Status is answered in place of serving the call, with Header, and with Body or else a proxy's HTML.
	Status int
	Header map[string]string
	Body   string
	// LoseAnswer serves the call, and then cuts the connection.
	LoseAnswer bool
	// Delay serves the call, and holds the answer back that long.
	Delay time.Duration

	injected time.Time
}

// Inject queues a fault, behind the earlier ones of its route.
func (s *Server) Inject(fault Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fault.injected = time.Now()
	s.faults = append(s.faults, &fault)
}

// Outage makes all but marks answer 502, as a proxy would, or ends that.
func (s *Server) Outage(down bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outage = down
}

// Calls counts the requests that a route has had, spoilt ones included.
func (s *Server) Calls(route Route) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls[route]
}

// UserAgent is that of a route's last request.
func (s *Server) UserAgent(route Route) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.agents[route]
}

func (s *Server) nextFault(route Route, r *http.Request, body []byte) *Fault {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls[route]++
	s.agents[route] = r.UserAgent()
	if s.outage {
		return &Fault{Status: http.StatusBadGateway}
	}
	i := slices.IndexFunc(s.faults, func(f *Fault) bool {
		return f.Route == route && bytes.Contains(body, []byte(f.Containing)) && (f.For == 0 || time.Since(f.injected) < f.For)
	})
	if i < 0 {
		return nil
	}
	fault := s.faults[i]
	if fault.Times--; fault.Times <= 0 && fault.For == 0 {
		s.faults = slices.Delete(s.faults, i, i+1)
	}
	return fault
}

func (s *Server) withFaults(route Route, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Request-Id", r.Header.Get("X-Request-Id"))
		var body []byte
		if route == AppendTrace || route == UpdateJob {
			var err error
			if body, err = io.ReadAll(r.Body); err != nil {
				panic(http.ErrAbortHandler)
			}
			r.Body = io.NopCloser(bytes.NewReader(body))
		}
		fault := s.nextFault(route, r, body)
		if fault == nil {
			next.ServeHTTP(w, r)
			return
		}
		held := httptest.NewRecorder()
		if fault.Status != 0 {
			_, _ = io.Copy(io.Discard, r.Body)
			reply{fault.Status, fault.Header, []byte(cmp.Or(fault.Body, "<html>"+http.StatusText(fault.Status)+"</html>"))}.write(held)
		} else {
			next.ServeHTTP(held, r)
		}
		select {
		case <-time.After(fault.Delay):
		case <-r.Context().Done():
		}
		if fault.LoseAnswer {
			panic(http.ErrAbortHandler)
		}
		maps.Copy(w.Header(), held.Header())
		w.WriteHeader(held.Code)
		_, _ = io.Copy(w, bytes.NewReader(held.Body.Bytes()))
	})
}

// throttled counts a call against one of GitLab's limits per minute. Reaching
// one is a breach, as a runner must pace itself.
func (s *Server) throttled(bucket string, limit int) (reply, bool) {
	calls := s.recent[bucket]
	for len(calls) > 0 && time.Since(calls[0]) >= time.Minute {
		calls = calls[1:]
	}
	s.recent[bucket] = append(calls, time.Now())
	if len(calls) < limit {
		return reply{}, false
	}
	s.breachf("more than %d calls in a minute: %s", limit, bucket)
	answer := refusal(http.StatusTooManyRequests, "Too Many Requests")
	answer.header = map[string]string{"Retry-After": "60"}
	return answer, true
}
