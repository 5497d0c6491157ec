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

// extractor unpacks into one folder. All writes go through an os.Root.
type extractor struct {
	root *os.Root
	// Only root can give files away. It does, because no other mode lets their owner chmod them.
	mayChown bool
	files    atomic.Int64

	// Symlinks are made last, so that no entry is written through one of the
	// archive's own. Folders get their times after that.
	symlinks, folders []entry
	warnings          []string
}

// extractInto has fill add entries to dir, and then finishes them.
func extractInto(dir string, fill func(*extractor) error) (Extraction, error) {
	if err := os.MkdirAll(dir, fs.ModePerm); err != nil {
		return Extraction{}, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return Extraction{}, err
	}
	defer root.Close()
	x := &extractor{root: root, mayChown: os.Geteuid() == 0}
	if err = fill(x); err == nil {
		err = x.finish()
	}
	return Extraction{Files: int(x.files.Load()), Warnings: x.warnings}, err
}

func localName(name string) (string, error) {
	if !filepath.IsLocal(name) {
		return "", fmt.Errorf("the archive's entry %q points outside the project folder", name)
	}
	return path.Clean(name), nil
}

// add is safe for concurrent use for regular files, each caller with its own writer.
func (x *extractor) add(w *fileWriter, e entry, content io.Reader) (err error) {
	if e.name, err = localName(e.name); err != nil {
		return err
	}
	switch {
	case e.mode.IsDir():
		err = x.addFolder(e)
	case e.hardLink:
		err = x.link(e, x.root.Link)
	case e.mode.Type() == fs.ModeSymlink:
		x.symlinks = append(x.symlinks, e)
	case e.mode.IsRegular():
		err = w.write(e, content)
	default:
		x.warnings = append(x.warnings, e.name+": not unpacked, because it is a socket, a pipe or a device")
	}
	if err != nil {
		return fmt.Errorf("unpacking %s: %w", e.name, err)
	}
	return nil
}

func (x *extractor) addFolder(e entry) error {
	if e.name == "." {
		return nil
	}
	x.folders = append(x.folders, e)
	if x.root.MkdirAll(e.name, fs.ModePerm) == nil {
		return nil
	}
	// A file is in the way, or a symlink that leads nowhere or outside. If not, the error comes again.
	_ = x.root.Remove(e.name)
	return x.root.MkdirAll(e.name, fs.ModePerm)
}

func (x *extractor) link(e entry, link func(target, name string) error) error {
	if err := x.root.MkdirAll(path.Dir(e.name), fs.ModePerm); err != nil {
		return err
	}
	if err := x.root.Remove(e.name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	x.files.Add(1)
	return link(e.target, e.name)
}

func (x *extractor) finish() error {
	for _, e := range x.symlinks {
		err := x.link(e, x.root.Symlink)
		if errors.Is(err, unix.ENOTEMPTY) {
			x.warnings = append(x.warnings, e.name+": the symlink is not unpacked, because a folder with files has its name")
			continue
		}
		if err != nil {
			return fmt.Errorf("unpacking %s: %w", e.name, err)
		}
		x.setTimesAndOwner(e)
	}
	for _, e := range x.folders {
		x.setTimesAndOwner(e)
	}
	return nil
}

func (x *extractor) setTimesAndOwner(e entry) {
	if parent, err := x.root.OpenFile(path.Dir(e.name), os.O_RDONLY|unix.O_DIRECTORY, 0); err == nil {
		x.setTimesAndOwnerIn(parent, e)
		parent.Close()
	}
}

// setTimesAndOwnerIn sets the time and owner of an entry itself, which os.Root cannot do
// for a symlink. It tolerates refusals: a folder that was there before may be
// another uid's, and many volumes and pods allow no chown.
func (x *extractor) setTimesAndOwnerIn(parent *os.File, e entry) {
	fd, name := int(parent.Fd()), path.Base(e.name)
	if modified, err := unix.TimeToTimespec(e.modified); err == nil {
		_ = unix.UtimesNanoAt(fd, name, []unix.Timespec{modified, modified}, unix.AT_SYMLINK_NOFOLLOW)
	}
	if x.mayChown && (e.owner.uid > 0 || e.owner.gid > 0) {
		_ = unix.Fchownat(fd, name, e.owner.uid, e.owner.gid, unix.AT_SYMLINK_NOFOLLOW)
	}
}

// fileWriter writes regular files. It keeps the last one's folder open, which
// spares os.Root a walk down the path for each file.
type fileWriter struct {
	extractor *extractor
	buffer    []byte

	folderName string
	folder     *os.Root
	handle     *os.File
}

func (x *extractor) newWriter() *fileWriter {
	return &fileWriter{extractor: x, buffer: make([]byte, copyBuffer)}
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
	w.extractor.setTimesAndOwnerIn(w.handle, e)
	w.extractor.files.Add(1)
	return nil
}

func (w *fileWriter) enter(name string) (err error) {
	if name == w.folderName {
		return nil
	}
	w.close()
	if err := w.extractor.root.MkdirAll(name, fs.ModePerm); err != nil {
		return err
	}
	if w.folder, err = w.extractor.root.OpenRoot(name); err != nil {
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
