package commands

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/config"
	standin "github.com/podrunner/gitlab-runner/test/gitlab"
)

// operator types commands about one config and one GitLab.
type operator struct {
	t      *testing.T
	gitlab *standin.Server
	path   string
	// stdin is for the next command, and the other two are from the last.
	stdin, stdout, stderr string
}

// TestMain keeps the commands from the developer's cluster, where they would look for rotated tokens.
func TestMain(m *testing.M) {
	os.Setenv("KUBECONFIG", os.DevNull)
	os.Unsetenv("KUBERNETES_SERVICE_HOST")
	m.Run()
}

func newOperator(t *testing.T, options standin.Options) *operator {
	return &operator{t: t, gitlab: standin.Start(t, options), path: filepath.Join(t.TempDir(), "config.toml")}
}

// run stops the test unless the command exits with that code.
func (o *operator) run(code int, command string, flags ...string) {
	o.t.Helper()
	var stdout, stderr strings.Builder
	got := execute(slices.Concat([]string{"gitlab-runner", command, "--config", o.path}, flags), strings.NewReader(o.stdin), &stdout, &stderr)
	o.stdout, o.stderr = stdout.String(), stderr.String()
	require.Equal(o.t, code, got, "%s %q printed:\n%s%s", command, flags, o.stdout, o.stderr)
}

func (o *operator) write(text string) {
	require.NoError(o.t, os.WriteFile(o.path, []byte(text), 0o644))
}

func (o *operator) text() string {
	text, err := os.ReadFile(o.path)
	require.NoError(o.t, err)
	return string(text)
}

func (o *operator) entry(name, token string) string {
	return fmt.Sprintf("[[runners]]\n  name = %q\n  url = %q\n  token = %q\n  executor = \"kubernetes\"\n", name, o.gitlab.URL, token)
}

func (o *operator) runners() []*config.Runner {
	cfg, _, err := config.Load(o.path)
	require.NoError(o.t, err)
	return cfg.Runners
}

// lockConfig gives the config a name that leaves no room for a temporary
// file's. Unlike a file mode, that stops root too.
func (o *operator) lockConfig() {
	locked := filepath.Join(filepath.Dir(o.path), strings.Repeat("c", 255))
	require.NoError(o.t, os.Rename(o.path, locked))
	o.path = locked
}
