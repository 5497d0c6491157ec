package programs

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// machine gives the test an empty home, and a PATH with only these scripts on it.
func machine(t *testing.T, scripts map[string]string) (bin string) {
	bin = t.TempDir()
	t.Setenv("PATH", bin)
	t.Setenv("PODRUNNER_TEST_HOME", t.TempDir())
	for name, script := range scripts {
		require.NoError(t, os.WriteFile(filepath.Join(bin, name), []byte("#!/bin/sh\nPATH=/usr/bin:/bin\n"+script), 0o700))
	}
	return bin
}

const installsHelm = `mkdir -p "$5/bin" && install /dev/null "$5/bin/helm"`

func TestPathComesFirst(t *testing.T) {
	bin := machine(t, map[string]string{"helm": "", "micromamba": "exit 1"})
	assert.Equal(t, filepath.Join(bin, "helm"), Helm.Path(t))
}

func TestPathInstallsNothing(t *testing.T) {
	for ci, want := range map[string]string{"": "skipped", "true": "failed"} {
		machine(t, map[string]string{"micromamba": installsHelm})
		t.Setenv("CI", ci)
		test := &endingTest{TB: t}
		var group sync.WaitGroup
		group.Go(func() { Helm.Path(test) })
		group.Wait()
		assert.Regexp(t, "^"+want+": helm is missing.*test/cmd/tools tests", test.end)
	}
}

// endingTest notes how a test would have ended.
type endingTest struct {
	testing.TB
	end string
}

func (e *endingTest) Skipf(format string, args ...any) {
	e.end = "skipped: " + fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func (e *endingTest) Fatalf(format string, args ...any) {
	e.end = "failed: " + fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestInstallSaysWhatItInstalls(t *testing.T) {
	machine(t, map[string]string{"micromamba": installsHelm})
	var out strings.Builder
	require.NoError(t, Install(&out, Helm))
	require.NoError(t, Install(&out, Helm))
	assert.Equal(t, "Installing from conda-forge, under "+Home()+": "+Helm.conda+"\n", out.String())
	assert.True(t, strings.HasPrefix(Helm.Path(t), Home()))
}

func TestInstallNamesWhatIsMissing(t *testing.T) {
	for name, test := range map[string]struct {
		scripts map[string]string
		wanted  []Program
		errors  []string
	}{
		"no installer": {wanted: []Program{Helm, Etcd}, errors: []string{
			"helm is missing", "conda-forge's kubernetes-helm", "micromamba", "etcd is missing", "Debian's etcd-server", "apt-get",
		}},
		"one installer of two": {map[string]string{"micromamba": installsHelm}, []Program{Helm, Etcd}, []string{"etcd is missing"}},
		"a failing installer":  {map[string]string{"micromamba": "echo no network; exit 1"}, []Program{Helm}, []string{"no network"}},
		"an empty package":     {map[string]string{"micromamba": ""}, []Program{Helm}, []string{"still missing", "helm"}},
	} {
		t.Run(name, func(t *testing.T) {
			machine(t, test.scripts)
			err := Install(t.Output(), test.wanted...)
			for _, text := range test.errors {
				assert.ErrorContains(t, err, text)
			}
			_, err = Helm.Find()
			assert.Error(t, err, "nothing is installed")
		})
	}
}
