package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"path"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// build adds one layer to base. It records no time, so the same inputs give the same image.
func (r recipe) build(base v1.Image, program, version string, warnings io.Writer) (v1.Image, error) {
	binary, err1 := os.ReadFile(program)
	baseConfig, err2 := base.ConfigFile()
	present, err3 := list(base)
	if err := errors.Join(err1, err2, err3); err != nil {
		return nil, err
	}
	config := baseConfig.Config.DeepCopy()
	config.Labels = map[string]string{"org.opencontainers.image.title": "Podrunner", "org.opencontainers.image.version": version}
	files, err := r.finish(config, present, warnings)
	if err != nil {
		return nil, err
	}
	// Some registries refuse a manifest that mixes the two families of types.
	mediaType := types.OCILayer
	if isDocker(base) {
		mediaType = types.DockerLayer
	}
	layer, err := newLayer(append(files, executable(r.program, binary)), mediaType)
	if err != nil {
		return nil, err
	}
	image, err := mutate.AppendLayers(base, layer)
	if err != nil {
		return nil, err
	}
	return mutate.Config(image, *config)
}

func isDocker(image v1.Image) bool {
	mediaType, _ := image.MediaType()
	return mediaType == types.DockerManifestSchema2
}

// contents are the absolute paths in an image.
type contents map[string]bool

func list(image v1.Image) (contents, error) {
	flat := mutate.Extract(image)
	defer flat.Close()
	paths := contents{}
	for archive := tar.NewReader(flat); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return paths, nil
		}
		if err != nil {
			return nil, err
		}
		paths[path.Join("/", header.Name)] = true
	}
}

func (c contents) hasProgram(name string) bool {
	return c["/bin/"+name] || c["/usr/bin/"+name] || c["/usr/local/bin/"+name]
}

type file struct {
	tar.Header
	content []byte
}

func executable(path string, content []byte) file {
	return file{tar.Header{Typeflag: tar.TypeReg, Name: path, Mode: 0o755, Size: int64(len(content))}, content}
}

func newLayer(files []file, mediaType types.MediaType) (v1.Layer, error) {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for _, f := range files {
		f.Name = strings.TrimPrefix(f.Name, "/")
		if err := writer.WriteHeader(&f.Header); err != nil {
			return nil, err
		}
		if _, err := writer.Write(f.content); err != nil {
			return nil, err
		}
	}
	if err := writer.Close(); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(mediaType), tarball.WithCompressedCaching)
}
