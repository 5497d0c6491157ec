package archive

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func section(packed []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(packed), 0, int64(len(packed)))
}

// randomSpecs uses so few names that they often meet.
func randomSpecs(random *rand.Rand, count int) (specs []string) {
	for range count {
		var name string
		for range random.IntN(3) {
			name += string("ab"[random.IntN(2)]) + "/"
		}
		last := []string{"f", "g", "h", "f", "g", "a/", "b/", "c/", "l -> a", "m -> ../outside", "f -> g", "a -> b", "l/f"}
		specs = append(specs, name+last[random.IntN(len(last))])
	}
	return specs
}

func modesAndContent(t *testing.T, dir string) map[string]string {
	found := describe(t, dir)
	for name := range found {
		info, err := os.Lstat(filepath.Join(dir, name))
		require.NoError(t, err)
		found[name] += fmt.Sprint(" ", info.Mode())
	}
	return found
}

func TestStageAndPlaceDoWhatExtractDoes(t *testing.T) {
	placed, refused := 0, 0
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 0))
		craft := crafters[[]string{"zip", "tar"}[seed%2]]
		had, specs := craftZip(t, randomSpecs(random, 4)...), randomSpecs(random, 4)
		packed, sparse := craft(t, specs...), seed%4 < 2
		protect := func(name string, exists bool) bool {
			return (exists || sparse) && (strings.HasSuffix(name, "g") || strings.HasSuffix(name, "/"))
		}
		direct, moved, area := t.TempDir(), t.TempDir(), t.TempDir()
		for _, dir := range []string{direct, moved} {
			_, _ = Extract(t.Context(), dir, section(had), ExtractOptions{Workers: 1})
			_ = os.Chmod(dir+"/a", 0o751)
			_ = os.Remove(dir + "/g")
			require.NoError(t, os.WriteFile(dir+"/g", []byte("tracked"), 0o644))
		}
		before := modesAndContent(t, moved)

		var got Extraction
		staged, err := Stage(t.Context(), area, section(packed), ExtractOptions{})
		if err == nil {
			got, err = Place(area, staged, moved, protect)
		}
		if err != nil {
			refused++
			require.Equal(t, before, modesAndContent(t, moved), "seed %d: %v", seed, err)
			continue
		}
		placed++
		want, err := Extract(t.Context(), direct, section(packed), ExtractOptions{Protect: protect})
		require.NoError(t, err, "seed %d", seed)
		require.Equal(t, modesAndContent(t, direct), modesAndContent(t, moved), "seed %d: %q", seed, specs)
		require.Equal(t, want, got, "seed %d: %q", seed, specs)
	}
	assert.Greater(t, placed, 50)
	assert.Greater(t, refused, 10)
}

func TestStageWritesOnlyWhatIsMissing(t *testing.T) {
	for format, craft := range crafters {
		area := t.TempDir()
		_, err := Stage(t.Context(), area, section(craft(t, "same", "shorter", "other-mode", "gone/deep/file", "link -> same", "lost")), ExtractOptions{})
		require.NoError(t, err)
		for name, content := range map[string]string{"same": "old", "shorter": "", "other-mode": "old"} {
			require.NoError(t, os.Remove(area+"/"+name))
			require.NoError(t, os.WriteFile(area+"/"+name, []byte(content), 0o400))
		}
		require.NoError(t, os.Chmod(area+"/other-mode", 0o600))
		require.NoError(t, os.Remove(area+"/lost"))

		staged, err := Stage(t.Context(), area, section(craft(t, "same", "shorter", "other-mode", "link/file", "lost")), ExtractOptions{})
		require.NoError(t, err, format)
		assert.Equal(t, Staged{Files: 5, Implied: map[string]bool{"link": true}}, staged)
		assert.Equal(t, map[string]string{"same": "-old", "shorter": "-new", "other-mode": "-new", "link": "d", "link/file": "-new", "lost": "-new"}, describe(t, area))
	}
}
