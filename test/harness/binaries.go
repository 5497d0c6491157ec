//go:build linux

package harness

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/test/images"
)

// Root is the top of the checkout that the test runs in.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	require.NoError(t, err)
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	t.Fatal("the test does not run in a checkout")
	return ""
}

// RunnerBinary is the path of bin/gitlab-runner.
func RunnerBinary(t testing.TB) string { return Binary(t, "gitlab-runner") }

// Binary is the path of a program that `make build` wrote to bin/, or of the one in the folder $PODRUNNER_BIN.
func Binary(t testing.TB, name string) string {
	t.Helper()
	dir := os.Getenv("PODRUNNER_BIN")
	if !filepath.IsAbs(dir) {
		if dir == "" {
			dir = "bin"
		}
		dir = filepath.Join(Root(t), dir)
	}
	path := filepath.Join(dir, name)
	require.FileExists(t, path, "run `make build` first")
	return path
}

// A Helper is a kind of helper image.
type Helper int

const (
	// StockHelper has sh and git, and nothing of ours: the runner sends its binary.
	StockHelper Helper = iota
	// OwnHelper holds our binary.
	OwnHelper
)

// EachHelper runs the test as two parallel subtests, one for each kind of helper image.
func EachHelper(t *testing.T, test func(t *testing.T, helper Helper)) {
	for name, helper := range map[string]Helper{"stock helper": StockHelper, "own helper": OwnHelper} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, helper)
		})
	}
}

var ownHelper struct {
	sync.Once
	image string
	err   error
}

func (h Helper) image(t testing.TB) string {
	t.Helper()
	if h == StockHelper {
		return ""
	}
	binary := Binary(t, "podrunner-helper")
	ownHelper.Do(func() { ownHelper.image, ownHelper.err = images.WithHelper(context.Background(), binary) })
	require.NoError(t, ownHelper.err)
	return ownHelper.image
}
