package gitlab

import (
	"cmp"
	"crypto/rand"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"
)

// The tokens that every Server starts with.
const (
	RunnerToken       = "glrt-standin01-runner-token"
	RegistrationToken = "GR1348941-standin-registration"
	PersonalToken     = "glpat-standin-administrator"
)

// Runner is GitLab's record of a runner.
type Runner struct {
	ID        int64
	Token     string
	ExpiresAt time.Time
	// Registration is set for a runner made with RegistrationToken.
	Registration Registration
	// Managers are the system ids that were seen under the token, sorted.
	Managers []string
}

// Registration is what a runner is made with.
type Registration struct {
	Token           string   `json:"token"`
	Description     string   `json:"description"`
	MaintenanceNote string   `json:"maintenance_note"`
	Tags            []string `json:"tag_list"`
	Paused          bool     `json:"paused"`
	Locked          bool     `json:"locked"`
	RunUntagged     bool     `json:"run_untagged"`
	AccessLevel     string   `json:"access_level"`
	MaximumTimeout  int      `json:"maximum_timeout"`
}

type runner struct {
	Runner
	deleted bool
	// features holds what each manager advertised at its first contact.
	features map[string]map[string]bool
}

// runnerCall is the body of the calls that a runner makes under its own token.
type runnerCall struct {
	Token      string `json:"token"`
	SystemID   string `json:"system_id"`
	LastUpdate string `json:"last_update"`
	Info       struct {
		Features map[string]bool `json:"features"`
	} `json:"info"`
	Session session `json:"session"`
}

// AddRunner makes a runner as GitLab's pages do, with a glrt- token.
func (s *Server) AddRunner() Runner {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.addRunner("glrt-" + rand.Text()).Runner
}

// Runners returns those that were not deleted, by id.
func (s *Server) Runners() []Runner {
	s.mu.Lock()
	defer s.mu.Unlock()
	var runners []Runner
	for _, r := range s.runners {
		if !r.deleted {
			record := r.Runner
			record.Managers = slices.Sorted(maps.Keys(r.features))
			runners = append(runners, record)
		}
	}
	return runners
}

// SetToken replaces a runner's token, as a reset from elsewhere does.
func (s *Server) SetToken(id int64, token string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.runners[id-1].Token = token
}

func (s *Server) addRunner(token string) *runner {
	r := &runner{Runner: Runner{ID: int64(len(s.runners) + 1)}, features: map[string]map[string]bool{}}
	s.issueToken(r, token)
	s.runners = append(s.runners, r)
	return r
}

func (s *Server) issueToken(r *runner, token string) {
	r.Token = token
	if s.options.TokenLifetime > 0 {
		r.ExpiresAt = time.Now().Add(s.options.TokenLifetime).UTC()
	}
}

func (r *runner) credentials(status int) reply {
	body := map[string]any{"id": r.ID, "token": r.Token, "token_expires_at": nil}
	if !r.ExpiresAt.IsZero() {
		body["token_expires_at"] = r.ExpiresAt
	}
	return reply{status: status, body: body}
}

// asRunner hands the token's runner to handle, or refuses the call.
func (s *Server) asRunner(r *http.Request, call runnerCall, handle func(*runner) reply) reply {
	if call.Token == "" {
		return s.badRequest(r, "token is missing")
	}
	if len(call.SystemID) > 64 {
		return s.badRequest(r, "system_id is longer than 64 characters")
	}
	for _, known := range s.runners {
		expired := !known.ExpiresAt.IsZero() && time.Now().After(known.ExpiresAt)
		if known.Token == call.Token && !known.deleted && !expired {
			s.checkTokenHeader(r, "RUNNER-TOKEN", call.Token)
			return handle(known)
		}
	}
	return refusal(http.StatusForbidden, "Forbidden")
}

// meet returns the features that are on record for the calling manager.
func (s *Server) meet(known *runner, call runnerCall) map[string]bool {
	systemID := cmp.Or(call.SystemID, "<legacy>")
	if _, met := known.features[systemID]; !met {
		known.features[systemID] = call.Info.Features
		if len(call.Info.Features) == 0 {
			s.breachf("the first call of manager %s had no features, which turns graceful cancel off", systemID)
		}
	}
	return known.features[systemID]
}

func (s *Server) register(r *http.Request, registration Registration) reply {
	switch {
	case registration.Token == "":
		return s.badRequest(r, "token is missing")
	case !slices.Contains([]string{"", "not_protected", "ref_protected"}, registration.AccessLevel):
		return refusal(http.StatusBadRequest, "access_level does not have a valid value")
	case registration.Token != RegistrationToken:
		return refusal(http.StatusForbidden, "Forbidden - invalid token supplied")
	}
	s.checkTokenHeader(r, "RUNNER-TOKEN", registration.Token)
	made := s.addRunner("glrtr-" + rand.Text())
	made.Registration = registration
	return made.credentials(http.StatusCreated)
}

func (s *Server) verify(r *http.Request, call runnerCall) reply {
	return s.asRunner(r, call, func(known *runner) reply {
		s.meet(known, call)
		return known.credentials(http.StatusOK)
	})
}

func (s *Server) unregister(r *http.Request, call runnerCall) reply {
	return s.asRunner(r, call, func(known *runner) reply {
		known.deleted = true
		return reply{status: http.StatusNoContent}
	})
}

func (s *Server) unregisterManager(r *http.Request, call runnerCall) reply {
	if call.SystemID == "" {
		return s.badRequest(r, "system_id is missing")
	}
	return s.asRunner(r, call, func(known *runner) reply {
		if _, met := known.features[call.SystemID]; !met {
			return refusal(http.StatusNotFound, "Runner manager not found")
		}
		delete(known.features, call.SystemID)
		return reply{status: http.StatusNoContent}
	})
}

func (s *Server) resetToken(r *http.Request, call runnerCall) reply {
	return s.asRunner(r, call, s.reset)
}

func (s *Server) resetTokenByID(r *http.Request, _ []byte) reply {
	if r.Header.Get("PRIVATE-TOKEN") != PersonalToken {
		return refusal(http.StatusUnauthorized, "Unauthorized")
	}
	id, _ := strconv.Atoi(r.PathValue("id"))
	if id < 1 || id > len(s.runners) || s.runners[id-1].deleted {
		return refusal(http.StatusNotFound, "Runner Not Found")
	}
	return s.reset(s.runners[id-1])
}

func (s *Server) reset(known *runner) reply {
	s.issueToken(known, "glrt-"+rand.Text())
	answer := known.credentials(http.StatusCreated)
	delete(answer.body.(map[string]any), "id")
	return answer
}
