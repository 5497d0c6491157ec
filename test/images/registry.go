package images

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/registry"
)

// Obstacles to a pull, written as the first element of a repository's path.
const (
	slow    = "slow-"
	limited = "limited-"
	private = "private"
)

var (
	obstaclePath = regexp.MustCompile(`^/v2/(` + slow + `|` + limited + `|` + private + `)([0-9][^/]*)?/`)
	tagPath      = regexp.MustCompile(`/manifests/[^:/]+$`)
)

type server struct {
	store http.Handler

	mu        sync.Mutex
	firstPull map[string]time.Time
}

// NewRegistry returns an empty registry that keeps its images in memory.
func NewRegistry() http.Handler {
	return &server{store: registry.New(registry.Logger(log.New(io.Discard, "", 0))), firstPull: map[string]time.Time{}}
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if match := obstaclePath.FindStringSubmatch(r.URL.Path); match != nil {
		duration, _ := time.ParseDuration(match[2])
		if !s.admit(w, r, match[1], duration) {
			return
		}
		r.URL.Path = "/v2/" + strings.TrimPrefix(r.URL.Path, match[0])
	}
	r.URL.Path = tagPath.ReplaceAllString(r.URL.Path, "/manifests/latest")
	s.store.ServeHTTP(w, r)
}

// admit puts the obstacle in the request's way, and reports whether it got past.
func (s *server) admit(w http.ResponseWriter, r *http.Request, obstacle string, duration time.Duration) bool {
	// A pull asks for a tag once, and for all else by digest.
	startsPull := tagPath.MatchString(r.URL.Path)
	user, password, _ := r.BasicAuth()
	switch {
	case obstacle == private && (user != User || password != Password):
		w.Header().Set("WWW-Authenticate", `Basic realm="`+Host+`"`)
		refuse(w, http.StatusUnauthorized, "UNAUTHORIZED")
		return false
	case obstacle == limited && startsPull && s.sinceFirstPull(r.URL.Path) < duration:
		refuse(w, http.StatusTooManyRequests, "TOOMANYREQUESTS")
		return false
	case obstacle == slow && startsPull:
		select {
		case <-time.After(duration):
		case <-r.Context().Done():
		}
	}
	return true
}

func (s *server) sinceFirstPull(path string) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, seen := s.firstPull[path]; !seen {
		s.firstPull[path] = time.Now()
	}
	return time.Since(s.firstPull[path])
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"errors":[{"code":%q,"message":%q}]}`, code, http.StatusText(status))
}
