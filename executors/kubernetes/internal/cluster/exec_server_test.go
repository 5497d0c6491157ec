package cluster

import (
	"crypto/tls"
	"encoding/json"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/remotecommand"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
	"k8s.io/streaming/pkg/httpstream/wsstream"

	"github.com/podrunner/gitlab-runner/common/config"
)

// tlsServer is an HTTPS server that notes the requests it gets.
type tlsServer struct {
	*httptest.Server
	settings *config.Kubernetes

	mu       sync.Mutex
	requests []*http.Request
}

func startTLSServer(t *testing.T, handler http.HandlerFunc) *tlsServer {
	s := &tlsServer{}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.requests = append(s.requests, r.Clone(t.Context()))
		s.mu.Unlock()
		handler(w, r)
	}))
	// As an API server does, it asks for a client certificate and offers HTTP/2, which has no upgrades.
	s.TLS = &tls.Config{ClientAuth: tls.RequestClientCert, NextProtos: []string{"h2", "http/1.1"}}
	s.EnableHTTP2 = true
	s.StartTLS()
	t.Cleanup(s.Close)
	s.settings = &config.Kubernetes{Host: s.URL, BearerToken: "runner-token", CAFile: writePEM(t, "CERTIFICATE", s.Certificate().Raw)}
	return s
}

func writePEM(t *testing.T, kind string, content []byte) string {
	path := filepath.Join(t.TempDir(), "file.pem")
	require.NoError(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content}), 0o600))
	return path
}

func (s *tlsServer) connect(t *testing.T) *Client {
	client, err := Connect(s.settings)
	require.NoError(t, err)
	return client
}

func (s *tlsServer) seen() []*http.Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// process stands for a command in a container. With no status, the stream just closes.
type process func(stdin io.Reader, stdout, stderr io.Writer) *metav1.Status

func exited(code int) *metav1.Status {
	if code == 0 {
		return &metav1.Status{Status: metav1.StatusSuccess}
	}
	return &metav1.Status{Status: metav1.StatusFailure, Reason: remotecommand.NonZeroExitCodeReason, Details: &metav1.StatusDetails{
		Causes: []metav1.StatusCause{{Type: remotecommand.ExitCodeCauseType, Message: strconv.Itoa(code)}},
	}}
}

func (p process) run(stdin io.Reader, stdout, stderr, result io.Writer) {
	if status := p(stdin, stdout, stderr); status != nil {
		_ = json.NewEncoder(result).Encode(status) // The client may have left.
	}
}

// overWebSocket serves a process with the framing code of the kubelet and the API server.
func overWebSocket(t *testing.T, protocol string, p process) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		conn := wsstream.NewConn(map[string]wsstream.ChannelProtocolConfig{protocol: {Binary: true, Channels: []wsstream.ChannelType{
			wsstream.ReadChannel, wsstream.WriteChannel, wsstream.WriteChannel, wsstream.WriteChannel, wsstream.ReadChannel,
		}}})
		_, channels, err := conn.Open(w, r)
		if !assert.NoError(t, err) {
			return
		}
		defer conn.Close()
		stdout, stderr, result := channels[remotecommand.StreamStdOut], channels[remotecommand.StreamStdErr], channels[remotecommand.StreamErr]
		// The real server announces itself with an empty message, on the first of these that was asked for.
		for _, channel := range []io.Writer{stdout, stderr, result} {
			_, _ = channel.Write(nil)
		}
		p.run(channels[remotecommand.StreamStdIn], stdout, stderr, result)
	}
}

// overSPDY serves a process as a server does that lets no WebSocket through. It needs all three standard streams.
func overSPDY(t *testing.T, p process) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if wsstream.IsWebSocketRequest(r) {
			http.Error(w, "no WebSockets here", http.StatusForbidden)
			return
		}
		if _, err := httpstream.Handshake(r, w, []string{remotecommand.StreamProtocolV4Name}); !assert.NoError(t, err) {
			return
		}
		const count = 4
		opened := make(chan httpstream.Stream, count)
		conn := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(stream httpstream.Stream, replySent <-chan struct{}) error {
			go func() { <-replySent; opened <- stream }()
			return nil
		})
		defer conn.Close()
		streams := map[string]httpstream.Stream{}
		for range count {
			stream := <-opened
			streams[stream.Headers().Get(corev1.StreamType)] = stream
		}
		p.run(streams[corev1.StreamTypeStdin], streams[corev1.StreamTypeStdout], streams[corev1.StreamTypeStderr], streams[corev1.StreamTypeError])
		for _, stream := range streams {
			_ = stream.Close()
		}
		<-conn.CloseChan()
	}
}

// eachTransport runs a test against a server of each kind.
func eachTransport(t *testing.T, test func(t *testing.T, serve func(process) *tlsServer)) {
	for name, handler := range map[string]func(*testing.T, process) http.HandlerFunc{
		"WebSocket": func(t *testing.T, p process) http.HandlerFunc {
			return overWebSocket(t, remotecommand.StreamProtocolV5Name, p)
		},
		"SPDY": overSPDY,
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(p process) *tlsServer { return startTLSServer(t, handler(t, p)) })
		})
	}
}
