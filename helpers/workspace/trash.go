package workspace

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/podrunner/gitlab-runner/helpers/internal/filemodes"
)

// trash removes files in the background.
type trash struct {
	dir string

	mu      sync.Mutex
	pending []chan struct{}
	err     error
}

// open removes what an earlier helper could not, or had no time to.
func (t *trash) open() error {
	if err := filemodes.RemoveAll(t.dir); err != nil {
		return unremovable(err)
	}
	return os.Mkdir(t.dir, 0o700)
}

func unremovable(err error) error {
	return fmt.Errorf("the helper's user cannot remove what an earlier job left: %w", err)
}

func (t *trash) newName() string { return filepath.Join(t.dir, rand.Text()) }

// add frees a name at once.
func (t *trash) add(path string) error {
	name := t.newName()
	switch err := os.Rename(path, name); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil: // The folder is read-only, or the disk is full.
		return filemodes.RemoveAll(path)
	}
	t.removeAfter(name, func() {})
	return nil
}

// removeAfter removes a name in the trash once work is done with it.
func (t *trash) removeAfter(name string, work func()) {
	done := make(chan struct{})
	t.mu.Lock()
	defer t.mu.Unlock()
	t.pending = append(t.pending, done)
	go func() {
		defer close(done)
		work()
		if err := filemodes.RemoveAll(name); err != nil {
			t.mu.Lock()
			defer t.mu.Unlock()
			t.err = cmp.Or(t.err, unremovable(err))
		}
	}()
}

// wait returns when nothing is being removed.
func (t *trash) wait() {
	for i := 0; ; i++ {
		t.mu.Lock()
		pending := t.pending
		t.mu.Unlock()
		if i == len(pending) {
			return
		}
		<-pending[i]
	}
}

func (t *trash) failure() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.err
}
