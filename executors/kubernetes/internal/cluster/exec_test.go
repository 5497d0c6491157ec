package cluster

import (
	"fmt"
	"io"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"
)

// shouting reads its input to the end, and prints it in capitals.
func shouting(code int) process {
	return func(stdin io.Reader, stdout, stderr io.Writer) *metav1.Status {
		input, _ := io.ReadAll(stdin)
		fmt.Fprint(stdout, strings.ToUpper(string(input)))
		fmt.Fprint(stderr, "done")
		return exited(code)
	}
}

func TestExecRunsACommandOnce(t *testing.T) {
	eachTransport(t, func(t *testing.T, serve func(process) *tlsServer) {
		var runs atomic.Int32
		server := serve(func(stdin io.Reader, stdout, stderr io.Writer) *metav1.Status {
			runs.Add(1)
			return shouting(3)(stdin, stdout, stderr)
		})
		var stdout, stderr strings.Builder
		err := server.connect(t).Exec(t.Context(), helperContainer, []string{"shout"},
			remotecommand.StreamOptions{Stdin: strings.NewReader("hello"), Stdout: &stdout, Stderr: &stderr})
		var exit exec.CodeExitError
		require.ErrorAs(t, err, &exit)
		assert.Equal(t, 3, exit.Code)
		assert.Equal(t, []string{"HELLO", "done"}, []string{stdout.String(), stderr.String()})
		assert.EqualValues(t, 1, runs.Load())
		assert.Equal(t, "shout", server.seen()[0].URL.Query().Get("command"))
	})
}

func TestAttachJoinsTheContainersOwnProcess(t *testing.T) {
	eachTransport(t, func(t *testing.T, serve func(process) *tlsServer) {
		server := serve(shouting(0))
		var stdout strings.Builder
		require.NoError(t, server.connect(t).Attach(t.Context(), helperContainer,
			remotecommand.StreamOptions{Stdin: strings.NewReader("hello"), Stdout: &stdout, Stderr: io.Discard}))
		assert.Equal(t, "HELLO", stdout.String())
		asked := server.seen()[0].URL
		assert.Equal(t, "/api/v1/namespaces/ci/pods/job/attach", asked.Path)
		assert.Equal(t, url.Values{"container": {"helper"}, "stdin": {"true"}, "stdout": {"true"}, "stderr": {"true"}}, asked.Query())
	})
}
