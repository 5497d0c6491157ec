//go:build e2e && linux

package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/test/harness"
	"github.com/podrunner/gitlab-runner/test/images"
)

// localProject is a working tree in which a test runs `gitlab-runner exec`.
type localProject struct {
	*harness.Env
	t   *testing.T
	dir string
}

func newLocalProject(t *testing.T, files map[string]string) localProject {
	t.Parallel()
	p := localProject{harness.New(t, harness.Options{}), t, t.TempDir()}
	for name, text := range files {
		p.write(name, text)
	}
	return p
}

func (p localProject) write(name, text string) {
	require.NoError(p.t, os.WriteFile(filepath.Join(p.dir, name), []byte(text), 0o644))
}

func (p localProject) read(name string) string {
	data, err := os.ReadFile(filepath.Join(p.dir, name))
	require.NoError(p.t, err)
	return string(data)
}

func (p localProject) git(args ...string) string {
	cmd := exec.Command("git", append([]string{"-c", "user.name=Test", "-c", "user.email=test@example.com"}, args...)...)
	cmd.Dir, cmd.Env = p.dir, []string{"PATH=" + os.Getenv("PATH")}
	output, err := cmd.CombinedOutput()
	require.NoError(p.t, err, "%s", output)
	return strings.TrimSpace(string(output))
}

func (p localProject) commit() {
	p.git("init", "--initial-branch=main")
	p.git("add", ".")
	p.git("commit", "--message=First")
}

// command has no config: the cluster is the kubeconfig's.
func (p localProject) command(args ...string) *exec.Cmd {
	cmd := p.Command("", append([]string{"exec", "--namespace", p.Namespace}, args...)...)
	cmd.Dir = p.dir
	return cmd
}

func assertJobPrinted(t *testing.T, output, job, line string) {
	t.Helper()
	pattern := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(job) + ` +\| ` + line + `$`)
	assert.True(t, pattern.MatchString(output), "%s printed no line like %s", job, line)
}

func TestExecRunsTheExamplePipeline(t *testing.T) {
	p := newLocalProject(t, nil)
	require.NoError(t, os.CopyFS(p.dir, os.DirFS(filepath.Join(harness.Root(t), "examples", "pipeline"))))
	require.NoError(t, os.RemoveAll(filepath.Join(p.dir, ".podrunner")))
	p.commit()
	version := "1.0-" + p.git("rev-parse", "--short=8", "HEAD")

	first := p.Launch(p.command())
	require.Equal(t, 0, first.Wait())
	log := first.Log()
	assert.Regexp(t, `Running the pipeline for a push of the branch main, in the context \S+, namespace `+p.Namespace, log)
	assertJobPrinted(t, log, "build: [en]", `Built site/en.txt; the cache has seen 1 run\(s\)`)
	assertJobPrinted(t, log, "serve", "Bonjour")
	assertJobPrinted(t, log, "serve", "Version "+version+" works")
	assertJobPrinted(t, log, "german", `warning after \w+: exit code 1, allowed to fail`)
	assert.Regexp(t, `The pipeline passed after \w+: 3 passed, 1 warning, 1 manual`, log)
	assert.NotContains(t, log, "\x1b", "a pipe gets plain lines")
	assert.Equal(t, "Bonjour\n", p.read(".podrunner/artifacts/build-fr/site/fr.txt"))
	assert.Empty(t, p.git("status", "--porcelain"))

	p.write("src/greetings.txt", "en Hello, uncommitted\nfr Bonjour\n")
	second := p.Launch(p.command("publish"))
	require.Equal(t, 0, second.Wait())
	log = second.Log()
	assertJobPrinted(t, log, "build: [fr]", `Built site/fr.txt; the cache has seen 2 run\(s\)`)
	assertJobPrinted(t, log, "serve", "Hello, uncommitted")
	assertJobPrinted(t, log, "publish", `Publishing version 1\.0-\w{8}: site/en.txt site/fr.txt`)
	assert.NotContains(t, log, version, "the edit is in a commit of its own")
	assert.NotContains(t, log, "german")

	third := p.Launch(p.command("--no-needs", "serve"))
	require.Equal(t, 0, third.Wait())
	assertJobPrinted(t, third.Log(), "serve", "Hello, uncommitted")
	assert.NotContains(t, third.Log(), "Built site")
	p.AwaitClean()
}

