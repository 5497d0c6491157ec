package main

import (
	"archive/tar"
	"io"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/test/images"
)

// A workshop is a registry with a base image in it, and a program for each architecture.
type workshop struct {
	registry, base string
	programs       []string
}

func newWorkshop(t *testing.T, architectures []string, baseFiles ...file) workshop {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(images.NewRegistry())
	t.Cleanup(server.Close)
	w := workshop{registry: server.Listener.Addr().String()}
	w.base = w.registry + "/base"

	layer, err := newLayer(baseFiles, types.DockerLayer)
	require.NoError(t, err)
	var index v1.ImageIndex = empty.Index
	for _, arch := range architectures {
		image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
			OS: "linux", Architecture: arch, Config: v1.Config{Env: []string{"PATH=/bin"}, Entrypoint: []string{"/base"}},
		})
		require.NoError(t, err)
		image, err = mutate.AppendLayers(image, layer)
		require.NoError(t, err)
		platform := &v1.Platform{OS: "linux", Architecture: arch}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}})
	}
	require.NoError(t, push(index, w.base, io.Discard))
	for _, arch := range []string{"amd64", "arm64"} {
		program := filepath.Join(t.TempDir(), arch)
		require.NoError(t, os.WriteFile(program, []byte("for "+arch), 0o600))
		w.programs = append(w.programs, arch+"="+program)
	}
	return w
}

func (w workshop) make(args ...string) (string, error) {
	var out strings.Builder
	err := run(append(append([]string{"-base", w.base}, args...), w.programs...), &out)
	return out.String(), err
}

func link(path, target string) file {
	return file{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: path, Linkname: target}}
}

// read gives each file's content, or a link's target.
func read(t *testing.T, image v1.Image) map[string]string {
	layers, err := image.Layers()
	require.NoError(t, err)
	top, err := layers[len(layers)-1].Uncompressed()
	require.NoError(t, err)
	defer top.Close()
	files := map[string]string{}
	for archive := tar.NewReader(top); ; {
		header, err := archive.Next()
		if err != nil {
			require.ErrorIs(t, err, io.EOF)
			return files
		}
		content, err := io.ReadAll(archive)
		require.NoError(t, err)
		files[header.Name] = string(content) + header.Linkname
	}
}

func TestRunnerImage(t *testing.T) {
	w := newWorkshop(t, []string{"amd64", "arm64"},
		link("/bin/sh", "/bin/busybox"), link("/usr/bin/pgrep", "/bin/busybox"),
		executable("/usr/local/bin/bash", nil), executable("/usr/bin/tini", nil))
	folder, target := t.TempDir(), w.registry+"/podrunner"
	out, err := w.make("-version", "v1", "-layout", folder, "-push", target, "podrunner")
	require.NoError(t, err)
	assert.NotContains(t, out, "Warning")

	reference, err := name.ParseReference(target)
	require.NoError(t, err)
	for _, arch := range []string{"amd64", "arm64"} {
		image, err := remote.Image(reference, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}))
		require.NoError(t, err)
		config, err := image.ConfigFile()
		require.NoError(t, err)
		assert.Equal(t, v1.Config{
			User: "100:65533", Env: []string{"PATH=/bin", "HOME=/home/gitlab-runner"}, WorkingDir: "/home/gitlab-runner",
			Entrypoint: []string{"/entrypoint"}, Cmd: []string{"run"}, StopSignal: "SIGQUIT",
			Labels: map[string]string{"org.opencontainers.image.title": "Podrunner", "org.opencontainers.image.version": "v1"},
		}, config.Config)
		assert.Equal(t, map[string]string{
			"usr/bin/gitlab-runner": "for " + arch,
			"entrypoint":            "#!/bin/sh\nexec /usr/bin/gitlab-runner \"$@\"\n",
			"usr/bin/dumb-init":     noInit,
			"bin/bash":              "/usr/local/bin/bash",
			"home/gitlab-runner":    "",
		}, read(t, image))
	}

	// A second build is the same image, and the layout holds it.
	_, err = w.make("-version", "v1", "-push", target, "podrunner")
	require.NoError(t, err)
	pushed, err := remote.Head(reference)
	require.NoError(t, err)
	written, err := layout.ImageIndexFromPath(folder)
	require.NoError(t, err)
	_, err = written.ImageIndex(pushed.Digest)
	assert.NoError(t, err)
}

func TestUnfitBase(t *testing.T) {
	both, sh := []string{"amd64", "arm64"}, executable("/bin/sh", nil)
	for name, test := range map[string]struct {
		image          string
		architectures  []string
		has            file
		error, warning string
	}{
		"runner without a shell": {image: "podrunner", architectures: both, has: executable("/other", nil), error: "has no sh"},
		"runner without bash":    {image: "podrunner", architectures: both, has: sh, warning: "not in GitLab's"},
		"helper without git":     {image: "podrunner-helper", architectures: both, has: sh, error: "lacks sh or git"},
		"one architecture":       {image: "podrunner-controllers", architectures: both[:1], has: sh, error: "linux/arm64"},
		"unknown image":          {image: "other", architectures: both, has: sh, error: "usage"},
	} {
		t.Run(name, func(t *testing.T) {
			out, err := newWorkshop(t, test.architectures, test.has).make(test.image)
			if test.error != "" {
				assert.ErrorContains(t, err, test.error)
				return
			}
			require.NoError(t, err)
			assert.Contains(t, out, test.warning)
		})
	}
}
