package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

var roleBuckets = []float64{0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30}

// Roles counts the use of the caches' S3 roles. It is a cache.Observer.
type Roles struct {
	inFlight               prometheus.Gauge
	took                   prometheus.Observer
	hits, misses, failures prometheus.Counter
}

func newRoles(define definer) *Roles {
	const family = "gitlab_runner_cache_s3_assume_role_"
	return &Roles{
		inFlight: define.gauge(family+"requests_in_flight", "Open requests for a role's credentials.").WithLabelValues(),
		took:     define.histogram(family+"duration_seconds", "Time that such a request took.", roleBuckets).WithLabelValues(),
		hits:     define.counter(family+"cache_hits_total", "URLs that were signed with cached credentials of a role.").WithLabelValues(),
		misses:   define.counter(family+"cache_misses_total", "Requests for a role's credentials.").WithLabelValues(),
		failures: define.counter(family+"failures_total", "Requests for a role's credentials that failed.").WithLabelValues(),
	}
}

// Roles returns the counts that all entries share.
func (m *Metrics) Roles() *Roles { return m.roles }

// AssumingRole implements cache.Observer.
func (r *Roles) AssumingRole() (done func(error)) {
	began := time.Now()
	r.misses.Inc()
	r.inFlight.Inc()
	return func(err error) {
		r.inFlight.Dec()
		r.took.Observe(time.Since(began).Seconds())
		if err != nil {
			r.failures.Inc()
		}
	}
}

// ReusedRole implements cache.Observer.
func (r *Roles) ReusedRole() { r.hits.Inc() }
