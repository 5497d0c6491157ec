//go:build linux

package cluster

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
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

var nodeTemplates = template.Must(template.ParseFS(nodeFiles, "node/*"))

// Versions of containerd before 1.7 know no "_default", so the usual registries are named too.
var mirrored = []string{"_default", images.Host, "docker.io", "registry.gitlab.com", "quay.io", "ghcr.io", "gcr.io"}

// configureNode writes a node's settings of containerd, its network plugin and the kubelet, below its root folder.
// Its pods get the addresses that follow its own.
func configureNode(root, address string) error {
	plugin, err1 := programs.CNI.Find()
	runc, err2 := programs.Runc.Find()
	runsc, err3 := programs.Runsc.Find()
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	}
	values := map[string]string{
		"Dir": Dir(), "Plugins": filepath.Dir(plugin), "Runc": runc, "Runsc": runsc, "NodeIP": NodeIP, "Address": address,
		"Bridge": bridge, "Subnet": subnet, "Pause": images.Pause, "Registry": NodeIP + ":" + images.Port,
	}
	paths := []string{containerdFile, kubeletFile, "runsc.sh", "cni/bridge.conflist"}
	for _, host := range mirrored {
		paths = append(paths, filepath.Join("registries", host, "hosts.toml"))
	}
	for _, path := range paths {
		if err := render(filepath.Join(root, inDir(path)), values); err != nil {
			return err
		}
	}
	return nil
}

// render writes a file from the template of the same name.
func render(path string, values map[string]string) error {
	var text bytes.Buffer
	if err := nodeTemplates.ExecuteTemplate(&text, filepath.Base(path), values); err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return write(path, text.Bytes())
}

func write(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o700)
}
