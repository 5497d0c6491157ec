package archive

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// entry is an item of any archive format.
type entry struct {
	name     string
	mode     fs.FileMode
	modified time.Time
	size     int64
	// target is what a link points to.
	target   string
	hardLink bool
}

// usualUmask is the helper's.
const usualUmask = 0o022

// extractor unpacks into one folder. All writes go through an os.Root.
type extractor struct {
	*journal
	umask fs.FileMode
	files atomic.Int64

	// Symlinks are made last, so that no entry is written through one of the
	// archive's own. Folders get their modes and times after that.
	symlinks, folders []entry
	warnings          []string
}

// extractInto has fill add entries to dir, and then finishes or undoes them.
func extractInto(dir string, options ExtractOptions, fill func(*extractor) error) (Extraction, error) {
	if err := os.MkdirAll(dir, fs.ModePerm); err != nil {
		return Extraction{}, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return Extraction{}, err
	}
	defer root.Close()
	x := &extractor{journal: &journal{root: root, protect: options.Protect}, umask: options.umask}
	if err = fill(x); err == nil {
		err = x.addSymlinks()
	}
	if err != nil {
		if undoErr := x.undo(); undoErr != nil {
			err = fmt.Errorf("%w, and %w: %w", err, ErrNotUndone, undoErr)
		}
		return Extraction{}, err
	}
	x.warnings = append(x.warnings, x.commit()...)
	x.finishFolders()
	slices.Sort(x.skipped)
	return Extraction{Files: int(x.files.Load()), Skipped: x.skipped, Warnings: x.warnings}, nil
}

// permissions are those of the archive. A folder stays open to its owner, who has yet to fill and to remove it.
func (e entry) permissions(umask fs.FileMode) fs.FileMode {
	mode := e.mode.Perm() &^ umask
	switch {
	case e.mode.IsDir():
		return cmp.Or(mode, 0o755) | 0o700
	case mode == 0:
		return 0o644
	}
	return mode
}

func localName(name string) (string, error) {
	if !filepath.IsLocal(name) {
		return "", fmt.Errorf("the archive's entry %q points outside the project folder", name)
	}
	return path.Clean(name), nil
}

func (e entry) notUnpacked() string {
	return e.name + ": not unpacked, because it is a socket, a pipe or a device"
}

func (w *fileWriter) add(e entry, content io.Reader) (err error) {
	x := w.extractor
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
		x.warnings = append(x.warnings, e.notUnpacked())
	}
	return x.outcome(e, err)
}

func (x *extractor) outcome(e entry, err error) error {
	if errors.Is(err, errProtected) {
		x.noteSkipped(e.name)
	} else if err != nil {
		return fmt.Errorf("unpacking %s: %w", e.name, err)
	}
	return nil
}

func (x *extractor) addFolder(e entry) (err error) {
	if e.name == "." {
		return nil
	}
	if e.name, err = x.makeParents(e.name); err != nil {
		return err
	}
	if _, err = x.makeFolders(e.name); err != nil {
		// A file is in the way, or a symlink that leads nowhere or outside. If not, the error comes again.
		if err = x.makeRoom(e.name); err == nil {
			_, err = x.makeFolders(e.name)
		}
	}
	if err == nil {
		x.folders = append(x.folders, e)
	}
	return err
}

func (x *extractor) link(e entry, link func(target, name string) error) (err error) {
	if e.name, err = x.makeParents(e.name); err == nil {
		err = x.makeRoom(e.name)
	}
	if err == nil {
		err = link(e.target, e.name)
	}
	if err == nil {
		x.noteMade(e.name)
		x.files.Add(1)
		x.setTime(e)
	}
	return err
}

func (x *extractor) addSymlinks() error {
	for _, e := range x.symlinks {
		if err := x.link(e, x.root.Symlink); errors.Is(err, unix.ENOTEMPTY) {
			x.warnings = append(x.warnings, e.name+": the symlink is not unpacked, because a folder with files has its name")
		} else if err := x.outcome(e, err); err != nil {
			return err
		}
	}
	return nil
}

// finishFolders tolerates refusals: a folder that was there before may be another uid's.
func (x *extractor) finishFolders() {
	for _, e := range x.folders {
		// A volume with an fsGroup needs the setgid bit that the folder has inherited.
		if info, err := x.root.Lstat(e.name); err == nil && info.IsDir() && info.Mode().Perm() != e.permissions(x.umask) {
			_ = x.root.Chmod(e.name, info.Mode()&fs.ModeSetgid|e.permissions(x.umask))
		}
		x.setTime(e)
	}
}

func (x *extractor) setTime(e entry) {
	if parent, err := x.root.OpenFile(path.Dir(e.name), os.O_RDONLY|unix.O_DIRECTORY, 0); err == nil {
		setTimeIn(parent, e)
		parent.Close()
	}
}

// setTimeIn sets the time of an entry itself, which os.Root cannot do for a symlink.
func setTimeIn(parent *os.File, e entry) {
	setTimeAt(int(parent.Fd()), path.Base(e.name), e.modified)
}

// fileWriter writes regular files. It keeps the last one's folder open, which
// spares os.Root a walk down the path for each file.
type fileWriter struct {
	extractor *extractor
	buffer    []byte

	// folderName is the archive's name for the folder, and reachedAs the root's.
	folderName, reachedAs string
	folder                *os.Root
	handle                *os.File
}

func (x *extractor) newWriter() entryWriter {
	return &fileWriter{extractor: x, buffer: make([]byte, copyBuffer)}
}

func (w *fileWriter) write(e entry, content io.Reader) error {
	if err := w.enter(path.Dir(e.name)); err != nil {
		return err
	}
	if w.reachedAs != w.folderName {
		e.name = path.Join(w.reachedAs, path.Base(e.name))
	}
	if w.extractor.protects(e.name, false) {
		return errProtected
	}
	mode := e.permissions(w.extractor.umask)
	// Replacing, unlike overwriting, follows no link, and works on a read-only file.
	const flags = os.O_WRONLY | os.O_CREATE | os.O_EXCL | unix.O_NONBLOCK
	name := path.Base(e.name)
	f, err := w.folder.OpenFile(name, flags, mode)
	if errors.Is(err, fs.ErrExist) {
		if err = w.extractor.makeRoom(e.name); err == nil {
			f, err = w.folder.OpenFile(name, flags, mode)
		}
	}
	if err != nil {
		return err
	}
	w.extractor.noteMade(e.name)
	if mode&usualUmask != 0 {
		_ = f.Chmod(mode) // Some network volumes have one mode for all, and refuse.
	}
	_, err = io.CopyBuffer(struct{ io.Writer }{f}, content, w.buffer)
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	setTimeIn(w.handle, e)
	w.extractor.files.Add(1)
	return nil
}

func (w *fileWriter) enter(name string) (err error) {
	if name == w.folderName {
		return nil
	}
	w.close()
	if w.reachedAs, err = w.extractor.makeFolders(name); err != nil {
		return err
	}
	if w.folder, err = w.extractor.root.OpenRoot(w.reachedAs); err != nil {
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
