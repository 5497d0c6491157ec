package images

import (
	"archive/tar"
	"bytes"
	"errors"
	"os"
	"os/exec"
	"regexp"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/podrunner/gitlab-runner/test/programs"
)

var libraryPath = regexp.MustCompile(`(/\S+) \(0x`)

// A layer collects files, and keeps its errors until close.
type layer struct {
	archive bytes.Buffer
	writer  *tar.Writer
	paths   map[string]bool
	err     error
}

func newLayer() *layer {
	l := &layer{paths: map[string]bool{}}
	l.writer = tar.NewWriter(&l.archive)
	return l
}

func (l *layer) add(header tar.Header, content []byte) {
	if l.paths[header.Name] {
		return
	}
	l.paths[header.Name] = true
	header.Name, header.Size = strings.TrimPrefix(header.Name, "/"), int64(len(content))
	l.note(l.writer.WriteHeader(&header))
	_, err := l.writer.Write(content)
	l.note(err)
}

func (l *layer) file(path string, content []byte) {
	l.add(tar.Header{Typeflag: tar.TypeReg, Name: path, Mode: 0o755}, content)
}

func (l *layer) dir(path string, mode int64) {
	l.add(tar.Header{Typeflag: tar.TypeDir, Name: path, Mode: mode}, nil)
}

func (l *layer) link(path, target string) {
	l.add(tar.Header{Typeflag: tar.TypeSymlink, Name: path, Linkname: target, Mode: 0o777}, nil)
}

// program adds a program of this host at path.
func (l *layer) program(path string, p programs.Program) { l.executable(path, l.find(p)) }

// executable adds the host's file at path, with the libraries that it loads.
func (l *layer) executable(path, source string) {
	l.file(path, l.read(source))
	listing, _ := exec.Command("ldd", source).Output() // It fails for static programs and scripts.
	for _, match := range libraryPath.FindAllStringSubmatch(string(listing), -1) {
		l.file(match[1], l.read(match[1]))
	}
}

func (l *layer) find(p programs.Program) string {
	path, err := p.Find()
	l.note(err)
	return path
}

func (l *layer) read(path string) []byte {
	content, err := os.ReadFile(path)
	l.note(err)
	return content
}

func (l *layer) output(p programs.Program, args ...string) string {
	output, err := exec.Command(l.find(p), args...).Output()
	l.note(err)
	return strings.TrimSpace(string(output))
}

func (l *layer) note(err error) { l.err = errors.Join(l.err, err) }

// close leaves the layer uncompressed, since it only crosses loopback.
func (l *layer) close() (v1.Layer, error) {
	l.note(l.writer.Close())
	return static.NewLayer(l.archive.Bytes(), types.OCIUncompressedLayer), l.err
}
