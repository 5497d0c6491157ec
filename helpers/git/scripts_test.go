//go:build linux

package git

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/test/gitlab"
)

func TestWhoGetsTheJobsLogin(t *testing.T) {
	c := newProject(t, gitlab.Options{}).job().get()
	const helper = `credential.helper='!f() { echo username=bot; echo password=x; }; f'`
	require.NoError(t, os.WriteFile(c.dir+"/ask", []byte("#!/bin/sh\necho bot\n"), 0o755))
	for git, own := range map[string]bool{
		"git -C ..":                      false,
		"env -i git":                     false,
		"git -c " + helper:               true,
		"env -i git -c " + helper:        true,
		"git -c core.askPass=./ask":      true,
		"GIT_ASKPASS=./ask git":          true,
		"git -c credential.helper=!true": false,
		"GIT_ASKPASS=echo git":           false,
		"GIT_ASKPASS=true git":           false,
		"SSH_ASKPASS=./ask git":          false,
	} {
		want := "username=gitlab-ci-token\npassword=" + c.plan.Token
		if own {
			want = "username=bot"
		}
		assert.Contains(t, c.sh("echo url=$CI_SERVER_URL/group/other.git | "+git+" credential fill"), want, git)
	}

	stranger := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Empty(t, r.Header.Get("Authorization"))
		assert.NotEqual(t, c.plan.UserAgent, r.UserAgent())
		w.Header().Set("WWW-Authenticate", "Basic")
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer stranger.Close()
	require.Error(t, c.sources.git(t.Context(), "ls-remote", stranger.URL))
	assert.Contains(t, c.log.String(), "could not read Username")
	assert.Contains(t, c.sh("! git ls-remote "+stranger.URL), "could not read Username")

	EndLogin(c.scripts)
	assert.Contains(t, c.sh("! env -i GIT_TERMINAL_PROMPT=0 git fetch"), "could not read Username", "once the job is over")
}

func TestGitReadsSettingsAsTheyWereSet(t *testing.T) {
	t.Parallel()
	config := settings{{"a.plain", "b"}, {`url.https://h/a.b "c\.key`, " \"d\" \\ ; # 'e'\n\tf "}, {"a.empty", ""}}
	var want string
	for _, setting := range config {
		want += setting.key + "\n" + setting.value + "\x00"
	}
	for _, variable := range []string{parametersVariable + "=" + config.after(""), "GIT_CONFIG_GLOBAL=" + writeTemp(t, []byte(config.text()))} {
		git := exec.CommandContext(t.Context(), "git", "config", "--list", "--null")
		git.Dir, git.Env = t.TempDir(), []string{"GIT_CONFIG_NOSYSTEM=1", variable}
		listed, err := git.Output()
		require.NoError(t, err)
		assert.Equal(t, want, string(listed))
	}
}
