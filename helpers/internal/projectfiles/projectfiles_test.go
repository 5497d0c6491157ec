package projectfiles

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/helpers/archive"
	"github.com/podrunner/gitlab-runner/test/stagetest"
)

func TestExpandAgreesWithBash(t *testing.T) {
	variables := []string{"SHA=0123456789", "EMPTY=", "NESTED=$SHA", "GLOB=*", "TAG=v1.2.3", "REF=Fix/It/é", "NAME=TAG", "LC_ALL=C.UTF-8"}
	j := stagetest.New(t, variables...)
	for _, text := range []string{
		"plain/**", "$SHA/x", "a${SHA}b", "$UNSET", "$NESTED", "$GLOB", "cost$", "${SHA:-no}", "${EMPTY:-yes}", "${EMPTY-no}",
		"${UNSET-yes}", "${UNSET:-$SHA}", "${SHA:0:4}", "${SHA:7}", "${SHA:7:20}", "${SHA:20:1}", "${SHA: -3}", "${SHA:1:-2}",
		"${TAG#v}", "${TAG##*.}", "${TAG%.*}", "${TAG%%.*}", `${REF//\//-}`, `${REF/\//}`, "${REF//[^a-z]/_}", `${TAG//./\/}`, `${REF##*/}`, `${REF%/*}`,
		"${TAG/#v/r}", "${TAG/#1/r}", "${TAG/%3/x}", "${TAG/%.*}", "${TAG/#/a-}", "${TAG/%/.zip}", "${TAG/$EMPTY/x}", `${TAG#"v"}`, `${GLOB#\*}`,
		"${REF,,}", "${REF^^}", "${REF,}", "${TAG^}", "${#REF}", "${!NAME}", "${TAG:+x}${UNSET:+y}", "${UNSET:-${EMPTY:-${TAG#v}}}", "${NEW:=a}-$NEW",
		"$((1+2))", `\$SHA`, `a\[b\]$TAG`, "it's $TAG", "{a,b}$TAG", "~/$TAG", "$PWD/x", "a$1.class", "$TAG\n$TAG", "$/$.$ ",
	} {
		bash := exec.CommandContext(t.Context(), "bash", "-c", `printf %s "`+text+`"`)
		bash.Dir, bash.Env = j.Plan.ProjectDir, variables
		want, err := bash.Output()
		require.NoError(t, err)
		assert.Equal(t, string(want), Expand(j.Job, text), text)
	}
	assert.Empty(t, j.Output())
}

func TestExpandWarnsOfWhatItLeaves(t *testing.T) {
	for _, text := range []string{"${REF", "${REF@Z}", "${A:?}", "${A:-$(date)}", "out-$(date)", "out-`date`"} {
		j := stagetest.New(t, "REF=a")
		assert.Equal(t, text, Expand(j.Job, text))
		assert.Contains(t, j.Output(), "is not expanded", text)
	}
	assert.Equal(t, "a/$(date)", Expand(stagetest.New(t, "REF=a").Job, "$REF/$(date)"))
}

func TestAnExcludeThatLostItsMeaningFails(t *testing.T) {
	for exclude, want := range map[string]string{
		"$UNSET": "its variable is not set", "$(cat list)": "no command is run", "${KEYS": "cannot be used", "": "", "$EMPTY": "", "${UNSET:-}": "", "a$UNSET": "",
	} {
		j := stagetest.New(t, "EMPTY=").Write("key", "")
		files, err := Select(t.Context(), j.Job, archive.Rules{Paths: []string{"."}, Exclude: []string{exclude}})
		if want != "" {
			assert.ErrorContains(t, err, want)
		} else if assert.NoError(t, err) {
			assert.Len(t, files, 1)
		}
	}
}

func FuzzExpand(f *testing.F) {
	f.Add("${A:1:2}-${B:-$A}", "é$A")
	f.Add("${", "")
	f.Fuzz(func(t *testing.T, text, value string) {
		j := stagetest.New(t, "A="+value)
		if expanded := Expand(j.Job, text); !strings.ContainsAny(text, "$`") {
			assert.Equal(t, text, expanded)
		}
		assert.Equal(t, value, Expand(j.Job, "$A"), "a value is never read again")
	})
}

func TestOptions(t *testing.T) {
	j := stagetest.New(t, "LEVEL=Slowest", "FASTZIP_ARCHIVER_CONCURRENCY=3")
	assert.Equal(t, archive.Options{Format: archive.Zip, Level: archive.Slowest, Workers: 3}, Options(j.Job, archive.Zip, "LEVEL"))
	assert.Empty(t, j.Output())

	j = stagetest.New(t, "LEVEL=9", "FASTZIP_ARCHIVER_BUFFER_SIZE=1")
	assert.Equal(t, archive.Options{Format: archive.Zip}, Options(j.Job, archive.Zip, "LEVEL"))
	assert.Contains(t, j.Output(), `LEVEL is ignored: "9"`)
	assert.Contains(t, j.Output(), "FASTZIP_ARCHIVER_BUFFER_SIZE has no effect")
}

func TestScratchNeedsNoTmpAndLeavesNothing(t *testing.T) {
	chosen := filepath.Join(t.TempDir(), "staging")
	usual, moved, broken := stagetest.New(t), stagetest.New(t, "ARCHIVER_STAGING_DIR="+chosen), stagetest.New(t, "ARCHIVER_STAGING_DIR=file/x")
	t.Setenv("TMPDIR", "/missing")
	for dir, j := range map[string]*stagetest.Job{usual.Home: usual, chosen: moved} {
		file, err := Scratch(j.Job)
		require.NoError(t, err)
		assert.Equal(t, dir, filepath.Dir(file.Name()))
		left, err := os.ReadDir(dir)
		require.NoError(t, err)
		assert.Empty(t, left)
		require.NoError(t, file.Close())
	}
	_, err := Scratch(broken.Write("file", "").Job)
	assert.ErrorContains(t, err, "point ARCHIVER_STAGING_DIR at a writable volume")
}
