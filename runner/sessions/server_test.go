package sessions

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/runner/gitlab"
)

func start(t *testing.T) *Server {
	s, err := Start(config.SessionServer{ListenAddress: "127.0.0.1:0", AdvertiseAddress: "runner.example.test:8093", SessionTimeout: 60})
	require.NoError(t, err)
	t.Cleanup(s.Close)
	return s
}

// dial connects as GitLab does: it trusts only the session's certificate.
func dial(t *testing.T, s *Server, session *gitlab.Session, token string) (*websocket.Conn, int) {
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM([]byte(session.Certificate)))
	dialer := websocket.Dialer{
		Subprotocols: []string{"terminal.gitlab.com"}, TLSClientConfig: &tls.Config{RootCAs: roots},
		NetDial: func(network, _ string) (net.Conn, error) { return net.Dial(network, s.Address().String()) },
	}
	conn, response, err := dialer.Dial(strings.Replace(session.URL, "https", "wss", 1)+"/exec", http.Header{"Authorization": {token}})
	require.NotNil(t, response, err)
	response.Body.Close()
	if conn != nil {
		t.Cleanup(func() { conn.Close() })
	}
	return conn, response.StatusCode
}

func echo(context.Context) (executors.Shell, error) {
	return func(ctx context.Context, terminal executors.Terminal) error {
		go io.Copy(terminal.Out, terminal.In) //nolint:errcheck // it ends with the shell
		<-ctx.Done()
		return ctx.Err()
	}, nil
}

func TestOneUserAtATimeHasTheTerminal(t *testing.T) {
	s := start(t)
	session, other := s.NewSession(), s.NewSession()
	job, endJob := context.WithCancel(t.Context())
	defer endJob()
	changes := s.Serve(job, session, echo)

	for token, want := range map[string]int{"": 401, other.Authorization: 401, session.Authorization + "x": 401} {
		_, status := dial(t, s, session, token)
		assert.Equal(t, want, status)
	}
	_, status := dial(t, s, other, other.Authorization)
	assert.Equal(t, http.StatusNotFound, status)
	assert.Empty(t, changes)

	conn, _ := dial(t, s, session, session.Authorization)
	assert.Equal(t, "terminal.gitlab.com", conn.Subprotocol())
	assert.Equal(t, time.Minute, <-changes)
	require.NoError(t, conn.WriteMessage(websocket.BinaryMessage, []byte("ls\xff")))
	kind, data, err := conn.ReadMessage()
	require.NoError(t, err)
	assert.Equal(t, websocket.BinaryMessage, kind)
	assert.Equal(t, "ls\xff", string(data))
	_, status = dial(t, s, session, session.Authorization)
	assert.Equal(t, http.StatusLocked, status)

	conn.Close()
	assert.Zero(t, <-changes)
	for status == http.StatusLocked {
		conn, status = dial(t, s, session, session.Authorization)
	}
	endJob()
	_, _, err = conn.ReadMessage()
	assert.True(t, websocket.IsCloseError(err, websocket.CloseNormalClosure), err)
}

func TestATerminalNeedsAPodAndAWebSocket(t *testing.T) {
	s := start(t)
	session := s.NewSession()
	s.Serve(t.Context(), session, func(context.Context) (executors.Shell, error) { return nil, errors.New("no pod") })
	_, status := dial(t, s, session, session.Authorization)
	assert.Equal(t, http.StatusServiceUnavailable, status)

	request, answer := httptest.NewRequest(http.MethodGet, session.URL+"/exec", nil), httptest.NewRecorder()
	request.Header.Set("Authorization", session.Authorization)
	s.server.Handler.ServeHTTP(answer, request)
	assert.Equal(t, http.StatusMethodNotAllowed, answer.Code)
}

func TestAnAddressThatGitLabCannotUseIsRefused(t *testing.T) {
	for _, advertised := range []string{":8093", "0.0.0.0:8093", "[::]:8093", "https://runner:8093", "runner:8093/path"} {
		_, err := Start(config.SessionServer{ListenAddress: "127.0.0.1:0", AdvertiseAddress: advertised})
		assert.ErrorContains(t, err, "set advertise_address", advertised)
	}
}
