//go:build linux

package stages

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/podrunner/gitlab-runner/common/job"
)

func TestWhatAShellFindsAfterTheJob(t *testing.T) {
	for name, test := range map[string]struct {
		script                      string
		mayHold, keep, files, login bool
	}{
		"failed":            {script: "exit 1"},
		"failed, and held":  {script: "exit 1", mayHold: true, files: true},
		"passed":            {script: "true", mayHold: true},
		"timed out":         {script: "echo hanging; sleep 600", mayHold: true},
		"a developer's own": {script: "exit 1", keep: true, files: true, login: true},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPod(t, `echo LATE=1 >>"$GITLAB_ENV"`, test.script).withCheckout()
			p.Plan.MayHold, p.Plan.KeepShell, p.Plan.Variables = test.mayHold, test.keep, append(p.Plan.Variables, keyFile)
			p.set("CI_JOB_TOKEN=" + p.Plan.Token)
			p.buildEnv = []string{"ENTERED=1", "LOGIN=ci:" + p.Plan.Token}
			p.at("hanging", func() { p.abort(job.TimedOut(time.Hour)) })
			_ = p.play()

			during, after := p.places[len(p.places)-2], p.places[len(p.places)-1]
			assert.Contains(t, during.Env, "CI_JOB_TOKEN="+p.Plan.Token)
			assert.Equal(t, p.Plan.ProjectDir, after.Dir)
			assert.Contains(t, after.Env, "LATE=1")
			assert.Contains(t, during.Account.Env, []byte("ENTERED=1"))
			assert.Contains(t, after.Account.Env, []byte("ENTERED=1"))
			assert.Equal(t, test.login, bytes.Contains(bytes.Join(after.Account.Env, nil), []byte(p.Plan.Token)))
			assert.Equal(t, !test.login, slices.Contains(after.Unset, "CI_JOB_TOKEN"))
			env := strings.Join(after.Env, "\n")
			assert.Equal(t, test.login, strings.Contains(env, p.Plan.Token))
			assert.Equal(t, test.login, strings.Contains(env, "GIT_CONFIG"))
			_, err := os.Stat(p.ScriptsDir + "/git-token")
			assert.Equal(t, test.login, err == nil)
			_, err = os.Stat(p.Plan.ProjectDir + ".tmp/KEY")
			assert.Equal(t, test.files, err == nil)
		})
	}
}
