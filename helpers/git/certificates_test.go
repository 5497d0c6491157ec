//go:build linux

package git

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/test/gitlab"
)

func writeTemp(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, content, 0o600))
	return path
}

func TestPrivateCAAndClientCertificate(t *testing.T) {
	p := newProject(t, gitlab.Options{TLS: true, ClientCerts: true})
	c := p.job()
	failure := job.AsFailure(c.try(t.Context()))
	assert.Equal(t, job.SystemFailure, failure.Reason)
	assert.Contains(t, failure.Message, "certificate is not trusted")

	c.plan.Server.CA, c.plan.Server.Cert, c.plan.Server.Key = string(p.gitlab.CA), string(p.gitlab.ClientCert), string(p.gitlab.ClientKey)
	for name, content := range map[string][]byte{"CA": p.gitlab.CA, "CERT": p.gitlab.ClientCert, "KEY": p.gitlab.ClientKey} {
		c.plan.Variables = append(c.plan.Variables, job.Variable{Key: "CI_SERVER_TLS_" + name + "_FILE", Value: writeTemp(t, content)})
	}
	assert.Equal(t, "README", c.get().files())
	assert.Contains(t, c.sh("env -i git ls-remote origin"), "refs/heads/main")
}

// The runner knows another CA than the one that git meets, as behind clone_url.
func TestCAsOfTheJobAndOfHooks(t *testing.T) {
	p := newProject(t, gitlab.Options{TLS: true})
	ca, known := writeTemp(t, p.gitlab.CA), string(gitlab.Start(t, gitlab.Options{TLS: true}).CA)
	for name, c := range map[string]*checkout{
		"a file":            p.job("SSL_CERT_FILE=" + ca),
		"folders":           p.job("SSL_CERT_FILE="+os.DevNull, "SSL_CERT_DIR=/missing:"+filepath.Dir(ca)),
		"a hook's variable": p.job().before("export SSL_CERT_FILE=" + ca),
		"a hook's setting":  p.job().before("git config --global http.sslCAInfo " + ca),
	} {
		c.plan.Server.CA, c.plan.Sources.Git.SHA = known, "no commit" // ends the job after the hook
		require.ErrorContains(t, c.try(t.Context()), "no commit id")
		bundle, err := c.sources.ask(t.Context(), "config", "--get-urlmatch", "http.sslCAInfo", p.gitlab.URL)
		require.NoError(t, err)
		assert.Contains(t, readAll(strings.TrimSpace(bundle)), string(p.gitlab.CA), name)
		assert.Contains(t, readAll(strings.TrimSpace(bundle)), known, name)

		bundle, err = c.sources.ask(t.Context(), "config", "--get-urlmatch", "http.sslCAInfo", "https://other.invalid")
		require.NoError(t, err)
		assert.Equal(t, name == "a hook's setting", bundle == ca+"\n", name)
		assert.Contains(t, readAll(strings.TrimSpace(bundle)), string(p.gitlab.CA), name)
	}
}
