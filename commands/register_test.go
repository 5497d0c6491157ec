package commands

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/urfave/cli/v2"

	"github.com/podrunner/gitlab-runner/common/config"
	standin "github.com/podrunner/gitlab-runner/test/gitlab"
)

func TestRegisterPutsFlagsOverVariablesOverTheTemplate(t *testing.T) {
	o := newOperator(t, standin.Options{})
	const globals = "# Ours.\nconcurrent = 7\nfuture_key = true\n"
	o.write(globals)
	template := filepath.Join(t.TempDir(), "template.toml")
	require.NoError(t, os.WriteFile(template, []byte(`concurrent = 99
[[runners]]
  token = "from-template"
  environment = ["OLD=1"]
  [runners.Kubernetes]
    namespace = "from-template"
    image = "from-template"
    service_account = "from-template"
    privileged = true
    future_key = 1
    [runners.Kubernetes.pod_labels]
      team = "a"
`), 0o600))
	t.Setenv("CI_SERVER_TOKEN", standin.RunnerToken+"\n")
	t.Setenv("KUBERNETES_NAMESPACE", "from-variable")
	t.Setenv("KUBERNETES_IMAGE", "from-variable")
	t.Setenv("KUBERNETES_SERVICE_ACCOUNT", "")
	t.Setenv("CACHE_S3_SECRET_KEY", "hunter2")

	o.run(0, "register", "-n", "-u", o.gitlab.URL, "--description", "builds", "--template-config", template,
		"--kubernetes-image", "from-flag", "--kubernetes-privileged=false", "--env", "A=1, 2 ", "--env", "B=",
		"--kubernetes-pod_labels", "url:https://a", "--limit", "3")

	assert.Equal(t, globals+`
[[runners]]
  name = "builds"
  url = "`+o.gitlab.URL+`"
  id = 1
  token = "`+standin.RunnerToken+`"
  token_obtained_at = NOW
  token_expires_at = 0001-01-01T00:00:00Z
  executor = "kubernetes"
  environment = ["A=1, 2 ", "B="]
  limit = 3
  [runners.Kubernetes]
    namespace = "from-variable"
    image = "from-flag"
    service_account = "from-template"
    privileged = false
    future_key = 1
    [runners.Kubernetes.pod_labels]
      team = "a"
      url = "https://a"
  [runners.cache]
    [runners.cache.s3]
      SecretKey = "hunter2"
`, regexp.MustCompile(`2\d{3}-[\dT:-]+Z`).ReplaceAllString(o.text(), "NOW"))
	assert.Contains(t, o.stderr, "template.toml:1:1: concurrent is ignored in a template")
	assert.Contains(t, o.stderr, "template.toml:3:3: token is ignored in a template")
	assert.Equal(t, 1, strings.Count(o.stderr, "future_key"))
	assert.NotRegexp(t, "hunter2|"+standin.RunnerToken, o.stdout+o.stderr)
	assert.Len(t, o.gitlab.Runners(), 1, "a glrt- token makes no new runner")
}

func TestRegisterWithARegistrationToken(t *testing.T) {
	o := newOperator(t, standin.Options{TokenLifetime: time.Hour})
	o.run(0, "register", "-n", "-u", o.gitlab.URL, "-r", standin.RegistrationToken, "--name", "new", "--tag-list", "a, b,",
		"--locked=false", "--paused", "--access-level", "ref_protected", "--maximum-timeout", "600", "--maintenance-note", "note")

	made, saved := o.gitlab.Runners()[1], o.runners()[0]
	assert.Equal(t, standin.Registration{
		Token: standin.RegistrationToken, Description: "new", MaintenanceNote: "note", Tags: []string{"a", "b"},
		Paused: true, AccessLevel: "ref_protected", MaximumTimeout: 600,
	}, made.Registration)
	assert.Equal(t, made.Token, saved.Token)
	assert.Equal(t, made.ID, saved.ID)
	assert.WithinDuration(t, made.ExpiresAt, saved.TokenExpiresAt, 0)
	assert.NotContains(t, o.text(), standin.RegistrationToken)
	o.run(0, "lint")
}

func TestRegisterTakesARunnersTokenAsARegistrationToken(t *testing.T) {
	o := newOperator(t, standin.Options{})
	o.run(0, "register", "-n", "-u", o.gitlab.URL, "-r", standin.RunnerToken, "--tag-list", "a")
	assert.Contains(t, o.stderr, "Some flags are ignored")
	assert.Equal(t, standin.RunnerToken, o.runners()[0].Token)
	assert.Len(t, o.gitlab.Runners(), 1)
}

func TestRegisterTakesEmptySwitchesAsUnset(t *testing.T) {
	t.Setenv("REGISTER_LOCKED", "")
	t.Setenv("REGISTER_RUN_UNTAGGED", "")
	o := newOperator(t, standin.Options{})
	o.run(0, "register", "-n", "-u", o.gitlab.URL, "-t", standin.RunnerToken)
	o.run(0, "register", "-n", "-u", o.gitlab.URL, "-r", standin.RegistrationToken)
	made := o.gitlab.Runners()[1].Registration
	assert.True(t, made.Locked && made.RunUntagged, "%+v", made)
}

