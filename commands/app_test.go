package commands

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	standin "github.com/podrunner/gitlab-runner/test/gitlab"
)

func TestExitCodesAndFirstWords(t *testing.T) {
	dir := t.TempDir()
	broken, empty := filepath.Join(dir, "broken.toml"), filepath.Join(dir, "empty.toml")
	require.NoError(t, os.WriteFile(broken, []byte("\nconcurrent = 'many'\n"), 0o600))
	require.NoError(t, os.WriteFile(empty, nil, 0o600))
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	server := standin.Start(t, standin.Options{})

	for line, want := range map[string]struct {
		code int
		text string
	}{
		"--version":                          {0, "Version: "},
		"":                                   {0, "run-single"},
		"completion zsh":                     {0, "complete -o default"},
		"completion":                         {2, "name a shell"},
		"rnu":                                {2, `there is no command "rnu"`},
		"run --colour":                       {2, "-colour: see gitlab-runner run --help"},
		"workspaces --remove a --remove-all": {2, "give only one of"},
		"run config.toml":                    {2, "--config"},
		"-l loud run":                        {1, `no log level "loud"`},
		"run -c " + broken:                   {1, "broken.toml:2"},
		"run-single -c " + empty:             {2, "give --url and --token"},
		"--log-format json completion":       {2, `"level":"fatal"`},

		"run --user=x -c " + empty + " --listen-address " + taken.Addr().String(): {1, "listen_address: listen tcp"},
		"run-single -c " + empty + " -t glrt-wrong -u " + server.URL:              {3, "GitLab rejects the token"},
	} {
		var output strings.Builder
		code := execute(append([]string{"gitlab-runner"}, strings.Fields(line)...), strings.NewReader(""), &output, &output)
		assert.Equal(t, want.code, code, line)
		assert.Contains(t, output.String(), want.text, line)
	}
}

func TestListenAddressGetsTheDefaultPort(t *testing.T) {
	for address, want := range map[string]string{":80": ":80", "localhost": "localhost:9252", "[::1]": "[::1]:9252", "::": "[::]:9252"} {
		assert.Equal(t, want, withDefaultPort(address))
	}
}
