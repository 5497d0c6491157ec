package rotation

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/podrunner/gitlab-runner/common/atomicfile"
	"github.com/podrunner/gitlab-runner/common/config"
)

// fallbackDirs are the directories that may hold a token which the config could not
// take, the most lasting first.
type fallbackDirs []string

func fallbackDirsFor(configPath string) fallbackDirs {
	dirs := fallbackDirs{filepath.Dir(configPath)}
	if home, err := os.UserHomeDir(); err == nil {
		dirs = append(dirs, filepath.Join(home, ".gitlab-runner"))
	}
	return append(dirs, os.TempDir())
}

// fallbackName is derived from the token in the config. So a fallback file is ignored
// once that token changes, and nobody who lacks the token can make one.
func fallbackName(written string) string {
	sum := sha256.Sum256([]byte(written))
	return fmt.Sprintf(".runner_token_%x", sum[:16])
}

func (dirs fallbackDirs) read(written string) (newest config.Token, found bool) {
	if written == "" {
		return newest, false
	}
	for _, dir := range dirs {
		var token config.Token
		data, err := os.ReadFile(filepath.Join(dir, fallbackName(written)))
		if err == nil && json.Unmarshal(data, &token) == nil && token.ObtainedAt.After(newest.ObtainedAt) {
			newest = token
		}
	}
	return newest, newest.Value != ""
}

func (dirs fallbackDirs) write(written string, token config.Token) (path string, err error) {
	data, err := json.Marshal(token)
	if err != nil {
		return "", err
	}
	for _, dir := range dirs {
		path = filepath.Join(dir, fallbackName(written))
		failure := replace(path, data)
		if failure == nil {
			return path, nil
		}
		err = errors.Join(err, failure)
	}
	return "", err
}

func replace(path string, data []byte) error {
	file, err := atomicfile.Lock(path)
	if err != nil {
		return err
	}
	defer file.Unlock()
	return file.Replace(data)
}

func (dirs fallbackDirs) remove(written string) {
	for _, dir := range dirs {
		os.Remove(filepath.Join(dir, fallbackName(written)))
	}
}
