package commands

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/urfave/cli/v2"

	"github.com/podrunner/gitlab-runner/commands/internal/logging"
	"github.com/podrunner/gitlab-runner/localexec"
)

func runExec(args ...string) (code int, stdout, stderr string) {
	var out, complaints strings.Builder
	code = execute(append([]string{"gitlab-runner", "exec"}, args...), strings.NewReader(""), &out, &complaints)
	return code, out.String(), complaints.String()
}

func enterExecProject(t *testing.T, files map[string]string) {
	t.Chdir(t.TempDir())
	t.Setenv("HOME", t.TempDir())
	for name, text := range files {
		require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
	}
}

func TestExecLists(t *testing.T) {
	enterExecProject(t, map[string]string{".gitlab-ci.yml": `
deploy: {stage: deploy, trigger: a/b, needs: [build], rules: [if: '$TO == " a,b"']}
build: {stage: build, script: x, tags: [big], when: manual, needs: []}
tagged: {script: x, only: [tags]}
`})
	code, stdout, stderr := runExec("--list", "--json", "--var", "TO= a,b")
	assert.Equal(t, 0, code)
	assert.JSONEq(t, `[
		{"name": "deploy", "stage": "deploy", "when": "on_success", "allow_failure": false, "needs": ["build"],
		 "skipped": "trigger: only GitLab can start another project's pipeline"},
		{"name": "build", "stage": "build", "when": "manual", "allow_failure": true, "needs": []}
	]`, stdout)
	assert.Equal(t, ".gitlab-ci.yml:3: tags is ignored: only a GitLab server acts on it\n", stderr)

	_, stdout, _ = runExec("--list", "--tag", "v1")
	assert.Equal(t, `STAGE  JOB     WHEN        NOTES
build  build   manual      may fail; starts at once
test   tagged  on_success
`, stdout)
	_, stdout, _ = runExec("--list", "--json", "--source", "merge_request_event")
	assert.Equal(t, "[]\n", stdout)
	_, stdout, _ = runExec("--list", "build", "--all", "-f", ".gitlab-ci.yml")
	assert.Regexp(t, "tagged +never +left out: .gitlab-ci.yml:4: `only` does not match", stdout)
	_, stdout, _ = runExec("build", "-h")
	assert.Contains(t, stdout, "--no-needs")
	_, stdout, _ = runExec("--preview")
	assert.Contains(t, stdout, "tagged:\n  script: x\n")
	assert.NoDirExists(t, ".podrunner")
}

func TestExecReadsOurOwnPipelines(t *testing.T) {
	for _, dir := range []string{"..", "../examples/deadline", "../examples/pipeline"} {
		code, stdout, stderr := runExec("--list", "--json", "--branch", "main", "--file", filepath.Join(dir, ".gitlab-ci.yml"))
		require.Equal(t, 0, code, stderr)
		var jobs []struct{ Name string }
		require.NoError(t, json.Unmarshal([]byte(stdout), &jobs))
		assert.NotEmpty(t, jobs, dir)
	}
}

func TestExecRefusesBadUsage(t *testing.T) {
	enterExecProject(t, map[string]string{".gitlab-ci.yml": "build: {script: x}", "docker.toml": "[[runners]]\nexecutor = 'docker'"})
	for line, want := range map[string]struct {
		code int
		text string
	}{
		"--branch a --tag b":          {2, "not both"},
		"--source mr":                 {2, "none of push, merge_request_event"},
		"--json":                      {2, "--json goes with --list"},
		"build --input a=secret":      {1, "takes no inputs"},
		"docker build":                {1, "type gitlab-runner exec build"},
		"docker build --env A=secret": {2, "use --var NAME=VALUE"},
		"--no-needs":                  {2, "--no-needs goes with a job's name"},
		"--file-var A=secret":         {2, "--file-var A: cannot read its file: no such file"},
		"--var A-B=secret":            {2, "--var number 1 is not NAME=VALUE"},
		"--var NOT_SET_HERE":          {2, "the environment has no NOT_SET_HERE"},
		"--runner a":                  {2, "--runner goes with --config"},
		"--input a=secret":            {1, "takes no inputs"},
		"biuld":                       {1, `did you mean "build"?`},
		"--config docker.toml":        {1, `no [[runners]] entry with executor = "kubernetes"`},
	} {
		code, _, stderr := runExec(strings.Fields(line)...)
		assert.Equal(t, want.code, code, line)
		assert.Contains(t, strings.ReplaceAll(stderr, `\"`, `"`), want.text, line)
		assert.NotContains(t, stderr, "secret", line)
	}
}

func TestExecChoosesTheCluster(t *testing.T) {
	enterExecProject(t, map[string]string{
		"kubeconfig": `
current-context: mine
clusters: [{name: c, cluster: {server: "https://cluster.invalid"}}]
contexts: [{name: mine, context: {cluster: c, namespace: home}}, {name: other, context: {cluster: c}}]
`,
		"config.toml": `
concurrent = 8
[[runners]]
executor = "docker"
[[runners]]
executor = "kubernetes"
[[runners]]
name = "remote"
executor = "kubernetes"
limit = 2
kubernetes = {host = "https://ci.invalid", bearer_token = "for-ci", namespace = "ci"}
`})
	t.Setenv("KUBECONFIG", "kubeconfig")
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	for line, want := range map[string]struct {
		place, token string
		limit        int
	}{
		"":                               {"in the context mine, namespace home", "", 16},
		"--context other -n scratch":     {"in the context other, namespace scratch", "", 16},
		"-c config.toml":                 {"in the context mine, namespace default", "", 8},
		"-c config.toml --runner remote": {"on https://ci.invalid, namespace ci", "for-ci", 2},
		"-c config.toml --runner remote --context other": {"in the context other, namespace ci", "", 2},
	} {
		var got localexec.Settings
		app := newApp(logging.New(t.Output()))
		app.Command("exec").Action = func(c *cli.Context) (err error) {
			got, err = execSettings(c)
			return err
		}
		require.NoError(t, app.Run(append([]string{"gitlab-runner", "exec"}, strings.Fields(line)...)), line)
		assert.Equal(t, want.place, got.Place, line)
		assert.Equal(t, want.limit, got.Limit, line)
		assert.Equal(t, want.token, got.Runner.Kubernetes.BearerToken, line)
	}
}
