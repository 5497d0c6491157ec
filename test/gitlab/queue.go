package gitlab

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
)

// Queue adds a pending job.
func (s *Server) Queue(spec JobSpec) *Job {
	j := s.newJob(spec)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.jobs[j.ID] = j
	s.pending = append(s.pending, j)
	s.queued++
	s.notify()
	return j
}

// Take adds a job that is running already, for a test that plays the runner itself.
func (s *Server) Take(spec JobSpec) *Job {
	j := s.newJob(spec)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.jobs[j.ID] = j
	j.start()
	return j
}

func (s *Server) requestJob(r *http.Request, call runnerCall) reply {
	answer := s.asRunner(r, call, func(known *runner) reply {
		if refused, over := s.throttled("job requests of runner "+strconv.FormatInt(known.ID, 10), 2000); over {
			return refused
		}
		return s.handOut(r, known, call)
	})
	if s.options.LongPoll > 0 {
		if answer.header == nil {
			answer.header = map[string]string{}
		}
		answer.header["Gitlab-Ci-Builds-Polling"] = "yes"
	}
	return answer
}

func (s *Server) handOut(r *http.Request, known *runner, call runnerCall) reply {
	recorded := s.meet(known, call)
	nothing := reply{status: http.StatusNoContent, header: map[string]string{"X-GitLab-Last-Update": s.lastUpdate()}}
	if call.LastUpdate == s.lastUpdate() {
		if s.options.LongPoll == 0 {
			return nothing
		}
		s.hold(r, call.LastUpdate)
		return reply{status: http.StatusNoContent}
	}
	for {
		i := slices.IndexFunc(s.pending, func(j *Job) bool { return j.spec.RunnerID == 0 || j.spec.RunnerID == known.ID })
		if i < 0 {
			return nothing
		}
		j := s.pending[i]
		s.pending = slices.Delete(s.pending, i, i+1)
		if feature := missingFeature(j.payload, call.Info.Features); feature != "" {
			s.breachf("job %d needs the feature %s, which the request did not advertise", j.ID, feature)
			j.end("failed", "runner_unsupported")
			continue
		}
		j.graceful = recorded["cancel_gracefully"]
		if recorded["terminal"] {
			j.session = call.Session
		}
		j.start()
		return reply{status: http.StatusCreated, header: map[string]string{"Content-Type": "application/json"}, body: j.body}
	}
}

func (s *Server) lastUpdate() string { return "queue-" + strconv.Itoa(s.queued) }

// hold is Workhorse's long poll. It lets go of the server's lock while it waits.
func (s *Server) hold(r *http.Request, lastUpdate string) {
	timeout := time.After(s.options.LongPoll)
	for waiting := true; waiting && lastUpdate == s.lastUpdate(); {
		changed := s.changed
		s.mu.Unlock()
		select {
		case <-changed:
		case <-timeout:
			waiting = false
		case <-r.Context().Done():
			waiting = false
		}
		s.mu.Lock()
	}
}

func missingFeature(p *job.Payload, advertised map[string]bool) string {
	for feature, needed := range map[string]bool{
		"upload_multiple_artifacts": slices.ContainsFunc(p.Artifacts, func(a job.Artifact) bool { return a.Type != "archive" }),
		"artifacts_exclude":         slices.ContainsFunc(p.Artifacts, func(a job.Artifact) bool { return len(a.Exclude) > 0 }),
		"multi_build_steps":         slices.ContainsFunc(p.Steps, func(s job.Step) bool { return s.Name == "release" }),
		"fallback_cache_keys":       slices.ContainsFunc(p.Caches, func(c job.Cache) bool { return len(c.FallbackKeys) > 0 }),
		"refspecs":                  strings.HasPrefix(p.Git.Ref, "refs/merge-requests/"),
		"vault_secrets":             len(p.Secrets) > 0,
	} {
		if needed && !advertised[feature] {
			return feature
		}
	}
	return ""
}
