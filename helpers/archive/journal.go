package archive

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"sync"
)

// ErrNotUndone means that a part of an archive that could not be unpacked whole is still there.
var ErrNotUndone = errors.New("what was unpacked cannot all be removed")

var errProtected = errors.New("the name is protected")

// journal changes a folder in such a way that all of it can be undone. It is safe for concurrent use.
type journal struct {
	root    *os.Root
	protect Protect

	mu      sync.Mutex
	changes []*change
	skipped []string
}

// change is the making of name, unless one of the other fields is set.
type change struct {
	name string
	// movedTo is where the file that had the name waits for commit or undo.
	movedTo string
	// removedFolder is the mode of the empty folder that had the name.
	removedFolder fs.FileMode
	// withContent means that name may be a folder that came with all that it holds.
	withContent bool
}

func (j *journal) note(c change) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.changes = append(j.changes, &c)
}

func (j *journal) noteMade(name string) { j.note(change{name: name}) }

func (j *journal) noteSkipped(name string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.skipped = append(j.skipped, name)
}

func (j *journal) protects(name string, exists bool) bool {
	return j.protect != nil && j.protect(name, exists)
}

// makeFolders is MkdirAll, and gives a name by which the root reaches the folder.
func (j *journal) makeFolders(name string) (string, error) {
	if j.isFolder(name) {
		return name, nil
	}
	name, err := j.makeParents(name)
	if err != nil {
		return "", err
	}
	// Under the lock, a folder is noted before any file in it.
	j.mu.Lock()
	if err = j.root.Mkdir(name, fs.ModePerm); err == nil {
		j.changes = append(j.changes, &change{name: name})
	}
	j.mu.Unlock()
	if !errors.Is(err, fs.ErrExist) {
		return name, err
	}
	// Another worker has made it, or it is a link. The root follows no absolute one, even to a folder of its own.
	if target, inside := relative(resolved(j.root.Name()), resolved(path.Join(j.root.Name(), name))); inside && j.isFolder(target) {
		return target, nil
	}
	if j.protects(name, true) {
		return "", errProtected
	}
	_, statErr := j.root.Stat(name)
	return "", cmp.Or(statErr, err)
}

// makeParents makes the folders above an entry, and gives a name by which the root reaches the entry.
func (j *journal) makeParents(name string) (string, error) {
	if path.Dir(name) == "." {
		return name, nil
	}
	parent, err := j.makeFolders(path.Dir(name))
	return path.Join(parent, path.Base(name)), err
}

func (j *journal) isFolder(name string) bool {
	info, err := j.root.Stat(name)
	return err == nil && info.IsDir()
}

// makeRoom frees a name that a file, a symlink or an empty folder has.
func (j *journal) makeRoom(name string) error {
	info, err := j.root.Lstat(name)
	c := change{name: name}
	switch {
	case errors.Is(err, fs.ErrNotExist) && j.protects(name, false):
		return errProtected
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case j.protects(name, true):
		return errProtected
	case info.IsDir():
		c.removedFolder, err = info.Mode(), j.root.Remove(name)
	default:
		c.movedTo = path.Join(path.Dir(name), ".replaced-"+rand.Text())
		err = j.root.Rename(name, c.movedTo)
	}
	if err == nil {
		j.note(c)
	}
	return err
}

// commit removes the files that were replaced, and names any that it cannot.
func (j *journal) commit() (warnings []string) {
	for _, c := range j.changes {
		if c.movedTo == "" {
			continue
		}
		if err := j.root.Remove(c.movedTo); err != nil {
			warnings = append(warnings, c.name+": its earlier content is left behind: "+err.Error())
		}
	}
	return warnings
}

func (j *journal) undo() (first error) {
	for _, c := range slices.Backward(j.changes) {
		switch {
		case c.movedTo != "":
			first = cmp.Or(first, j.root.Rename(c.movedTo, c.name))
		case c.removedFolder != 0:
			first = cmp.Or(first, j.root.Mkdir(c.name, c.removedFolder.Perm()))
		case c.withContent:
			first = cmp.Or(first, j.root.RemoveAll(c.name))
		default:
			first = cmp.Or(first, j.root.Remove(c.name))
		}
	}
	return first
}
