package gitlab

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
)

var validSystemID = regexp.MustCompile(`^[sr]_[0-9A-Za-z]{12,62}$`)

// SystemID returns the name by which GitLab tells this process from the runner's
// other replicas, and keeps it beside the config. The id is good even with a warning.
func SystemID(configDir string) (id string, warning error) {
	file := filepath.Join(configDir, ".runner_system_id")
	saved, _ := os.ReadFile(file)
	if saved = bytes.TrimSpace(saved); validSystemID.Match(saved) {
		return string(saved), nil
	}

	id = newSystemID()
	err := os.MkdirAll(configDir, 0o700)
	if err == nil {
		err = os.WriteFile(file, []byte(id), 0o600)
	}
	if err != nil {
		return id, fmt.Errorf("the system id %s is not saved, so GitLab may list this runner twice after a restart: %w", id, err)
	}
	return id, nil
}

func newSystemID() string {
	machine, _ := os.ReadFile("/etc/machine-id")
	if machine = bytes.TrimSpace(machine); len(machine) == 0 {
		return "r_" + rand.Text()[:12]
	}
	// machine-id(5) asks that the id leave the machine only as a keyed hash.
	hash := hmac.New(sha256.New, machine)
	hash.Write([]byte("podrunner"))
	return fmt.Sprintf("s_%x", hash.Sum(nil)[:6])
}