func TestExecUnderAConfigWithFailures(t *testing.T) {
	p := newLocalProject(t, map[string]string{
		".gitignore": "*.secret\n",
		"deleted":    "",
		".gitlab-ci.yml": `
variables: {WHO: $NAME of $CI_PROJECT_NAME, NAME: file}
checkout:
  stage: build
  image: ` + images.Git + `
  hooks: {pre_get_sources_script: echo hooked}
  script:
    - test "$(git rev-parse HEAD)" = "$CI_COMMIT_SHA"
    - git fetch origin main
    - echo "parent $(git rev-parse HEAD^)"
    - echo "status [$(git status --porcelain --ignored)]" $(git diff --name-status HEAD^ HEAD)
    - echo "$WHO, $FROM_CONFIG, $TOKEN"
flaky:
  stage: build
  retry: {max: 1, exit_codes: 7}
  script: echo "attempt $CI_JOB_ID" > report; cat report; exit 7
  artifacts: {when: on_failure, paths: [report]}
later: {stage: test, script: echo never}
rescue: {stage: test, when: on_failure, script: echo "rescued $(cat report)"}
downstream: {stage: test, needs: [], trigger: other/project}
`,
	})
	p.commit()
	p.write("ignored.secret", "")
	p.write("untracked", "")
	require.NoError(t, os.Remove(filepath.Join(p.dir, "deleted")))
	config := filepath.Join(t.TempDir(), "config.toml")
	require.NoError(t, os.WriteFile(config, []byte(p.TOML(harness.Config{Runner: `environment = ["FROM_CONFIG=configured"]`})), 0o600))

	cmd := p.command("--config", config, "--var", "NAME=flag, with a comma", "--var", "TOKEN")
	cmd.Env = append(cmd.Env, "TOKEN=from-the-environment")
	run := p.Launch(cmd)
	require.Equal(t, 1, run.Wait())

	log, sha := run.Log(), p.git("rev-parse", "HEAD")
	assertJobPrinted(t, log, "checkout", "hooked")
	assertJobPrinted(t, log, "checkout", "parent "+sha)
	assertJobPrinted(t, log, "checkout", `status \[\] D deleted`)
	assert.Contains(t, log, `as git does not track them: "untracked"`)
	assertJobPrinted(t, log, "checkout", `flag, with a comma of `+filepath.Base(p.dir)+`, configured, \[MASKED\]`)
	attempts := regexp.MustCompile(`(?m)^attempt \d+$`).FindAllString(p.read(".podrunner/logs/flaky.log"), -1)
	require.Len(t, attempts, 2)
	assert.NotEqual(t, attempts[0], attempts[1])
	assertJobPrinted(t, log, "rescue", "rescued "+attempts[1])
	assertJobPrinted(t, log, "later", "skipped: flaky failed")
	assertJobPrinted(t, log, "downstream", "not run: trigger: .*")
	assert.Regexp(t, `The pipeline failed after \w+: 2 passed, 1 failed, 1 skipped, 1 not run`, log)
	p.AwaitClean()
}

func TestExecCleansUpWhenInterrupted(t *testing.T) {
	p := newLocalProject(t, map[string]string{".gitlab-ci.yml": `
long:
  script: echo started; sleep 600
  after_script: echo "status $CI_JOB_STATUS"; sleep 600
later: {stage: deploy, when: always, script: echo never}
`})
	run := p.Launch(p.command())
	run.AwaitLog("| started\n")
	run.Signal(syscall.SIGINT)
	run.AwaitLog("| status canceled\n")
	run.Signal(syscall.SIGINT)

	assert.Equal(t, 130, run.Wait())
	assert.Regexp(t, `The pipeline was canceled after \w+: 2 canceled`, run.Log())
	for _, pod := range p.Pods() {
		assert.NotNil(t, pod.DeletionTimestamp, pod.Name)
	}
	p.AwaitClean()
}

func TestExecPodsEndByTheirDeadlineAfterAKill(t *testing.T) {
	p := newLocalProject(t, map[string]string{".gitlab-ci.yml": "long: {script: sleep 600, timeout: 20 seconds}"})
	run := p.Launch(p.command())
	harness.Await(t, "the pod", func() bool { return len(p.Pods()) == 1 })
	run.Kill()

	assert.Equal(t, new(int64(21)), p.Pods()[0].Spec.ActiveDeadlineSeconds)
	harness.Await(t, "the pod to end", func() bool { return p.Pods()[0].Status.Phase == corev1.PodFailed })

	left := p.Pods()[0].Name
	p.write(".gitlab-ci.yml", "quick: {script: echo}")
	next := p.Launch(p.command())
	require.Equal(t, 0, next.Wait())
	assert.Contains(t, next.Log(), "Removed what a killed run left: "+left)
	p.AwaitClean()
}

