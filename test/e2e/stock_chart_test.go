//go:build e2e && linux

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/test/gitlab"
	"github.com/podrunner/gitlab-runner/test/harness"
	"github.com/podrunner/gitlab-runner/test/images"
)

// stockChartPod runs commands as the container of GitLab's own Helm chart does.
type stockChartPod struct {
	t        *testing.T
	stage    *harness.Env
	first    *exec.Cmd
	file     string
	template string
}

func newStockChartPod(t *testing.T, s *harness.Env) *stockChartPod {
	p := &stockChartPod{t: t, stage: s, template: filepath.Join(t.TempDir(), "config.template.toml")}
	p.first = s.Command("shutdown_timeout = 0\nconcurrent = 10\ncheck_interval = 1\nlog_level = \"info\"\n")
	p.first.Env = append(p.first.Env, "CI_SERVER_URL="+s.GitLab.URL, "RUNNER_EXECUTOR=kubernetes", "CLONE_URL=", "SESSION_SERVER_ADDRESS=")
	p.file = filepath.Join(p.first.Dir, "config.toml")
	template := fmt.Sprintf("[[runners]]\n  [runners.kubernetes]\n    namespace = %q\n    image = %q\n    helper_image = %q\n", s.Namespace, images.Alpine, s.HelperImage)
	require.NoError(t, os.WriteFile(p.template, []byte(template), 0o400))
	return p
}

// start gives the command the secrets, which the chart's entrypoint exports and its probe lacks.
func (p *stockChartPod) start(secrets []string, args ...string) *harness.Runner {
	cmd := exec.Command(p.first.Path, args...)
	cmd.Dir, cmd.Env = p.first.Dir, slices.Concat(secrets, p.first.Env)
	return p.stage.Launch(cmd)
}

func (p *stockChartPod) run(code int, secrets []string, args ...string) string {
	p.t.Helper()
	process := p.start(secrets, args...)
	require.Equal(p.t, code, process.Wait(), process.Log())
	return process.Log()
}

func (p *stockChartPod) runners() []*config.Runner {
	cfg, warnings, err := config.Load(p.file)
	require.NoError(p.t, err)
	require.Empty(p.t, warnings)
	return cfg.Runners
}

func TestStockChartCommandsInTheirOrder(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		secrets  []string
		firstTry gitlab.Route
	}{
		"runner token":       {[]string{"CI_SERVER_TOKEN=" + gitlab.RunnerToken, "REGISTRATION_TOKEN="}, gitlab.Verify},
		"registration token": {[]string{"CI_SERVER_TOKEN=", "REGISTRATION_TOKEN=" + gitlab.RegistrationToken, "REGISTER_LOCKED=true", "RUNNER_TAG_LIST=k8s"}, gitlab.Register},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := harness.New(t, harness.Options{Helper: harness.OwnHelper})
			pod := newStockChartPod(t, s)
			secrets := slices.Concat(test.secrets, []string{"CACHE_S3_ACCESS_KEY=id", "CACHE_S3_SECRET_KEY=hunter2"})

			register := []string{"register", "--template-config", pod.template, "--non-interactive"}
			s.GitLab.Inject(gitlab.Fault{Route: test.firstTry, Status: 502})
			pod.run(4, secrets, register...)
			pod.run(0, secrets, register...)
			runners := pod.runners()
			require.Len(t, runners, 1)
			assert.Equal(t, config.S3{AccessKey: "id", SecretKey: "hunter2"}, runners[0].Cache.S3)

			runner := pod.start(secrets, "run", "--user=gitlab-runner", "--working-directory="+pod.first.Dir)
			job := s.Script(gitlab.Mark("started"), "sleep 2", "echo drained")
			job.Reached(t, "started")
			assert.Regexp(t, "is (alive|valid)", pod.run(0, nil, "verify", "--url="))

			runner.Signal(syscall.SIGQUIT)
			assert.Zero(t, runner.Wait())
			harness.Printed(t, job.Wait(t), "drained")
			assert.NotRegexp(t, "hunter2|"+runners[0].Token, runner.Log())

			pod.run(0, secrets, "unregister", "--all-runners")
			assert.Empty(t, pod.runners())
			assert.Equal(t, []gitlab.Runner{{ID: 1, Token: gitlab.RunnerToken}}, s.GitLab.Runners())
		})
	}
}

func TestStockChartRunnerRotatesItsTokenAndGoesOn(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Helper: harness.OwnHelper, GitLab: gitlab.Options{TokenLifetime: time.Hour}})
	pod := newStockChartPod(t, s)
	pod.run(0, []string{"CI_SERVER_TOKEN=" + gitlab.RunnerToken}, "register", "--template-config", pod.template, "--non-interactive")
	runner := pod.start(nil, "run")
	before := s.Script(gitlab.Mark("started"), "sleep 3", "echo before")
	before.Reached(t, "started")

	aged := config.Token{Value: gitlab.RunnerToken, ObtainedAt: time.Now().Add(-4 * time.Hour), ExpiresAt: time.Now().Add(time.Hour)}
	require.NoError(t, config.ReplaceToken(pod.file, gitlab.RunnerToken, aged))
	runner.AwaitLog("token was replaced")
	harness.Printed(t, s.Script("echo after").Wait(t), "after")
	harness.Printed(t, before.Wait(t), "before")

	token := s.GitLab.Runners()[0].Token
	assert.NotEqual(t, gitlab.RunnerToken, token)
	assert.Equal(t, token, pod.runners()[0].Token)
	assert.NotContains(t, runner.Log(), token)

	next := newStockChartPod(t, s)
	next.run(0, []string{"CI_SERVER_TOKEN=" + gitlab.RunnerToken}, "register", "--template-config", next.template, "--non-interactive")
	assert.Equal(t, token, next.runners()[0].Token, "the next pod starts from the first token, and an empty disk")
}
