// Package stagetest sets up a job for the test of a single stage.
package stagetest

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/joblog"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
)

// Job has an empty project folder of its own.
type Job struct {
	jobenv.Job
	t   testing.TB
	log *strings.Builder
}

// New makes a job with variables that are given as KEY=VALUE.
func New(t testing.TB, variables ...string) *Job {
	j := &Job{t: t, log: &strings.Builder{}}
	for _, variable := range variables {
		key, value, _ := strings.Cut(variable, "=")
		j.Variables = append(j.Variables, job.Variable{Key: key, Value: value})
	}
	j.Plan = &plan.Plan{ProjectDir: filepath.Join(t.TempDir(), "project"), Variables: j.Variables, Flags: map[string]bool{}}
	j.Home = t.TempDir()
	j.Log = joblog.New(j.log, plan.Log{}).Stream(joblog.Job)
	require.NoError(t, os.Mkdir(j.Plan.ProjectDir, fs.ModePerm))
	return j
}

// Output is the log so far. No stage may be running.
func (j *Job) Output() string { return j.log.String() }

// Write puts a file in the project.
func (j *Job) Write(name, content string) *Job {
	path := filepath.Join(j.Plan.ProjectDir, name)
	require.NoError(j.t, os.MkdirAll(filepath.Dir(path), fs.ModePerm))
	require.NoError(j.t, os.WriteFile(path, []byte(content), 0o666))
	return j
}

// Files gives the content of the project's files, by name.
func (j *Job) Files() map[string]string {
	files, project := map[string]string{}, os.DirFS(j.Plan.ProjectDir)
	require.NoError(j.t, fs.WalkDir(project, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := fs.ReadFile(project, name)
		files[name] = string(content)
		return err
	}))
	return files
}