func TestExecRunsAChildPipelineFromAnArtifact(t *testing.T) {
	p := newLocalProject(t, map[string]string{".gitlab-ci.yml": `
generate:
  stage: build
  script: |
    echo 'unit: {script: echo "$WHO by $CI_PIPELINE_SOURCE"; exit 3}' > child.yml
  artifacts: {paths: [child.yml]}
service:
  variables: {WHO: started}
  trigger: {include: [{artifact: child.yml, job: generate}], strategy: depend}
ship: {stage: deploy, script: echo never}
`})
	run := p.Launch(p.command())
	require.Equal(t, 1, run.Wait())
	assertJobPrinted(t, run.Log(), "service/unit", "started by parent_pipeline")
	assertJobPrinted(t, run.Log(), "ship", "skipped: service failed")
	p.AwaitClean()
}

func TestExecTakesAShellsCommandsFromAPipe(t *testing.T) {
	p := newLocalProject(t, map[string]string{".gitlab-ci.yml": "broken: {script: exit 1}"})
	cmd := p.command("--debug-shell", "--var", "PASSWORD=open sesame")
	input, typed, err := os.Pipe()
	require.NoError(t, err)
	defer input.Close()
	cmd.Stdin = input
	run := p.Launch(cmd)
	run.AwaitLog("Opening a shell")
	spec, err := json.Marshal(p.Pods()[0])
	require.NoError(t, err)
	assert.NotContains(t, string(spec), "open sesame")

	fmt.Fprintln(typed, `echo "[$PASSWORD]"`)
	require.NoError(t, typed.Close())
	assert.Equal(t, 1, run.Wait())
	assert.Contains(t, run.Log(), "[open sesame]")
}

func TestExecOpensAShellInEachFailedJob(t *testing.T) {
	p := newLocalProject(t, map[string]string{".gitlab-ci.yml": `
.broken:
  script: echo "left by $CI_JOB_NAME" > clue; exit 3
one: {extends: .broken, allow_failure: true}
two: {extends: .broken, needs: [one], variables: {COLOUR: teal}}
`})
	keyboard, terminal := openTerminal(t)
	screen, err := os.Create(filepath.Join(t.TempDir(), "screen"))
	require.NoError(t, err)
	defer screen.Close()
	go func() { _, _ = io.Copy(screen, keyboard) }()
	shown := func() string { text, _ := os.ReadFile(screen.Name()); return string(text) }
	await := func(text string) {
		harness.Await(t, fmt.Sprintf("the terminal to show %q", text), func() bool { return strings.Contains(shown(), text) })
	}
	t.Cleanup(func() { t.Logf("the terminal showed:\n%q", shown()) })
	isRaw := func() bool {
		settings, err := unix.IoctlGetTermios(int(terminal.Fd()), unix.TCGETS)
		require.NoError(t, err)
		return settings.Lflag&unix.ICANON == 0
	}

	cmd := p.command("--debug-shell")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	run := p.Launch(cmd)
	await("1 waiting, 1 running")
	await("Opening a shell in the container of one")
	harness.Await(t, "raw mode", isRaw)
	fmt.Fprint(keyboard, "cat clue; until [ \"$(stty size)\" = '40 100' ]; do sleep 0.1; done; exit\r")
	await("left by one")
	await("Opening a shell in the container of two")
	harness.Await(t, "raw mode", isRaw)
	fmt.Fprint(keyboard, "echo \"$(cat clue), $COLOUR\"; exit\r")
	await("left by two, teal")

	assert.Equal(t, 1, run.Wait())
	await("1 warning, 1 failed")
	assert.False(t, isRaw(), "the terminal is restored")
	p.AwaitClean()
}

// openTerminal opens a pseudo-terminal of 40 lines and 100 columns.
func openTerminal(t *testing.T) (keyboard, terminal *os.File) {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	t.Cleanup(func() { _ = keyboard.Close() })
	fd := int(keyboard.Fd())
	require.NoError(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	require.NoError(t, unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 40, Col: 100}))
	number, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	require.NoError(t, err)
	terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	t.Cleanup(func() { _ = terminal.Close() })
	return keyboard, terminal
}
