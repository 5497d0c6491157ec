//go:build linux

package stages

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
)

func TestJobsTakeTurnsInASharedFolder(t *testing.T) {
	t.Parallel()
	builds := t.TempDir()
	gate := filepath.Join(builds, "gate")
	first := newPodIn(t, builds, "echo started", "until [ -e "+gate+" ]; do sleep 0.01; done", `cat "$KEY" >turns`)
	second := newPodIn(t, builds, `test ! -e "$PWD.tmp/KEY"`, "echo ' second' >>turns")
	first.Plan.Variables = append(first.Plan.Variables, job.Variable{Key: "KEY", Value: "first", File: true})
	first.Plan.SharedBuildsDir, second.Plan.SharedBuildsDir = true, true

	result := make(chan *job.Failure)
	first.at("started", func() { go func() { result <- second.play() }() })
	second.at("Waiting for another job", func() { assert.NoError(t, os.WriteFile(gate, nil, 0o600)) })
	assert.Nil(t, first.play())
	assert.Nil(t, <-result)
	assert.Equal(t, "first second\n", readFile(t, first.Plan.ProjectDir, "turns"))
}

func TestKilledJobsFilesAreNotInherited(t *testing.T) {
	p := newPod(t, `test -z "$STALE"`)
	require.NoError(t, os.MkdirAll(p.Plan.ProjectDir+".tmp", 0o777))
	require.NoError(t, os.WriteFile(p.Plan.ProjectDir+".tmp/gitlab_runner_env", []byte("STALE=1\n"), 0o666))
	assert.Nil(t, p.play())
}

func TestFileModes(t *testing.T) {
	for flag, want := range map[string]string{"false": "modes 777 666 666", "true": "modes 755 644 644"} {
		t.Run(flag, func(t *testing.T) {
			p := newPod(t, `echo modes $(stat -c %a . README "$GITLAB_ENV")`).withCheckout().set("FF_DISABLE_UMASK_FOR_KUBERNETES_EXECUTOR=" + flag)
			require.Nil(t, p.play())
			assert.Equal(t, []string{want}, p.lines("modes"))
		})
	}
}

func TestFileVariablesStayOffALastingVolume(t *testing.T) {
	p := newPod(t, `echo "found $(cat "$KEY") $(find .. -type f | wc -l)"`, `rm -r "$PWD.tmp"`)
	p.Plan.AfterScript = []string{`echo "found $(cat "$PWD.tmp/KEY") $(find .. -type f | wc -l)"`}
	p.Plan.Variables = append(p.Plan.Variables, job.Variable{Key: "KEY", Value: "secret", File: true})
	p.Plan.TempVolume = t.TempDir()
	require.Nil(t, p.play())
	assert.Equal(t, []string{"found secret 0", "found secret 0"}, p.lines("found"))
}

func TestASecretIsMaskedAcrossAScriptsEnd(t *testing.T) {
	p := newPod(t, `printf 'ends in Fir'`).set("KEY=FirstHalfSecondHalf")
	p.Plan.Log.Masks = []string{"FirstHalfSecondHalf"}
	p.Plan.Steps = append(p.Plan.Steps, job.Step{Name: "release", Script: []string{
		`mkfifo begun later ended; (printf %.9s $KEY; echo >begun; read _ <later; echo ${KEY#?????????}; echo >ended) & read _ <begun`,
	}})
	p.Plan.AfterScript = []string{"echo >later; read _ <ended"}
	require.Nil(t, p.play())
	assert.Regexp(t, `(?s)\nends in Fir\n.*step_release.*\n\[MASKED\]\n`, p.text())
	assert.NotContains(t, p.text(), "Half")
}

func TestSourcesAreWipedBeforeTheSecondAttemptOnly(t *testing.T) {
	p := newPod(t, "cat README").withCheckout().set("GET_SOURCES_ATTEMPTS=3")
	p.Plan.Sources.Before = []string{`echo "found $(ls)"; touch left; echo >>../tries; test "$(wc -l <../tries)" = 3`}
	require.Nil(t, p.play())
	assert.Equal(t, []string{"found ", "found ", "found left"}, p.lines("found "))
	assert.Len(t, p.lines("first"), 1)
}

func TestSourcesAttemptsBackOff(t *testing.T) {
	p := newPod(t, ":").withCheckout().set("GET_SOURCES_ATTEMPTS=2", "FF_USE_EXPONENTIAL_BACKOFF_STAGE_RETRY=true")
	p.Plan.Sources.Before = []string{"exit 1"}
	p.at("WARNING: Attempt 1 of 2 failed: pre_get_sources_script: exit code 1. Trying again in 5s.", p.cancel)
	assert.Equal(t, job.Failf(job.Canceled, "canceled"), p.play())
}
