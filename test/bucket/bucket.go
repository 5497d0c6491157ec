// Package bucket is an object store in memory, for tests that need to count or to slow what it sends. It checks no signature.
package bucket

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Store tags its objects, and answers ranges and conditions. An object's key is its path.
type Store struct {
	URL string
	// Bandwidth is in bytes a second for each answer; 0 is no limit.
	Bandwidth atomic.Int64
	// Sent counts the bytes of objects.
	Sent atomic.Int64

	mu      sync.Mutex
	objects map[string]object
}

type object struct {
	content []byte
	tag     string
}

// Start serves a store on an IP address until the test ends.
func Start(t testing.TB, ip string) *Store {
	s := &Store{objects: map[string]object{}}
	listener, err := net.Listen("tcp", ip+":0")
	require.NoError(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: s}}
	server.Start()
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

// Put removes the object if content is nil.
func (s *Store) Put(key string, content []byte) (tag string) {
	tag = fmt.Sprintf(`"%x"`, sha256.Sum256(content))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.objects[key] = object{content, tag}
	return tag
}

// Get gives nil for an object that is missing.
func (s *Store) Get(key string) (content []byte, tag string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.objects[key].content, s.objects[key].tag
}

func (s *Store) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch content, tag := s.Get(r.URL.Path[1:]); {
	case r.Method == http.MethodPut:
		if content, err := io.ReadAll(r.Body); err == nil {
			w.Header().Set("ETag", s.Put(r.URL.Path[1:], content))
		}
	case content == nil:
		http.NotFound(w, r)
	default:
		w.Header().Set("ETag", tag)
		http.ServeContent(&answer{ResponseWriter: w, store: s, began: time.Now()}, r, "", time.Time{}, bytes.NewReader(content))
	}
}

type answer struct {
	http.ResponseWriter
	store *Store
	began time.Time
	sent  int64
}

func (a *answer) Write(p []byte) (int, error) {
	if bandwidth := a.store.Bandwidth.Load(); bandwidth > 0 {
		time.Sleep(time.Until(a.began.Add(time.Duration(a.sent * int64(time.Second) / bandwidth))))
	}
	a.sent += int64(len(p))
	a.store.Sent.Add(int64(len(p)))
	return a.ResponseWriter.Write(p)
}
