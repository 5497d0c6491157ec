//go:build linux

package stages

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/helpers/script"
)

func readFile(t *testing.T, path ...string) string {
	text, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(text)
}

var keyFile = job.Variable{Key: "KEY", Value: "a\x00b", File: true}

func TestVariables(t *testing.T) {
	const odd = "it's \"é\" `id` $HOME \\n\n\xff"
	p := newPod(t, `printf %s "$ODD" >odd; cp "$KEY" key; echo "got $KEY $CI_JOB_STATUS ${#HUGE}"`,
		`printf '\357\273\277NEXT="a $b"\r\n\n# note\nstray\nODD=\n' >>"$GITLAB_ENV"`).set("ODD="+odd, "HUGE="+strings.Repeat("x", 1<<20))
	p.Plan.Variables = append(p.Plan.Variables, keyFile)
	p.Plan.AfterScript = []string{`echo "got [$NEXT] [$ODD]"`}
	require.Nil(t, p.play())

	assert.Equal(t, odd, readFile(t, p.Plan.ProjectDir, "odd"))
	assert.Equal(t, keyFile.Value, readFile(t, p.Plan.ProjectDir, "key"))
	assert.Equal(t, []string{"got " + p.Plan.ProjectDir + ".tmp/KEY running 1048576", `got ["a $b"] []`}, p.lines("got "))
	warnings := p.lines("WARNING")
	require.Len(t, warnings, 2)
	assert.Contains(t, warnings[0], "HUGE (1048576 bytes) does not fit")
	assert.Contains(t, warnings[1], "The first is line 4.")
}

func TestEnvFileReachesArtifacts(t *testing.T) {
	p := newPod(t, `touch chosen; echo OUT=chosen >>"$GITLAB_ENV"`)
	p.Plan.Artifacts.Uploads = []job.Artifact{{Paths: []string{"$OUT"}, Type: "archive", Format: "zip"}}
	require.Nil(t, p.play())
	assert.Contains(t, string(p.job.Artifact("archive").Data), "chosen")
}

func TestAfterScriptGetsItsFilesBack(t *testing.T) {
	p := newPod(t, `rm -r "$PWD" "$PWD.tmp"`)
	p.Plan.Variables = append(p.Plan.Variables, keyFile)
	p.Plan.AfterScript = []string{`echo "got $(wc -c <"$KEY")"`}
	require.Nil(t, p.play())
	assert.Equal(t, []string{"got 3"}, p.lines("got "))
}

func TestDebugTraceKeepsMasks(t *testing.T) {
	p := newPod(t, `test -n "$SECRET"`).set("SECRET=hunter2", "QUOTED=it's hidden")
	p.Plan.DebugTrace, p.Plan.Log.Masks = true, []string{"hunter2", "it's hidden"}
	require.Nil(t, p.play())
	assert.Subset(t, p.lines("+ "), []string{"+ export SECRET=[MASKED]", "+ export QUOTED=[MASKED]", "+ test -n [MASKED]"})
}

func TestEnvFileThatIsNoSmallFileIsRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, syscall.Mkfifo("pipe", 0o600))
	require.NoError(t, os.WriteFile("large", make([]byte, maxEnvFile+1), 0o600))
	require.NoError(t, os.WriteFile("small", []byte("A=1"), 0o600))
	require.NoError(t, os.Symlink("small", "link"))
	for name, cause := range map[string]string{"pipe": "not a regular file", "large": "larger than 4 MiB", "link": "symbolic links"} {
		_, err := readEnvFile(name)
		assert.ErrorContains(t, err, cause)
	}
}

func FuzzParseEnvFile(f *testing.F) {
	f.Add("A=1\r\n  B==2 \n#C=3\nexport D=4\n\nE=")
	f.Fuzz(func(t *testing.T, text string) {
		variables, _ := parseEnvFile(text)
		var written strings.Builder
		for _, v := range variables {
			require.True(t, script.IsName(v.Key))
			require.Contains(t, text, v.Key+"="+v.Value)
			written.WriteString(v.Key + "=" + v.Value + "\n")
		}
		again, badLine := parseEnvFile(written.String())
		require.Equal(t, variables, again)
		require.Zero(t, badLine)
	})
}
