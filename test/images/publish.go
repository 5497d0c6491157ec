package images

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/podrunner/gitlab-runner/test/programs"
)

// Programs are those that the stock images are made of.
var Programs = []programs.Program{programs.BusyBox, programs.Bash, programs.Git, programs.GitLFS, programs.Pgrep}

// PublishStock makes the stock images, and pushes them to the registry.
func PublishStock(ctx context.Context) error {
	busybox, err1 := busyboxLayer()
	bash, err2 := programLayer("/bin/bash", programs.Bash)
	git, err3 := gitLayer()
	sleep, err4 := programLayer("/bin/sleep", programs.BusyBox)
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		return err
	}
	shell, forever := []string{"/bin/sh"}, []string{"/bin/sleep", "2147483647"}
	for image, recipe := range map[string]struct {
		config v1.Config
		layers []v1.Layer
	}{
		Alpine:       {v1.Config{Cmd: shell}, []v1.Layer{busybox}},
		Bash:         {v1.Config{Cmd: shell}, []v1.Layer{busybox, bash}},
		NonRoot:      {v1.Config{Cmd: shell, User: "1234:1234"}, []v1.Layer{busybox}},
		Entrypoint:   {v1.Config{Entrypoint: []string{"/bin/false"}}, []v1.Layer{busybox}},
		Git:          {v1.Config{Cmd: shell}, []v1.Layer{busybox, bash, git}},
		GitLabHelper: {v1.Config{Cmd: shell}, []v1.Layer{busybox, bash, git}},
		NoShell:      {v1.Config{Cmd: forever}, []v1.Layer{sleep}},
		Pause:        {v1.Config{Cmd: forever}, []v1.Layer{sleep}},
	} {
		recipe.config.Env = []string{"PATH=/usr/local/bin:/usr/bin:/bin"}
		base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
			OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"}, Config: recipe.config,
		})
		if err != nil {
			return err
		}
		base = mutate.ConfigMediaType(mutate.MediaType(base, types.OCIManifestSchema1), types.OCIConfigJSON)
		if err := push(ctx, image, base, recipe.layers...); err != nil {
			return fmt.Errorf("publishing %s: %w", image, err)
		}
	}
	return nil
}

// Additions turn one image into another.
type Additions struct {
	// Files are executable, and keyed by their absolute path.
	Files map[string][]byte
	// Configure may change the entrypoint, the user and so on.
	Configure func(*v1.Config)
}

// Derive publishes an image made from base, and returns its name.
func Derive(ctx context.Context, base string, additions Additions) (string, error) {
	source, err := name.ParseReference(Local(base))
	if err != nil {
		return "", err
	}
	image, err := remote.Image(source, remote.WithContext(ctx))
	if err != nil {
		return "", err
	}
	if additions.Configure != nil {
		file, err := image.ConfigFile()
		if err != nil {
			return "", err
		}
		config := file.Config.DeepCopy()
		additions.Configure(config)
		if image, err = mutate.Config(image, *config); err != nil {
			return "", err
		}
	}
	files := newLayer()
	for _, path := range slices.Sorted(maps.Keys(additions.Files)) {
		files.file(path, additions.Files[path])
	}
	top, err := files.close()
	if err != nil {
		return "", err
	}
	derived := Unused("derived")
	return derived, push(ctx, derived, image, top)
}

// WithHelper publishes Git with the given program in /usr/bin, and returns the image's name.
func WithHelper(ctx context.Context, program string) (string, error) {
	content, err := os.ReadFile(program)
	if err != nil {
		return "", err
	}
	return Derive(ctx, Git, Additions{Files: map[string][]byte{"/usr/bin/" + filepath.Base(program): content}})
}

// Unused is the name of an image that nobody has published.
func Unused(stem string) string {
	return Host + "/" + stem + "-" + strings.ToLower(rand.Text()[:8]) + ":1"
}

// Local is the name by which a program outside the node, which has no mirror, reaches the image.
func Local(image string) string { return Address + "/" + repository(image) + ":latest" }

func push(ctx context.Context, image string, base v1.Image, layers ...v1.Layer) error {
	target, err := name.ParseReference(Local(image))
	if err != nil {
		return err
	}
	whole, err := mutate.AppendLayers(base, layers...)
	if err != nil {
		return err
	}
	return remote.Write(target, whole, remote.WithContext(ctx))
}

func programLayer(path string, p programs.Program) (v1.Layer, error) {
	l := newLayer()
	l.program(path, p)
	return l.close()
}

func busyboxLayer() (v1.Layer, error) {
	l := newLayer()
	l.program("/bin/busybox", programs.BusyBox)
	for applet := range strings.FieldsSeq(l.output(programs.BusyBox, "--list")) {
		l.link("/bin/"+applet, "busybox")
	}
	l.link("/usr/bin/env", "/bin/busybox")
	l.dir("/tmp", 0o1777)
	l.dir("/root", 0o700)
	l.file("/etc/passwd", []byte("root:x:0:0:root:/root:/bin/sh\n"))
	return l.close()
}

func gitLayer() (v1.Layer, error) {
	l := newLayer()
	l.program("/usr/bin/git", programs.Git)
	l.program("/usr/bin/git-lfs", programs.GitLFS)
	l.program("/usr/bin/pgrep", programs.Pgrep)
	l.dir("/usr/share/git-core/templates", 0o755)
	core := l.output(programs.Git, "--exec-path")
	for _, part := range []string{"git-remote-http", "git-submodule", "git-sh-setup", "git-sh-i18n", "git-sh-i18n--envsubst"} {
		l.executable(filepath.Join(core, part), filepath.Join(core, part))
	}
	l.link(filepath.Join(core, "git"), "/usr/bin/git")
	l.link(filepath.Join(core, "git-remote-https"), "git-remote-http")
	return l.close()
}
