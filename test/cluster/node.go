//go:build linux

package cluster

import (
	"embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"text/template"

	"github.com/podrunner/gitlab-runner/test/images"
	"github.com/podrunner/gitlab-runner/test/programs"
)

const (
	containerdFile = "containerd.toml"
	kubeletFile    = "kubelet.yaml"
	bootedFile     = "booted"
)

//go:embed node
var nodeFiles embed.FS

// Versions of containerd before 1.7 know no "_default", so the usual registries are named too.
var mirrored = []string{"_default", images.Host, "docker.io", "registry.gitlab.com", "quay.io", "ghcr.io", "gcr.io"}

// configureNode writes the settings of containerd, its network plugin and the kubelet.
func configureNode() error {
	plugin, err1 := programs.CNI.Find()
	runc, err2 := programs.Runc.Find()
	runsc, err3 := programs.Runsc.Find()
	templates, err4 := template.ParseFS(nodeFiles, "node/*")
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		return err
	}
	values := map[string]string{
		"Dir": Dir(), "Plugins": filepath.Dir(plugin), "Runc": runc, "Runsc": runsc, "NodeIP": NodeIP, "Bridge": bridge, "Subnet": subnet,
		"Pause": images.Pause, "Registry": images.Address,
	}
	paths := []string{containerdFile, kubeletFile, "runsc.sh", "cni/bridge.conflist"}
	for _, host := range mirrored {
		paths = append(paths, filepath.Join("registries", host, "hosts.toml"))
	}
	for _, path := range paths {
		var text strings.Builder
		err := errors.Join(
			templates.ExecuteTemplate(&text, filepath.Base(path), values),
			os.MkdirAll(filepath.Dir(inDir(path)), 0o755),
			os.WriteFile(inDir(path), []byte(text.String()), 0o700))
		if err != nil {
			return fmt.Errorf("writing %s: %w", path, err)
		}
	}
	return nil
}
