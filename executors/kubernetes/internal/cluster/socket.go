package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/gorilla/websocket"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/remotecommand"
	"k8s.io/client-go/rest"
)

// maxMessage fits in the write buffer with its channel's number: the server takes no fragments.
const maxMessage = 32 << 10

var (
	errNoSocket  = errors.New("the API server offers no WebSocket")
	writeBuffers sync.Pool
)

// socket is an exec stream over a WebSocket. Every running job has one, and
// client-go's would hold 200 KiB of buffers and ten goroutines for it.
type socket struct {
	conn   *websocket.Conn
	stdout io.Reader // the rest of a message
	stderr firstBytes
	ended  error // how the command ended, once that is known
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func (c *Client) dialSocket(ctx context.Context, address *url.URL) (io.ReadWriteCloser, error) {
	tlsConfig, err := rest.TLSConfigFor(c.config)
	if err != nil {
		return nil, err
	}
	dialer := websocket.Dialer{
		TLSClientConfig: tlsConfig, Proxy: c.config.Proxy,
		Subprotocols:   []string{remotecommand.StreamProtocolV5Name, remotecommand.StreamProtocolV4Name},
		ReadBufferSize: 4 << 10, WriteBufferSize: maxMessage + 1, WriteBufferPool: &writeBuffers,
	}
	if dialer.Proxy == nil {
		dialer.Proxy = http.ProxyFromEnvironment
	}
	var conn *websocket.Conn
	// The wrappers add the credentials.
	transport, err := rest.HTTPWrappersForConfig(c.config, roundTripper(func(request *http.Request) (response *http.Response, err error) {
		if proxy, _ := dialer.Proxy(request); proxy != nil && proxy.Scheme == "https" {
			return nil, errNoSocket
		}
		conn, response, err = handshake(ctx, dialer, request)
		if errors.Is(err, websocket.ErrBadHandshake) {
			return nil, errNoSocket // SPDY may be allowed, and else tells why not
		}
		return response, err
	}))
	if err != nil {
		return nil, err
	}
	response, err := transport.RoundTrip((&http.Request{Method: http.MethodGet, URL: address, Header: http.Header{}}).WithContext(ctx))
	if err != nil {
		return nil, err
	}
	_ = response.Body.Close()
	return &socket{conn: conn, stdout: http.NoBody}, nil
}

// handshake ends with ctx. The dialer itself heeds only a deadline once it has a connection.
func handshake(ctx context.Context, dialer websocket.Dialer, request *http.Request) (*websocket.Conn, *http.Response, error) {
	keepOpen := func() bool { return true }
	dialer.NetDialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err == nil {
			keepOpen = context.AfterFunc(ctx, func() { _ = conn.Close() })
		}
		return conn, err
	}
	conn, response, err := dialer.DialContext(ctx, "ws"+strings.TrimPrefix(request.URL.String(), "http"), request.Header)
	if !keepOpen() {
		return nil, nil, context.Cause(ctx)
	}
	return conn, response, err
}

func (s *socket) Read(data []byte) (int, error) {
	for s.ended == nil {
		if n, err := s.stdout.Read(data); n > 0 || !errors.Is(err, io.EOF) {
			return n, ignoreEOF(err)
		}
		_, message, err := s.conn.NextReader()
		if err != nil {
			return 0, err
		}
		var channel [1]byte
		if _, err := io.ReadFull(message, channel[:]); err != nil {
			continue
		}
		switch channel[0] {
		case remotecommand.StreamStdOut:
			s.stdout = message
		case remotecommand.StreamStdErr:
			_, _ = io.Copy(&s.stderr, message)
		case remotecommand.StreamErr:
			// Each channel opens with an empty message.
			var status metav1.Status
			if json.NewDecoder(message).Decode(&status) == nil {
				s.ended = s.ending(status)
			}
		}
	}
	return 0, s.ended
}

func ignoreEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (s *socket) ending(status metav1.Status) error {
	if status.Status == metav1.StatusSuccess {
		return io.EOF
	}
	if status.Reason == remotecommand.NonZeroExitCodeReason && status.Details != nil && len(status.Details.Causes) > 0 {
		code, _ := strconv.Atoi(status.Details.Causes[0].Message)
		return &ExitError{code, s.stderr.String()}
	}
	return errors.New(status.Message)
}

func (s *socket) Write(data []byte) (written int, err error) {
	for piece := range slices.Chunk(data, maxMessage) {
		message, err := s.conn.NextWriter(websocket.BinaryMessage)
		if err != nil {
			return written, err
		}
		_, _ = message.Write([]byte{remotecommand.StreamStdIn}) // both go to the buffer
		_, _ = message.Write(piece)
		if err := message.Close(); err != nil {
			return written, err
		}
		written += len(piece)
	}
	return written, nil
}

func (s *socket) Close() error { return s.conn.Close() }
