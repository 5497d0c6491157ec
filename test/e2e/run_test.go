//go:build e2e && linux

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/test/gitlab"
	"github.com/podrunner/gitlab-runner/test/harness"
	"github.com/podrunner/gitlab-runner/test/images"
)

func TestRunCertificatesReachGitAndArtifacts(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{GitLab: gitlab.Options{ClientCerts: true, LongPoll: 50 * time.Second}})
	cmd := s.Command(s.TOML(harness.Config{Runner: "tls-cert-file = 'client.crt'\ntls-key-file = 'client.key'"}), "run")
	require.NoError(t, os.Mkdir(filepath.Join(cmd.Dir, "certs"), 0o700))
	host, _, _ := strings.Cut(strings.TrimPrefix(s.GitLab.URL, "https://"), ":")
	for name, data := range map[string][]byte{"certs/" + host + ".crt": s.GitLab.CA, "client.crt": s.GitLab.ClientCert, "client.key": s.GitLab.ClientKey} {
		require.NoError(t, os.WriteFile(filepath.Join(cmd.Dir, name), data, 0o600))
	}
	r := s.Launch(cmd)
	j := s.Queue(gitlab.JobSpec{
		Checkout: true,
		Script:   []string{"cat README", `head -n 1 "$CI_SERVER_TLS_CA_FILE"`},
		Edit: func(p *job.Payload) {
			p.Artifacts = []job.Artifact{{Paths: []string{"README"}, Type: "archive", Format: "zip"}}
		},
	}).Wait(t)

	assert.Equal(t, "success", j.Outcome())
	harness.Printed(t, j, "first", "-----BEGIN CERTIFICATE-----")
	assert.NotEmpty(t, j.Artifact("archive").Data)
	assert.NotEmpty(t, j.Checksum())
	r.Signal(syscall.SIGQUIT)
	assert.Zero(t, r.Wait())
	assert.NotRegexp(t, "WARNING|ERROR", r.Log())
}

func TestRunReloadsAndServesItsPages(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Helper: harness.OwnHelper})
	with := func(word string) string {
		return s.TOML(harness.Config{Global: harness.Listen + "\ncolour = 'blue'", Runner: "environment = ['WORD=" + word + "']"})
	}
	r := s.Launch(s.Command(with("old"), "run", "--user=gitlab-runner", "--working-directory="+t.TempDir()))
	gate, open := s.Gate()
	running := s.Script(gitlab.Mark("start"), gate, `echo "word $WORD"`).Reached(t, "start")
	r.AwaitPage("/health/ready", http.StatusOK, "ready")
	r.AwaitPage("/metrics", http.StatusOK, `\ngitlab_runner_jobs\{.*stage="step_script",state="running".*\} 1\n`)
	r.AwaitPage("/debug/jobs/list", http.StatusOK, fmt.Sprintf("/group/app/-/jobs/%d ", running.ID))
	r.AwaitPage("/debug/pprof/", http.StatusNotFound, "")

	require.NoError(t, os.WriteFile(r.ConfigFile, []byte("concurrent = [\n"), 0o600))
	r.AwaitLog("The old config stays in use")
	require.NoError(t, os.WriteFile(r.ConfigFile, []byte(with("new")), 0o600))
	r.Signal(syscall.SIGHUP)
	harness.Await(t, "the new runner", func() bool { return strings.Count(r.Log(), "Asking for jobs") == 2 })

	failed := s.Script(`echo "word $WORD"`, "exit 3").Wait(t)
	harness.Printed(t, failed, "word new")
	r.AwaitPage("/metrics", http.StatusOK, `\ngitlab_runner_failed_jobs_total\{failure_reason="script_failure".*\} 1\n`)
	r.AwaitPage("/metrics", http.StatusOK, `\npodrunner_job_start_seconds_count\{phase="attached".*\} 2\n`)

	r.Signal(syscall.SIGQUIT)
	r.AwaitPage("/health/ready", http.StatusServiceUnavailable, "graceful-shutdown")
	open()
	assert.Equal(t, "success", running.Wait(t).Outcome())
	harness.Printed(t, running, "word old")
	assert.Zero(t, r.Wait())
	assert.Equal(t, 1, strings.Count(r.Log(), "colour"), "an unknown key warns once")
	s.AwaitClean()
}

