//go:build linux

package git

import (
	"bytes"
	"context"
	"crypto/rand"
	"flag"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/joblog"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
	"github.com/podrunner/gitlab-runner/helpers/script"
	"github.com/podrunner/gitlab-runner/helpers/workspace"
	"github.com/podrunner/gitlab-runner/test/gitlab"
)

// snapshots is the folder of what once has built.
var snapshots string

// TestMain makes this process like a helper container, which has nobody's settings.
func TestMain(m *testing.M) {
	syscall.Umask(0o022)
	path, programs, ci := os.Getenv("PATH"), os.Getenv("PODRUNNER_TEST_HOME"), os.Getenv("CI")
	os.Clearenv()
	for key, value := range map[string]string{
		"PATH": path, "PODRUNNER_TEST_HOME": programs, "CI": ci, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ALLOW_PROTOCOL": "file:http:https:ssh",
		// These save waits for the disk, sample hooks and a process for each fetch.
		"GIT_TEMPLATE_DIR": "", "GIT_CONFIG_COUNT": "2",
		"GIT_CONFIG_KEY_0": "core.fsync", "GIT_CONFIG_VALUE_0": "none", "GIT_CONFIG_KEY_1": "maintenance.auto", "GIT_CONFIG_VALUE_1": "false",
	} {
		os.Setenv(key, value)
	}
	var err error
	if snapshots, err = os.MkdirTemp("", "snapshots"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(snapshots)
	// A test mostly waits for one process after another, so more of them than there are cores can run.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	m.Run()
}

// project is a repository in GitLab, and the folder that its jobs share.
type project struct {
	t      *testing.T
	gitlab *gitlab.Server
	dir    string
	// onDisk has git read the repositories as file:// URLs, which takes half the processes.
	onDisk bool
}

func (p *project) withoutHTTP() *project {
	p.onDisk = true
	return p
}

func (p *project) withHTTP() *project {
	p.onDisk = false
	return p
}

// newProject has no commit yet. A job gives it one, whose README says "first".
func newProject(t *testing.T, options gitlab.Options) *project {
	t.Parallel()
	return serialProject(t, options)
}

func serialProject(t *testing.T, options gitlab.Options) *project {
	return &project{t: t, gitlab: gitlab.Start(t, options), dir: filepath.Join(t.TempDir(), "app")}
}

func (p *project) repositories() string { return filepath.Dir(p.gitlab.Dir("app")) }

// once gives each test a copy of the repositories and the folder that build has left.
func once(build func(*project)) func(*testing.T) *project {
	var built sync.Once
	snapshot := rand.Text()
	return func(t *testing.T) *project {
		p, saved := newProject(t, gitlab.Options{}).withoutHTTP(), filepath.Join(snapshots, snapshot)
		built.Do(func() {
			original := serialProject(t, gitlab.Options{}).withoutHTTP()
			build(original)
			require.NoError(t, os.CopyFS(saved+"/group", os.DirFS(original.repositories())))
			require.NoError(t, os.CopyFS(saved+"/builds", os.DirFS(filepath.Dir(original.dir))))
		})
		require.NoError(t, os.CopyFS(p.repositories(), os.DirFS(saved+"/group")))
		require.NoError(t, os.CopyFS(filepath.Dir(p.dir), os.DirFS(saved+"/builds")))
		return p
	}
}

// usedProject's folder has the checkout of an earlier job.
var usedProject = once(func(p *project) { p.job().get() })

type checkout struct {
	*project
	plan      *plan.Plan
	sources   *Sources
	scripts   string
	workspace *workspace.Workspace
	// patience is how long an outage is waited out.
	patience time.Duration
	log      bytes.Buffer // unmasked, so that a leak shows
}

// job is for the head of main. Its variables are KEY=value.
func (p *project) job(variables ...string) *checkout {
	payload := p.gitlab.Take(gitlab.JobSpec{Checkout: true}).Payload()
	c := &checkout{project: p, scripts: p.t.TempDir(), patience: time.Minute, plan: &plan.Plan{
		JobID: payload.ID, Token: payload.Token, ProjectDir: p.dir, Variables: payload.Variables, Flags: map[string]bool{}, UserAgent: "gitlab-runner 1.2 (test)",
		Server:  plan.Server{URL: p.gitlab.URL},
		Sources: plan.Sources{Git: payload.Git, AllowFetch: true, SafeDirectory: true},
	}}
	c.plan.Sources.Git.RepoURL = p.gitlab.URL + "/group/app.git"
	if p.onDisk {
		c.plan.Sources.Git.RepoURL = "file://" + p.gitlab.Dir("app")
	}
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
	return append(c.plan.Variables[:len(c.plan.Variables):len(c.plan.Variables)], ScriptVariables(c.plan, c.plan.Variables, c.scripts)...)
}

func (c *checkout) try(ctx context.Context) (err error) {
	require.NoError(c.t, os.MkdirAll(c.dir, 0o777))
	log := joblog.New(&c.log, plan.Log{})
	defer log.Close()
	c.sources, err = New(jobenv.Job{Plan: c.plan, Variables: c.variables(), Log: log.Stream(joblog.Job), Home: c.t.TempDir(), Workspace: c.workspace}, c.scripts)
	if err != nil {
		return err
	}
	c.sources.patience = patience{limit: c.patience, firstPause: time.Millisecond}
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
	var names []string
	require.NoError(c.t, fs.WalkDir(os.DirFS(c.dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if entry.Name() == ".git" && entry.IsDir() {
			return fs.SkipDir
		} else if entry.Name() != ".git" && entry.Type().IsRegular() {
			names = append(names, name)
		}
		return err
	}))
	return strings.Join(names, " ")
}

// read joins the content of files. One that is missing is empty.
func (c *checkout) read(names ...string) (text string) {
	for _, name := range names {
		content, _ := os.ReadFile(filepath.Join(c.dir, name))
		text += string(content)
	}
	return strings.TrimSpace(text)
}

// before gives the job a pre_get_sources_script.
func (c *checkout) before(commands ...string) *checkout {
	c.plan.Sources.Before = commands
	return c
}

func (c *checkout) after(commands ...string) *checkout {
	c.plan.Sources.After = commands
	return c
}
