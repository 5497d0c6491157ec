//go:build linux

package git

import (
	"bytes"
	"context"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/joblog"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
	"github.com/podrunner/gitlab-runner/helpers/script"
	"github.com/podrunner/gitlab-runner/test/gitlab"
)

// TestMain makes this process like a helper container, which has nobody's settings.
func TestMain(m *testing.M) {
	syscall.Umask(0o022)
	path, programs, ci := os.Getenv("PATH"), os.Getenv("PODRUNNER_TEST_HOME"), os.Getenv("CI")
	os.Clearenv()
	for key, value := range map[string]string{"PATH": path, "PODRUNNER_TEST_HOME": programs, "CI": ci, "GIT_CONFIG_NOSYSTEM": "1"} {
		os.Setenv(key, value)
	}
	m.Run()
}

// project is a repository in GitLab, and the folder that its jobs share.
type project struct {
	t      *testing.T
	gitlab *gitlab.Server
	dir    string
}

func newProject(t *testing.T, options gitlab.Options) *project {
	t.Parallel()
	return &project{t: t, gitlab: gitlab.Start(t, options), dir: filepath.Join(t.TempDir(), "app")}
}

type checkout struct {
	*project
	plan    *plan.Plan
	sources *Sources
	log     bytes.Buffer // unmasked, so that a leak shows
}

// job is for the head of main. Its variables are KEY=value.
func (p *project) job(variables ...string) *checkout {
	payload := p.gitlab.Take(gitlab.JobSpec{Checkout: true}).Payload()
	c := &checkout{project: p, plan: &plan.Plan{
		JobID: payload.ID, Token: payload.Token, ProjectDir: p.dir, Variables: payload.Variables, Flags: map[string]bool{},
		Server:  plan.Server{URL: p.gitlab.URL},
		Sources: plan.Sources{Git: payload.Git, AllowFetch: true, SafeDirectory: true},
	}}
	c.plan.Sources.Git.RepoURL = p.gitlab.URL + "/group/app.git"
	for _, variable := range variables {
		key, value, _ := strings.Cut(variable, "=")
		c.plan.Variables = append(c.plan.Variables, job.Variable{Key: key, Value: value})
		if strings.HasPrefix(key, "FF_") {
			c.plan.Flags[key] = value == "true"
		}
	}
	return c
}

func (c *checkout) variables() job.Variables {
	return append(c.plan.Variables[:len(c.plan.Variables):len(c.plan.Variables)], ScriptVariables(c.plan, c.plan.Variables)...)
}

func (c *checkout) try(ctx context.Context) (err error) {
	require.NoError(c.t, os.MkdirAll(c.dir, 0o777))
	log := joblog.New(&c.log, plan.Log{})
	defer log.Close()
	c.sources, err = New(jobenv.Job{Plan: c.plan, Variables: c.variables(), Log: log.Stream(joblog.Job), Home: c.t.TempDir()})
	if err != nil {
		return err
	}
	return c.sources.Get(ctx)
}

// get also checks that the token is nowhere to be found.
func (c *checkout) get() *checkout {
	c.t.Helper()
	err := c.try(c.t.Context())
	require.NoError(c.t, err, c.log.String())
	assert.NotContains(c.t, c.log.String(), c.plan.Token)
	for _, root := range []string{c.dir, c.sources.Home} {
		require.NoError(c.t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
			content, _ := os.ReadFile(path)
			assert.False(c.t, bytes.Contains(content, []byte(c.plan.Token)), "%s holds the token", path)
			return err
		}))
	}
	return c
}

func (c *checkout) command(text string) *exec.Cmd {
	cmd := exec.Command("sh", "-ec", text)
	cmd.Dir, cmd.Env = c.dir, script.Overlay(os.Environ(), append(script.NewEnvironment(c.variables()).Exported, "GIT_TERMINAL_PROMPT=0"))
	return cmd
}

// sh runs a line as the job's script would.
func (c *checkout) sh(script string) string {
	c.t.Helper()
	output, err := c.command(script).CombinedOutput()
	require.NoError(c.t, err, "%s\n%s\n%s", script, output, &c.log)
	return strings.TrimSpace(string(output))
}

// files lists the work tree.
func (c *checkout) files() string {
	return c.sh(`echo $(find . -name .git -prune -o -type f -print | cut -c3- | LC_ALL=C sort)`)
}