func TestRegisterAsks(t *testing.T) {
	o := newOperator(t, standin.Options{})
	o.stdin = "\n" + o.gitlab.URL + "\r\n" + standin.RunnerToken + "\nfirst\n\n"
	o.run(0, "register")
	o.stdin = "\n" + standin.RegistrationToken + "\nsecond\n\nnote\nkubernetes"
	o.run(0, "register", "--url", o.gitlab.URL)

	runners := o.runners()
	assert.Equal(t, []string{"first", "second"}, []string{runners[0].Name, runners[1].Name})
	assert.Equal(t, standin.Registration{Token: standin.RegistrationToken, Description: "second", MaintenanceNote: "note", Locked: true, RunUntagged: true},
		o.gitlab.Runners()[1].Registration)

	o.stdin = ""
	o.run(exitUsage, "register")
	assert.Contains(t, o.stderr, "the input ended")
}

func TestARefusedRegistrationChangesNothing(t *testing.T) {
	o := newOperator(t, standin.Options{})
	o.write("")
	url, token := "-n --url "+o.gitlab.URL, " --token "+standin.RunnerToken
	o.gitlab.Inject(standin.Fault{Route: standin.Register, Status: 502})
	for _, test := range []struct {
		flags string
		code  int
		text  string
	}{
		{"-n" + token, exitUsage, "give --url"},
		{url, exitUsage, "give --token"},
		{url + token + " --executor docker", exitUsage, "use --executor kubernetes"},
		{url + token + " --tag-list a", exitUsage, "set on its page in GitLab"},
		{url + token + " --limit many", exitUsage, "--limit takes an integer"},
		{url + token + " --kubernetes-privileged false", exitUsage, "takes flags only"},
		{url + token + " --template-config " + o.path, exitFailure, "exactly one [[runners]]"},
		{url + " -r " + standin.RegistrationToken, exitUnreachable, "502"},
		{url + " -r wrong", exitRejected, "rejects the token"},
		{url + " -t glrt-wrong", exitRejected, "rejects the token"},
	} {
		o.run(test.code, "register", strings.Fields(test.flags)...)
		assert.Contains(t, o.stderr, test.text)
		assert.Empty(t, o.text())
	}

	o.lockConfig()
	o.run(exitFailure, "register", strings.Fields(url+" -r "+standin.RegistrationToken)...)
	assert.Contains(t, o.stderr, "cannot be replaced")
	assert.Len(t, o.gitlab.Runners(), 1)
}

func TestARunnerThatCannotBeSavedIsDeletedAgain(t *testing.T) {
	o := newOperator(t, standin.Options{})
	behind, err := url.Parse(o.gitlab.URL)
	require.NoError(t, err)
	// Someone breaks the config while GitLab answers.
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.NoError(t, os.WriteFile(o.path, []byte("[broken"), 0o600))
		httputil.NewSingleHostReverseProxy(behind).ServeHTTP(w, r)
	}))
	defer proxy.Close()
	flags := []string{"-n", "-u", proxy.URL, "-r", standin.RegistrationToken}
	o.run(exitFailure, "register", flags...)
	assert.Equal(t, 1, o.gitlab.Calls(standin.Register))
	assert.Len(t, o.gitlab.Runners(), 1)

	o.write("")
	o.run(exitFailure, "register", append(flags, "--leave-runner")...)
	assert.Len(t, o.gitlab.Runners(), 2)
}

func TestRegisterHelpShowsNoSecret(t *testing.T) {
	o := newOperator(t, standin.Options{})
	for _, name := range []string{"CI_SERVER_TOKEN", "REGISTRATION_TOKEN", "CACHE_S3_SECRET_KEY"} {
		t.Setenv(name, "hunter2")
	}
	o.run(0, "register", "--help")
	assert.Contains(t, o.stdout, "--cache-s3-secret-key value")
	assert.NotContains(t, o.stdout, "hunter2")
}

func TestSingleRunnerConfigPutsFlagsOverTheNamedEntry(t *testing.T) {
	o := newOperator(t, standin.Options{})
	o.write("check_interval = 9\n" + o.entry("a", "1") + o.entry("b", "2") + "limit = 1\noutput_limit = 5\n")
	var cfg *config.Config
	app := &cli.App{Flags: settingFlags(), Action: func(c *cli.Context) (err error) {
		cfg, _, err = singleRunnerConfig(c, o.path, "b")
		return err
	}}
	require.NoError(t, app.Run([]string{"run-single", "--limit", "2"}))
	assert.Equal(t, &config.Config{CheckInterval: 9, Runners: []*config.Runner{
		{Name: "b", URL: o.gitlab.URL, Token: "2", Executor: "kubernetes", Limit: 2, OutputLimit: 5},
	}}, cfg)
}
