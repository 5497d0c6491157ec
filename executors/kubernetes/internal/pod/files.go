package pod

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"k8s.io/apimachinery/pkg/types"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/featureflags"
)

const maxFileSize = 1 << 20

// Files is what Build needs from the runner's disk. The zero value holds nothing.
type Files struct {
	// Helpers is nil for a sample job, which runs none.
	Helpers CredentialHelpers

	patches   map[string]file
	docker    []byte
	dockerErr error
	// account is the service account that the runner acts as, if it is one.
	account types.NamespacedName
}

type file struct {
	text []byte
	err  error
}

// ReadFiles reads the patch_path files, the Docker config of the runner's user, and the
// name in its token for the cluster. A patch that cannot be read is an error only where patches apply.
func ReadFiles(runner *config.Runner) (Files, error) {
	files := Files{patches: map[string]file{}, account: cluster.OwnAccount(&runner.Kubernetes)}
	files.docker, files.dockerErr = readDockerConfig()
	var errs []error
	for _, entry := range runner.Kubernetes.PodSpec {
		if entry.PatchPath != "" {
			text, err := readFile(entry.PatchPath)
			files.patches[entry.PatchPath], errs = file{text, err}, append(errs, err)
		}
	}
	if err := errors.Join(errs...); err != nil && runner.Flags().On(featureflags.UseAdvancedPodSpecConfiguration) {
		return files, job.Failf(job.ConfigurationError, "the runner cannot read a pod_spec patch_path: %v", err)
	}
	return files, nil
}

func readDockerConfig() ([]byte, error) {
	var paths []string
	if dir := os.Getenv("DOCKER_CONFIG"); dir != "" {
		paths = []string{filepath.Join(dir, "config.json")}
	} else if home, err := os.UserHomeDir(); err == nil {
		paths = []string{filepath.Join(home, ".docker", "config.json"), filepath.Join(home, ".dockercfg")}
	}
	for _, path := range paths {
		if text, err := readFile(path); !errors.Is(err, fs.ErrNotExist) {
			return text, err
		}
	}
	return nil, nil
}

func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if len(text) > maxFileSize {
		return nil, fmt.Errorf("%s is larger than %d MiB", path, maxFileSize>>20)
	}
	return text, err
}
