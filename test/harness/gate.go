//go:build linux

package harness

import (
	"net"
	"net/http"
	"net/http/httptest"
	"sync"

	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/test/cluster"
)

// Gate returns a script line that waits until open is called, so that a test need not race its job.
func (s *Env) Gate() (line string, open func()) {
	s.t.Helper()
	opened := make(chan struct{})
	listener, err := net.Listen("tcp", cluster.NodeIP+":0")
	require.NoError(s.t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{
		Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-opened }),
	}}
	server.Start()
	open = sync.OnceFunc(func() { close(opened) })
	s.t.Cleanup(func() {
		open()
		server.Close()
	})
	return "wget -q -O /dev/null " + server.URL, open
}
