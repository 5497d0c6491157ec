package archive

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// entry is an item of any archive format.
type entry struct {
	name     string
	mode     fs.FileMode
	modified time.Time
	owner    owner
	// target is what a link points to.
	target   string
	hardLink bool
}

// owner has -1 for an id that is not known.
type owner struct{ uid, gid int }

var nobody = owner{-1, -1}

// tree is a folder that is being unpacked into. All writes go through an os.Root.
type tree struct {
	root *os.Root
	// Only root can give files away. It does, because no other mode lets their owner chmod them.
	mayChown bool
	files    atomic.Int64

	// Symlinks are made last, so that no entry is written through one of the
	// archive's own. Folders get their times after that.
	symlinks, folders []entry
	warnings          []string
}

// plant has fill add entries to dir, and then finishes them.
func plant(dir string, fill func(*tree) error) (Extraction, error) {
	if err := os.MkdirAll(dir, fs.ModePerm); err != nil {
		return Extraction{}, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return Extraction{}, err
	}
	defer root.Close()
	t := &tree{root: root, mayChown: os.Geteuid() == 0}
	if err = fill(t); err == nil {
		err = t.finish()
	}
	return Extraction{Files: int(t.files.Load()), Warnings: t.warnings}, err
}

func localName(name string) (string, error) {
	if !filepath.IsLocal(name) {
		return "", fmt.Errorf("the archive's entry %q points outside the project folder", name)
	}
	return path.Clean(name), nil
}

// add is safe for concurrent use for regular files, each caller with its own writer.
func (t *tree) add(w *fileWriter, e entry, content io.Reader) (err error) {
	if e.name, err = localName(e.name); err != nil {
		return err
	}
	switch {
	case e.mode.IsDir():
		err = t.addFolder(e)
	case e.hardLink:
		err = t.link(e, t.root.Link)
	case e.mode.Type() == fs.ModeSymlink:
		t.symlinks = append(t.symlinks, e)
	case e.mode.IsRegular():
		err = w.write(e, content)
	default:
		t.warnings = append(t.warnings, e.name+": not unpacked, because it is a socket, a pipe or a device")
	}
	if err != nil {
		return fmt.Errorf("unpacking %s: %w", e.name, err)
	}
	return nil
}

func (t *tree) addFolder(e entry) error {
	if e.name == "." {
		return nil
	}
	t.folders = append(t.folders, e)
	if t.root.MkdirAll(e.name, fs.ModePerm) == nil {
		return nil
	}
	// A file is in the way, or a symlink that leads nowhere or outside. If not, the error comes again.
	_ = t.root.Remove(e.name)
	return t.root.MkdirAll(e.name, fs.ModePerm)
}

func (t *tree) link(e entry, link func(target, name string) error) error {
	if err := t.root.MkdirAll(path.Dir(e.name), fs.ModePerm); err != nil {
		return err
	}
	if err := t.root.Remove(e.name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	t.files.Add(1)
	return link(e.target, e.name)
}

func (t *tree) finish() error {
	for _, e := range t.symlinks {
		err := t.link(e, t.root.Symlink)
		if errors.Is(err, unix.ENOTEMPTY) {
			t.warnings = append(t.warnings, e.name+": the symlink is not unpacked, because a folder with files has its name")
			continue
		}
		if err != nil {
			return fmt.Errorf("unpacking %s: %w", e.name, err)
		}
		t.label(e)
	}
	for _, e := range t.folders {
		t.label(e)
	}
	return nil
}

func (t *tree) label(e entry) {
	if parent, err := t.root.OpenFile(path.Dir(e.name), os.O_RDONLY|unix.O_DIRECTORY, 0); err == nil {
		t.labelIn(parent, e)
		parent.Close()
	}
}

// labelIn sets the time and owner of an entry itself, which os.Root cannot do
// for a symlink. It tolerates refusals: a folder that was there before may be
// another uid's, and many volumes and pods allow no chown.
func (t *tree) labelIn(parent *os.File, e entry) {
	fd, name := int(parent.Fd()), path.Base(e.name)
	if modified, err := unix.TimeToTimespec(e.modified); err == nil {
		_ = unix.UtimesNanoAt(fd, name, []unix.Timespec{modified, modified}, unix.AT_SYMLINK_NOFOLLOW)
	}
	if t.mayChown && (e.owner.uid > 0 || e.owner.gid > 0) {
		_ = unix.Fchownat(fd, name, e.owner.uid, e.owner.gid, unix.AT_SYMLINK_NOFOLLOW)
	}
}

// fileWriter writes regular files. It keeps the last one's folder open, which
// spares os.Root a walk down the path for each file.
type fileWriter struct {
	tree   *tree
	buffer []byte

	folderName string
	folder     *os.Root
	handle     *os.File
}

func (t *tree) newWriter() *fileWriter {
	return &fileWriter{tree: t, buffer: make([]byte, copyBuffer)}
}

func (w *fileWriter) write(e entry, content io.Reader) error {
	if err := w.enter(path.Dir(e.name)); err != nil {
		return err
	}
	mode := fs.FileMode(0o666)
	if e.mode&0o111 != 0 {
		mode = 0o777
	}
	// Replacing, unlike overwriting, follows no link, and works on a read-only file.
	const flags = os.O_WRONLY | os.O_CREATE | os.O_EXCL | unix.O_NONBLOCK
	name := path.Base(e.name)
	f, err := w.folder.OpenFile(name, flags, mode)
	if errors.Is(err, fs.ErrExist) {
		if err = w.folder.Remove(name); err == nil {
			f, err = w.folder.OpenFile(name, flags, mode)
		}
	}
	if err != nil {
		return err
	}
	_, err = io.CopyBuffer(struct{ io.Writer }{f}, content, w.buffer)
	if err := errors.Join(err, f.Close()); err != nil {
		_ = w.folder.Remove(name) // Half a file would pass for a whole one.
		return err
	}
	w.tree.labelIn(w.handle, e)
	w.tree.files.Add(1)
	return nil
}

func (w *fileWriter) enter(name string) (err error) {
	if name == w.folderName {
		return nil
	}
	w.close()
	if err := w.tree.root.MkdirAll(name, fs.ModePerm); err != nil {
		return err
	}
	if w.folder, err = w.tree.root.OpenRoot(name); err != nil {
		return err
	}
	if w.handle, err = w.folder.Open("."); err != nil {
		return err
	}
	w.folderName = name
	return nil
}

func (w *fileWriter) close() {
	if w.folder != nil {
		w.folder.Close()
		w.handle.Close()
	}
	w.folderName, w.folder, w.handle = "", nil, nil
}
