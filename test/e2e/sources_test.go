//go:build e2e && linux

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/test/cluster"
	"github.com/podrunner/gitlab-runner/test/gitlab"
	"github.com/podrunner/gitlab-runner/test/harness"
	"github.com/podrunner/gitlab-runner/test/images"
)

const commitAChange = "echo more >>README; touch new; git add .; git -c user.name=Job -c user.email=job@example.com commit -qm Change"

func gitImageAs(user job.User) func(*job.Payload) {
	return func(p *job.Payload) { p.Image.Name, p.Image.Options.Kubernetes.User = images.Git, user }
}

func TestSourcesServeAnyUser(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	s.GitLab.Commit("lib", map[string]string{"file": "from lib\n"})
	s.GitLab.Commit("app", map[string]string{"README": "first\n", ".gitmodules": "[submodule \"lib\"]\n\tpath = lib\n\turl = ../lib.git\n"})
	s.GitLab.Git("app", "update-index", "--add", "--cacheinfo", "160000,"+s.GitLab.Git("lib", "rev-parse", "HEAD")+",lib")
	s.GitLab.Commit("app", nil)
	s.Start(harness.Config{Image: images.Git, Runner: `pre_get_sources_script = 'export FROM=hook'
		post_get_sources_script = 'echo "$FROM saw $(cat README)"'`})

	spec := gitlab.JobSpec{
		Checkout: true, Edit: gitImageAs("1234:1234"),
		Variables: job.Variables{{Key: "GIT_SUBMODULE_STRATEGY", Value: "recursive"}},
		Script: []string{
			`echo "uid $(id -u), README $(stat -c '%u %a' README)"`, "cat lib/file", commitAChange,
			"git fetch -q origin; git -C lib fetch -q origin", `if grep -r "$CI_JOB_TOKEN" "$CI_BUILDS_DIR"; then exit 1; fi`,
		},
	}
	owned := s.Queue(spec)
	spec.Variables = append(spec.Variables, job.Variable{Key: "FF_DISABLE_UMASK_FOR_KUBERNETES_EXECUTOR", Value: "false"})
	open := s.Queue(spec)

	assert.Equal(t, []string{"success", "success"}, []string{open.Wait(t).Outcome(), owned.Wait(t).Outcome()})
	harness.Printed(t, open, "hook saw first", "from lib", "uid 1234, README 0 666")
	harness.Printed(t, owned, "uid 1234, README 1234 644")
}

func TestSourcesInAPersistentBuildsDir(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	volume := t.TempDir()
	require.NoError(t, os.Chmod(volume, 0o777))
	config := harness.Config{Concurrent: 1, Image: images.Git, Kubernetes: fmt.Sprintf(
		"[[runners.kubernetes.volumes.host_path]]\nname = 'builds'\nmount_path = '/builds'\nhost_path = %q", volume)}
	s.Start(config)
	first := s.Queue(gitlab.JobSpec{
		Checkout: true, Variables: job.Variables{{Key: "KEY", Value: "secret", File: true}},
		Script: []string{
			commitAChange, `git remote set-url origin "$CI_REPOSITORY_URL"`, "touch junk", gitlab.Mark("start"),
			"until [ -e /builds/go ]; do sleep 0.1; done", "test -e junk", `test -e "$KEY"`,
		},
	}).Reached(t, "start")

	// A second replica gives its job the same slot, and so the same folder.
	s.Start(config)
	s.GitLab.Commit("app", map[string]string{"README": "second\n"})
	second := s.Queue(gitlab.JobSpec{
		Checkout: true, Edit: gitImageAs("1234:1234"),
		Script: []string{`echo "$(id -u) found" $(ls) $(cat README) $(ls "$PWD.tmp/") $(git remote get-url origin)`, commitAChange},
	})
	s.AwaitLog(second, "Waiting for another job to finish")
	require.NoError(t, os.WriteFile(volume+"/go", nil, 0o600))

	assert.Equal(t, []string{"success", "success"}, []string{first.Wait(t).Outcome(), second.Wait(t).Outcome()})
	harness.Printed(t, second, "Reusing the existing repository.", "1234 found README second gitlab_runner_env "+s.GitLab.URL+"/group/app.git")
	s.AwaitClean()
}

func TestSourcesLargerThanTheHelpersMemory(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Helper: harness.OwnHelper})
	s.GitLab.Commit("app", map[string]string{"large": strings.Repeat("0123456789", 12_000_000)})
	s.Start(harness.Config{Kubernetes: "helper_memory_limit = '96Mi'"})
	harness.Printed(t, s.Queue(gitlab.JobSpec{Checkout: true, Script: []string{"stat -c %s large"}}).Wait(t), "120000000")
}

func TestSourcesTrustTheCAThatIsMountedForGitLabsHelper(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	// The runner knows nothing of this server, so only the mounted file can vouch for it.
	mirror := gitlab.Start(t, gitlab.Options{TLS: true, Listen: cluster.NodeIP + ":0"})
	mirrored := mirror.Take(gitlab.JobSpec{Checkout: true}).Payload()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "ca"}, Data: map[string][]byte{"ca.crt": mirror.CA}}
	_, err := s.Client.CoreV1().Secrets(s.Namespace).Create(t.Context(), secret, metav1.CreateOptions{})
	require.NoError(t, err)
	s.Start(harness.Config{Kubernetes: "[[runners.kubernetes.volumes.secret]]\nname = 'ca'\nmount_path = '/etc/gitlab-runner/certs'"})

	j := s.Queue(gitlab.JobSpec{Checkout: true, Script: []string{":"}, Edit: func(p *job.Payload) {
		p.Hooks = []job.Hook{{Name: "pre_get_sources_script", Script: []string{"git ls-remote " + mirrored.Git.RepoURL + " main"}}}
	}}).Wait(t)
	harness.Printed(t, j, mirrored.Git.SHA+"\trefs/heads/main")
}
