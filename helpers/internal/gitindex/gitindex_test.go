package gitindex

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAMissingObjectRunsNoProgram(t *testing.T) {
	dir := t.TempDir()
	// To list a sparse index, git needs the trees outside the checkout.
	setup := exec.CommandContext(t.Context(), "sh", "-ec", `git init -q; mkdir away; touch away/file; git add .
		git -c user.name=a -c user.email=a@example.com commit -qm first
		git sparse-checkout set --cone --sparse-index
		rm -f .git/objects/$(git rev-parse HEAD:away | sed 's|..|&/|')
		git config remote.origin.url "$PWD"; git config remote.origin.promisor true
		git config remote.origin.uploadpack "touch $PWD/ran; false"`)
	setup.Dir = dir
	output, err := setup.CombinedOutput()
	require.NoError(t, err, "%s", output)
	_ = List(t.Context(), dir, "--recurse-submodules").Run()
	require.NoFileExists(t, dir+"/ran")

	unguarded := List(t.Context(), dir, "--recurse-submodules")
	unguarded.Env = append(unguarded.Env, "GIT_NO_LAZY_FETCH=0", "GIT_ALLOW_PROTOCOL=file")
	_ = unguarded.Run()
	assert.FileExists(t, dir+"/ran")
}
