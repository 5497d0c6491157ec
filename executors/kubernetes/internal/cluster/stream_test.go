package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/remotecommand"
)

var helperContainer = Container{Namespace: "ci", Pod: "job", Name: "helper"}

func openStream(t *testing.T, server *tlsServer) io.ReadWriteCloser {
	stream, err := server.connect(t).Open(t.Context(), helperContainer, []string{"sh", "-c", "a & b=?"})
	require.NoError(t, err)
	t.Cleanup(func() { _ = stream.Close() })
	return stream
}

// echoing copies that many bytes from its input to its output.
func echoing(size int) process {
	return func(stdin io.Reader, stdout, _ io.Writer) *metav1.Status {
		if _, err := io.CopyN(stdout, stdin, int64(size)); err != nil {
			return exited(1)
		}
		return exited(0)
	}
}

// soon waits for what must happen at once. Its limit only keeps a failing test from hanging.
func soon[T any](t *testing.T, result <-chan T) T {
	t.Helper()
	select {
	case value := <-result:
		return value
	case <-time.After(30 * time.Second):
		require.FailNow(t, "it still blocks")
		panic("unreachable")
	}
}

func TestOpenAsksForTheCommandWithTheRunnersToken(t *testing.T) {
	eachTransport(t, func(t *testing.T, serve func(process) *tlsServer) {
		server := serve(echoing(0))
		_, err := io.ReadAll(openStream(t, server))
		require.NoError(t, err)
		require.NotEmpty(t, server.seen())
		for _, request := range server.seen() {
			assert.Equal(t, "/api/v1/namespaces/ci/pods/job/exec", request.URL.Path)
			assert.Equal(t, url.Values{
				"container": {"helper"}, "command": {"sh", "-c", "a & b=?"}, "stdin": {"true"}, "stdout": {"true"}, "stderr": {"true"},
			}, request.URL.Query())
			assert.Equal(t, "Bearer runner-token", request.Header.Get("Authorization"))
			assert.Regexp(t, "^podrunner/", request.UserAgent())
		}
	})
}

func TestWritesOfAnySizeArriveWhole(t *testing.T) {
	sizes, total := []int{1, 0, 125, maxMessage - 1, maxMessage, maxMessage + 1, 2 * maxMessage, 1<<20 + 7}, 0
	for _, size := range sizes {
		total += size
	}
	// Every byte value occurs, so a fragment's first byte would be taken for some channel's number.
	sent := make([]byte, total)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	eachTransport(t, func(t *testing.T, serve func(process) *tlsServer) {
		stream := openStream(t, serve(echoing(total)))
		received := make(chan []byte, 1)
		go func() {
			data, _ := io.ReadAll(stream)
			received <- data
		}()
		rest := sent
		for _, size := range sizes {
			n, err := stream.Write(rest[:size])
			require.NoError(t, err)
			require.Equal(t, size, n)
			rest = rest[size:]
		}
		assert.True(t, bytes.Equal(sent, soon(t, received)), "what came back differs")
	})
}

func TestOnlyStandardOutputIsRead(t *testing.T) {
	long := strings.Repeat("0123456789", 7000)
	eachTransport(t, func(t *testing.T, serve func(process) *tlsServer) {
		stream := openStream(t, serve(func(_ io.Reader, stdout, stderr io.Writer) *metav1.Status {
			for _, text := range []string{"one", "", long, "\x03{}"} {
				fmt.Fprint(stdout, text)
				fmt.Fprint(stderr, "noise")
			}
			return exited(0)
		}))
		assert.NoError(t, iotest.TestReader(stream, []byte("one"+long+"\x03{}")))
	})
}

func TestAFailedCommandGivesItsCodeAndTheStartOfItsErrors(t *testing.T) {
	eachTransport(t, func(t *testing.T, serve func(process) *tlsServer) {
		stream := openStream(t, serve(func(_ io.Reader, stdout, stderr io.Writer) *metav1.Status {
			fmt.Fprint(stderr, "\nsh: ")
			fmt.Fprint(stdout, "so far")
			for range 3 {
				fmt.Fprint(stderr, strings.Repeat("x", 100*maxStderr))
			}
			return exited(127)
		}))
		output, err := io.ReadAll(stream)
		assert.Equal(t, "so far", string(output))
		assert.Equal(t, &ExitError{Code: 127, Stderr: "sh: " + strings.Repeat("x", maxStderr-len("\nsh: "))}, err)
		_, again := stream.Read(make([]byte, 1))
		assert.Equal(t, err, again, "a second reader, as behind a buffer, learns the same")
	})
}

