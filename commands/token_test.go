package commands

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	standin "github.com/podrunner/gitlab-runner/test/gitlab"
)

func TestVerify(t *testing.T) {
	o := newOperator(t, standin.Options{})
	o.run(exitFailure, "verify")
	assert.Contains(t, o.stderr, "gitlab-runner register")
	o.run(0, "verify", "--url", o.gitlab.URL, "--token", standin.RunnerToken)

	good := "# Ours.\n" + o.entry("good", standin.RunnerToken)
	o.write(o.entry("bad", "glrt-0123456789-dead") + good)
	o.run(exitRejected, "verify")
	assert.Equal(t, "Runner \"good\" (standin01) is valid\n", o.stdout)
	assert.Contains(t, o.stderr, "(012345678): GitLab rejects the token")
	assert.NotRegexp(t, "is valid|is alive|-dead", o.stderr)

	o.gitlab.Inject(standin.Fault{Route: standin.Verify, Status: 502})
	o.run(0, "verify", "-n", "good", "-u", o.gitlab.URL+"/")
	o.run(exitFailure, "verify", "--name", "other")

	o.gitlab.Inject(standin.Fault{Route: standin.Verify, Status: 404})
	o.run(exitFailure, "verify", "--delete")
	o.gitlab.Inject(standin.Fault{Route: standin.Verify, Status: 403, Body: "<html>Not from this address</html>"})
	o.run(exitFailure, "verify", "--delete")
	assert.Len(t, o.runners(), 2, "only a rejection deletes")
	o.run(0, "verify", "--delete")
	assert.Equal(t, good, o.text())
}

func TestVerifyKeepsATokenThatMayHaveBeenRotated(t *testing.T) {
	const dead = "glrt-0123456789-dead"
	claim := base64.StdEncoding.EncodeToString(fmt.Appendf(nil, `{"holder": "other", "at": %q}`, time.Now().Format(time.RFC3339)))
	claimed := fmt.Sprintf(`{"apiVersion": "v1", "kind": "Secret", "data": {"%.16x.claim": %q}}`, sha256.Sum256([]byte("name "+dead)), claim)
	for _, c := range []struct {
		status, exit, left int
		body, words        string
	}{
		{http.StatusForbidden, exitRejected, 1, "", "cannot be read"},
		{http.StatusInternalServerError, exitRejected, 1, "", "Its entry stays"},
		{http.StatusOK, exitRejected, 1, claimed, "another replica is replacing it"},
		{http.StatusNotFound, 0, 0, "", "is removed"},
	} {
		cluster := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(c.status)
			fmt.Fprint(w, c.body)
		}))
		t.Cleanup(cluster.Close)
		o := newOperator(t, standin.Options{})
		o.write(o.entry("a", dead) + fmt.Sprintf("[runners.kubernetes]\nhost = %q\n", cluster.URL))
		o.run(c.exit, "verify", "--delete")
		assert.Contains(t, o.stdout+o.stderr, c.words)
		assert.Equal(t, c.left, strings.Count(o.text(), dead))
	}
}

func TestUnregister(t *testing.T) {
	o := newOperator(t, standin.Options{})
	o.run(0, "register", "-n", "-u", o.gitlab.URL, "-t", standin.RunnerToken, "--name", "same")
	o.run(0, "register", "-n", "-u", o.gitlab.URL, "-r", standin.RegistrationToken, "--name", "same")
	require.Len(t, o.gitlab.Runners()[0].Managers, 1)

	o.run(exitUsage, "unregister", "--url", o.gitlab.URL)
	o.run(exitFailure, "unregister", "--name", "same")
	assert.Contains(t, o.stderr, "2 runners")
	o.gitlab.Inject(standin.Fault{Route: standin.UnregisterManager, Status: 503})
	o.run(exitUnreachable, "unregister", "--token", standin.RunnerToken)
	assert.Len(t, o.runners(), 2)

	o.run(0, "unregister", "--all-runners")
	assert.Empty(t, o.runners())
	assert.Equal(t, []standin.Runner{{ID: 1, Token: standin.RunnerToken}}, o.gitlab.Runners(), "the shared runner stays, without this manager")
	o.run(0, "unregister", "--all-runners")
}

func TestList(t *testing.T) {
	o := newOperator(t, standin.Options{})
	o.write(o.entry("a", standin.RunnerToken) + "[[runners]]\nname = 'other'\nexecutor = 'docker'\nurl = 'https://me:hunter2@example.com'")
	o.run(0, "list")
	assert.Equal(t, "a      Executor=kubernetes  Token=standin01  URL="+o.gitlab.URL+"\n"+
		"other  Executor=docker      Token=           URL=https://me:xxxxx@example.com\n", o.stdout)
	o.run(0, "list", "--show-tokens")
	assert.Contains(t, o.stdout, "Token="+standin.RunnerToken)
}

func TestResetToken(t *testing.T) {
	o := newOperator(t, standin.Options{TokenLifetime: time.Hour})
	o.write("# Ours.\n" + o.entry("a", standin.RunnerToken) + "  id = 1\n" + o.entry("twin", standin.RunnerToken))
	assertSaved := func() {
		t.Helper()
		current := o.gitlab.Runners()[0]
		for _, runner := range o.runners() {
			assert.Equal(t, current.Token, runner.Token)
			assert.WithinDuration(t, current.ExpiresAt, runner.TokenExpiresAt, 0)
		}
		assert.NotContains(t, o.stdout+o.stderr, current.Token)
	}
	o.run(exitUsage, "reset-token")
	o.run(0, "reset-token", "--all-runners")
	assert.NotContains(t, o.text(), standin.RunnerToken)
	assert.Contains(t, o.text(), "# Ours.\n")
	assertSaved()

	o.gitlab.SetToken(1, "glrt-reset-elsewhere")
	o.run(exitRejected, "reset-token", "--name", "a")
	o.run(0, "reset-token", "--url", o.gitlab.URL, "--id", "1", "--pat", standin.PersonalToken)
	assertSaved()

	o.lockConfig()
	o.run(exitFailure, "reset-token", "--name", "a")
	assert.Contains(t, o.stderr, "no token was reset")
	assertSaved()
}
