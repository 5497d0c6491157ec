package metrics

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/pprof"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Handler serves the pages of listen_address. None of them asks for a login.
func (m *Metrics) Handler(status func() Status, profiling bool) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		promhttp.HandlerFor(prometheus.Gatherers{m.registry, m.gauges(status())}, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	})
	mux.HandleFunc("GET /health/ready", func(w http.ResponseWriter, _ *http.Request) {
		ready, report := status().readiness()
		code := http.StatusOK
		if !ready {
			code = http.StatusServiceUnavailable
		}
		writeText(w, code, report)
	})
	mux.HandleFunc("GET /debug/jobs/list", func(w http.ResponseWriter, r *http.Request) {
		if !overLoopback(r) {
			writeText(w, http.StatusForbidden, "This page answers on loopback only: use kubectl port-forward, or gitlab-runner jobs\n")
			return
		}
		writeText(w, http.StatusOK, status().jobList())
	})
	mux.HandleFunc("GET /debug/process/state", func(w http.ResponseWriter, _ *http.Request) {
		writeText(w, http.StatusOK, string(status().State))
	})
	if profiling {
		// The page with the command line is left out, as that can hold a token.
		mux.HandleFunc("GET /debug/pprof/", pprof.Index)
		mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
		mux.HandleFunc("POST /debug/pprof/symbol", pprof.Symbol)
	}
	return mux
}

// overLoopback looks at both ends, since a service mesh passes other pods' calls on from a loopback address.
func overLoopback(r *http.Request) bool {
	remote, err := netip.ParseAddrPort(r.RemoteAddr)
	local, known := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	return err == nil && remote.Addr().IsLoopback() && known && local.IP.IsLoopback()
}

func writeText(w http.ResponseWriter, code int, text string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(code)
	_, _ = io.WriteString(w, text)
}

// readiness is true if some entry would take a job, given a free slot and no drain. Any entry
// with bad settings makes it false, so that a rollout does not replace a pod that had good ones.
func (s Status) readiness() (ready bool, report string) {
	if s.State != Running {
		return false, string(s.State) + "\n"
	}
	if len(s.Runners) == 0 {
		return false, "the config has no runners\n"
	}
	for _, runner := range s.Runners {
		verdict := "ready"
		if runner.Problem != nil {
			verdict = runner.Problem.Error()
		} else if runner.Drained {
			verdict = "drained"
		}
		ready = ready || runner.Problem == nil
		report += fmt.Sprintf("runner %s %q: %s\n", runner.Entry.ShortToken(), runner.Entry.Name, verdict)
	}
	return ready && !slices.ContainsFunc(s.Runners, func(r RunnerStatus) bool { return r.Misconfigured }), report
}

func (s Status) jobList() string {
	var list strings.Builder
	for _, j := range s.Jobs {
		fmt.Fprintf(&list, "url=%s state=%s stage=%s executor_stage=%s duration=%s\n",
			j.URL, j.State, j.Stage, j.ExecutorStage, time.Since(j.Taken).Round(time.Second))
	}
	return list.String()
}