func TestACommandThatCannotStartSaysWhy(t *testing.T) {
	eachTransport(t, func(t *testing.T, serve func(process) *tlsServer) {
		_, err := io.ReadAll(openStream(t, serve(func(io.Reader, io.Writer, io.Writer) *metav1.Status {
			return &metav1.Status{Status: metav1.StatusFailure, Message: `"sh": executable file not found`}
		})))
		require.ErrorContains(t, err, `"sh": executable file not found`)
		assert.NotErrorAs(t, err, new(*ExitError))
	})
}

func TestASocketThatClosesWithNoStatusIsNoSuccess(t *testing.T) {
	server := startTLSServer(t, overWebSocket(t, remotecommand.StreamProtocolV5Name, func(_ io.Reader, stdout, _ io.Writer) *metav1.Status {
		fmt.Fprint(stdout, "so far")
		return nil
	}))
	output, err := io.ReadAll(openStream(t, server))
	assert.Equal(t, "so far", string(output))
	require.Error(t, err)
	assert.NotErrorAs(t, err, new(*ExitError))
}

func TestTheOlderSocketProtocolServesToo(t *testing.T) {
	server := startTLSServer(t, overWebSocket(t, remotecommand.StreamProtocolV4Name, echoing(2)))
	stream := openStream(t, server)
	fmt.Fprint(stream, "hi")
	assert.NoError(t, iotest.TestReader(stream, []byte("hi")))
	assert.Len(t, server.seen(), 1)
}

func TestAStreamOutlivesItsContextAndEndsWithClose(t *testing.T) {
	eachTransport(t, func(t *testing.T, serve func(process) *tlsServer) {
		left := make(chan struct{})
		server := serve(func(stdin io.Reader, stdout, _ io.Writer) *metav1.Status {
			_, _ = io.Copy(stdout, stdin)
			close(left)
			return nil
		})
		ctx, cancel := context.WithCancel(t.Context())
		stream, err := server.connect(t).Open(ctx, helperContainer, []string{"cat"})
		cancel()
		require.NoError(t, err)
		fmt.Fprint(stream, "x")
		_, err = io.ReadFull(stream, make([]byte, 1))
		require.NoError(t, err)

		blocked := make(chan error, 1)
		go func() {
			_, err := io.ReadAll(stream)
			blocked <- err
		}()
		require.NoError(t, stream.Close())
		require.Error(t, soon(t, blocked))
		soon(t, left)
		_, err = fmt.Fprint(stream, "x")
		assert.Error(t, err)
	})
}

func TestOpenEndsWithItsContextWhileTheServerIsSilent(t *testing.T) {
	cause := errors.New("canceled by the user")
	ctx, cancel := context.WithCancelCause(t.Context())
	client := startTLSServer(t, func(http.ResponseWriter, *http.Request) {
		cancel(cause)
		<-t.Context().Done()
	}).connect(t)
	opened := make(chan error, 1)
	go func() {
		_, err := client.Open(ctx, helperContainer, []string{"cat"})
		opened <- err
	}()
	assert.ErrorIs(t, soon(t, opened), cause)
}

func TestARefusedStreamGivesTheServersReason(t *testing.T) {
	server := startTLSServer(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprint(w, `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "Forbidden", "code": 403, "message": "cannot create pods/exec"}`)
	})
	stream := openStream(t, server)
	_, err := io.ReadAll(stream)
	require.ErrorContains(t, err, "cannot create pods/exec")
	_, err = fmt.Fprint(stream, "x")
	assert.ErrorContains(t, err, "cannot create pods/exec")

	var methods []string
	for _, request := range server.seen() {
		methods = append(methods, request.Method)
	}
	assert.Equal(t, []string{http.MethodGet, http.MethodPost}, methods, "a Role may allow either")
}

func TestAServerThatIsNotTrustedGetsNoRequest(t *testing.T) {
	server := startTLSServer(t, http.NotFound)
	server.settings.CAFile = ""
	_, err := server.connect(t).Open(t.Context(), helperContainer, []string{"cat"})
	require.ErrorContains(t, err, "certificate")
	assert.Empty(t, server.seen())
}
