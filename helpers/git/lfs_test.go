//go:build linux

package git

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/test/gitlab"
	"github.com/podrunner/gitlab-runner/test/programs"
)

const large = "a large file"

var (
	largeID  = fmt.Sprintf("%x", sha256.Sum256([]byte(large)))
	lfsFiles = map[string]string{
		"assets/.gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n",
		"assets/a.bin":          fmt.Sprintf("version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n", largeID, len(large)),
	}
)

// withLFS serves the one object by the batch API, to the job's token alone. Its first answer is a fault.
func (c *checkout) withLFS() *checkout {
	var batches atomic.Int32
	return c.behind(func(w http.ResponseWriter, r *http.Request) bool {
		switch _, token, _ := r.BasicAuth(); {
		case r.URL.Path == "/object":
			_, _ = io.WriteString(w, large)
		case !strings.HasSuffix(r.URL.Path, "/info/lfs/objects/batch"):
			return false
		case token != c.plan.Token:
			w.WriteHeader(http.StatusUnauthorized)
		case batches.Add(1) == 1:
			w.Header().Set("Content-Type", "application/vnd.git-lfs+json")
			w.WriteHeader(http.StatusInternalServerError)
			_, _ = io.WriteString(w, `{"message":"Oops"}`)
		default:
			w.Header().Set("Content-Type", "application/vnd.git-lfs+json")
			fmt.Fprintf(w, `{"objects":[{"oid":%q,"size":%d,"actions":{"download":{"href":"http://%s/object"}}}]}`, largeID, len(large), r.Host)
		}
		return true
	})
}

func TestLFS(t *testing.T) {
	programs.GitLFS.Path(t)
	p := newProject(t, gitlab.Options{})
	p.gitlab.Commit("app", lfsFiles)
	p.gitlab.Commit("lib", lfsFiles)
	p.link("app", "lib", "../lib.git")

	assert.Contains(t, p.withoutHTTP().job("GIT_LFS_SKIP_SMUDGE=1").get().read("assets/a.bin"), "oid sha256")
	for range 2 {
		c := p.job("GIT_SUBMODULE_STRATEGY=normal").withLFS().get()
		assert.Equal(t, large+large, c.read("assets/a.bin", "lib/assets/a.bin"))
		assert.NotContains(t, c.log.String(), "afresh")
	}
}

func TestHelperImageWithoutLFSOrGit(t *testing.T) {
	p := serialProject(t, gitlab.Options{}).withoutHTTP()
	bin := t.TempDir()
	require.NoError(t, os.Symlink(programs.Git.Path(t), filepath.Join(bin, "git")))
	t.Setenv("PATH", bin)

	p.gitlab.Commit("app", map[string]string{".gitattributes": "# *.bin filter=lfs\n"})
	assert.NotContains(t, p.job().get().log.String(), "WARNING")
	p.gitlab.Commit("app", lfsFiles)
	assert.ErrorContains(t, p.job().try(t.Context()), "the helper image has no git-lfs")
	c := p.job("GIT_LFS_SKIP_SMUDGE=true").get()

	t.Setenv("PATH", t.TempDir())
	assert.ErrorContains(t, c.try(t.Context()), "the helper image has no git;")
}
