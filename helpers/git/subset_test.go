//go:build linux

package git

import (
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/test/gitlab"
	"github.com/podrunner/gitlab-runner/test/programs"
	"github.com/podrunner/gitlab-runner/test/stagetest"
)

var monorepo = map[string]string{
	"README": "top", "apps/list": "apps", "apps/api/main": "api", "apps/api/deep/file": "deep", "apps/web/main": "web", "my docs/[id]/page": "page", "my docs/i/page": "other",
}

func TestSparsePaths(t *testing.T) {
	p := newProject(t, gitlab.Options{}).withoutHTTP()
	p.gitlab.Commit("app", monorepo)
	// The jobs share a folder, so each must also undo the choice of the one before.
	for _, c := range []struct{ paths, files, list string }{
		{"/apps/api/ apps/api/deep\n", "README apps/api/deep/file apps/api/main apps/list", "apps/api"},
		{"\ufeffmy docs/[id]\r\n./apps/web\r\n", "README apps/list apps/web/main my docs/[id]/page", "apps/web\nmy docs/[id]"},
		{".", "README", ""},
	} {
		job := p.job(sparseVariable + "=" + c.paths).get()
		assert.Equal(t, c.files, job.files())
		assert.Equal(t, c.list, job.sh("git status --short; git sparse-checkout list"))
		assert.NotContains(t, strings.ToLower(job.log.String()), "warning")
		require.NoError(t, os.RemoveAll(job.scripts))
	}
	typo := p.job(sparseVariable + "=apps/api apps/typo").get()
	assert.Contains(t, typo.log.String(), `lacks 1 of the folders in PODRUNNER_SPARSE_PATHS, such as "apps/typo"`)
	require.NoError(t, os.RemoveAll(typo.scripts))
	whole := p.job()
	whole.plan.Sources.CleanGitConfig = new(false)
	assert.Len(t, strings.Split(whole.get().sh("git ls-files -t | grep ^H"), "\n"), len(monorepo))
}

func TestAPartialCloneFetchesWhatAScriptAsksFor(t *testing.T) {
	for _, variables := range [][]string{
		{filterVariable + "=blob:none"},
		{filterVariable + "= Tree:0", "GIT_STRATEGY=clone", "FF_USE_GIT_NATIVE_CLONE=true"},
	} {
		t.Run(variables[0], func(t *testing.T) {
			p := newProject(t, gitlab.Options{})
			p.gitlab.Commit("app", monorepo)
			c := p.job(append(variables, sparseVariable+"=apps/api")...).get()
			assert.Equal(t, "3", c.sh("git rev-list --objects --missing=print HEAD | grep -c '^?'"))
			assert.Equal(t, "page\nweb", c.sh("git show 'HEAD:my docs/[id]/page'; echo; git sparse-checkout add apps/web; cat apps/web/main"))
		})
	}
}

func TestLFSFilesOutsideTheSparsePathsStayAway(t *testing.T) {
	programs.GitLFS.Path(t)
	p := newProject(t, gitlab.Options{})
	files := maps.Clone(lfsFiles)
	files[".gitattributes"], files["other/b.bin"] = files["assets/.gitattributes"], files["assets/a.bin"]
	p.gitlab.Commit("app", files)
	c := p.job(sparseVariable + "=assets").withLFS().get()
	assert.Equal(t, ".gitattributes assets/.gitattributes assets/a.bin", c.files())
	assert.Equal(t, large, c.read("assets/a.bin"))
}

func TestBadSubsetsAreRefused(t *testing.T) {
	for variable, cure := range map[string]string{
		sparseVariable + "=src/*.go":                                  "name whole folders",
		sparseVariable + "=!docs":                                     "name whole folders",
		sparseVariable + "=../other":                                  "give paths from its top",
		sparseVariable + "=" + strings.Repeat("a ", maxSparsePaths+1): "name the folders above them",
		filterVariable + "=blobless":                                  "is not blob:none",
		filterVariable + "=blob:none --upload-pack=x":                 "is not blob:none",
	} {
		_, err := New(stagetest.New(t, variable).Job, "")
		assert.ErrorContains(t, err, cure)
	}
}

func TestAWorkingTreeThatIsSentWholeSaysSo(t *testing.T) {
	j := stagetest.New(t, sparseVariable+"=apps")
	j.Plan.Sources.ArchiveURL = plan.RunnerURL
	_, err := New(j.Job, "")
	require.NoError(t, err)
	assert.Contains(t, j.Output(), "have no effect here")
}

func FuzzSparsePaths(f *testing.F) {
	f.Add("a/b c\n/d/[e]/\n")
	f.Fuzz(func(t *testing.T, text string) {
		folders, err := parseFolders(text)
		if err != nil {
			return
		}
		for line := range strings.Lines(conePatterns(folders)) {
			assert.Regexp(t, `^(/\*|!(/[^*?]+)?/\*/|/[^*?]+/)\n$`, line)
		}
	})
}