func TestRunServesGoodEntriesBesideBadOnes(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Helper: harness.OwnHelper})
	entry := func(c harness.Config) string {
		_, table, _ := strings.Cut(s.TOML(c), "[[runners]]")
		return "[[runners]]" + table
	}
	second := s.GitLab.AddRunner()
	r := s.Launch(s.Command(s.TOML(harness.Config{Global: harness.Listen})+
		entry(harness.Config{Token: second.Token, Runner: "environment = ['ENTRY=second']"})+
		entry(harness.Config{Token: "glrt-revoked00-secret-part"})+
		entry(harness.Config{Token: s.GitLab.AddRunner().Token, Kubernetes: "host = 'https://127.0.0.1:1'"})+
		strings.Replace(entry(harness.Config{Token: "glrt-docker"}), `"kubernetes"`, `"docker"`, 1), "run"))

	unreadable := s.Queue(gitlab.JobSpec{RunnerID: 1, Fields: map[string]json.RawMessage{"steps": []byte("7")}})
	huge := s.Queue(gitlab.JobSpec{RunnerID: 1, Variables: job.Variables{{Key: "BLOB", Value: strings.Repeat("x", 64<<20)}}})
	forSecond := s.Queue(gitlab.JobSpec{RunnerID: second.ID, Script: []string{`echo "entry $ENTRY"`}})
	noCluster := s.Queue(gitlab.JobSpec{RunnerID: second.ID + 1, Script: []string{"true"}})

	assert.Equal(t, "runner_system_failure", unreadable.Wait(t).Outcome())
	assert.Contains(t, huge.Wait(t).Log(), "larger than 64 MiB")
	harness.Printed(t, forSecond.Wait(t), "entry second")
	assert.Equal(t, "pending", noCluster.Status())

	r.AwaitLog("rejected 3 times in a row")
	for _, fault := range []string{"GitLab rejects the token", `executor "docker" is not supported`, "Taking no jobs for now"} {
		assert.Equal(t, 1, strings.Count(r.Log(), fault), fault)
	}
	assert.NotContains(t, r.Log(), "secret-part")
	r.AwaitPage("/health/ready", http.StatusOK, `revoked00 "e2e": GitLab rejects the token`)
}

func TestRunRotatesItsTokenUnderARunningJob(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Helper: harness.OwnHelper})
	r := s.Start(harness.Config{Global: harness.Listen})
	gate, open := s.Gate()
	running := s.Script(gitlab.Mark("start"), gate).Reached(t, "start")

	due := fmt.Sprintf("token_obtained_at = %s\ntoken_expires_at = %s",
		time.Now().Add(-9*time.Hour).Format(time.RFC3339), time.Now().Add(time.Hour).Format(time.RFC3339))
	require.NoError(t, os.WriteFile(r.ConfigFile, []byte(s.TOML(harness.Config{Global: harness.Listen, Runner: due})), 0o600))
	r.AwaitPage("/metrics", http.StatusOK, `\ngitlab_runner_configuration_saved_total 1\n`)
	saved, err := os.ReadFile(r.ConfigFile)
	require.NoError(t, err)
	assert.NotContains(t, string(saved), gitlab.RunnerToken)
	assert.Contains(t, string(saved), s.GitLab.Runners()[0].Token)

	assert.Equal(t, "success", s.Script("true").Wait(t).Outcome())
	open()
	assert.Equal(t, "success", running.Wait(t).Outcome())
}

func TestRunAbortsOnSIGTERMWhenAskedTo(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Helper: harness.OwnHelper})
	r := s.Start(harness.Config{Global: "abort_on_sigterm = true"})
	j := s.Script(gitlab.Mark("start"), "sleep 600").Reached(t, "start")
	r.Signal(syscall.SIGTERM)
	assert.Zero(t, r.Wait())
	assert.Equal(t, "runner_interrupted", j.Outcome())
	assert.Contains(t, j.Log(), "ERROR: Job failed")
	s.AwaitClean()
}

func TestRunExitsAtASecondSignal(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	s.GitLab.Inject(gitlab.Fault{Route: gitlab.RequestJob, Delay: time.Hour})
	r := s.Start(harness.Config{})
	harness.Await(t, "a request", func() bool { return s.GitLab.Calls(gitlab.RequestJob) > 0 })
	r.Signal(syscall.SIGTERM)
	r.Signal(syscall.SIGINT)
	assert.Equal(t, 1, r.Wait())
	assert.Contains(t, r.Log(), "second signal")
}

func TestRunSingle(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Helper: harness.OwnHelper})
	first, second := s.Script(`echo "word $WORD"`), s.Script("true")
	cmd := s.Command("not read", "run-single", "--url", s.GitLab.URL, "--max-builds", "1", "--env", "WORD=a,b",
		"--kubernetes-namespace", s.Namespace, "--kubernetes-image", images.Alpine, "--kubernetes-helper-image", s.HelperImage)
	cmd.Env = append(cmd.Env, "CI_SERVER_TOKEN="+gitlab.RunnerToken)
	assert.Zero(t, s.Launch(cmd).Wait())
	assert.Equal(t, "success pending", first.Outcome()+" "+second.Outcome())
	harness.Printed(t, first, "word a,b")
	s.AwaitClean()
}

func TestRunFindsATokenThatWasResetElsewhere(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	s.Start(harness.Config{})
	harness.Printed(t, s.Script("echo before").Wait(t), "before")
	code, output := s.RunToEnd(harness.Config{}, "reset-token", "--all-runners")
	require.Zero(t, code, output)
	require.NotEqual(t, gitlab.RunnerToken, s.GitLab.Runners()[0].Token)
	harness.Printed(t, s.Script("echo after").Wait(t), "after")
}
