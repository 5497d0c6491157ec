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

// spares are the directories that may hold a token which the config could not
// take, the most lasting first.
type spares []string

func sparesFor(configPath string) spares {
	dirs := spares{filepath.Dir(configPath)}
	if home, err := os.UserHomeDir(); err == nil {
		dirs = append(dirs, filepath.Join(home, ".gitlab-runner"))
	}
	return append(dirs, os.TempDir())
}

// spareName follows from the token in the config, so a spare is of no account
// once that changes, and nobody who lacks that token can plant one.
func spareName(written string) string {
	sum := sha256.Sum256([]byte(written))
	return fmt.Sprintf(".runner_token_%x", sum[:16])
}

func (s spares) read(written string) (newest config.Token, found bool) {
	if written == "" {
		return newest, false
	}
	for _, dir := range s {
		var token config.Token
		data, err := os.ReadFile(filepath.Join(dir, spareName(written)))
		if err == nil && json.Unmarshal(data, &token) == nil && token.ObtainedAt.After(newest.ObtainedAt) {
			newest = token
		}
	}
	return newest, newest.Value != ""
}

func (s spares) write(written string, token config.Token) (path string, err error) {
	data, err := json.Marshal(token)
	if err != nil {
		return "", err
	}
	for _, dir := range s {
		path = filepath.Join(dir, spareName(written))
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

func (s spares) remove(written string) {
	for _, dir := range s {
		os.Remove(filepath.Join(dir, spareName(written)))
	}
}
