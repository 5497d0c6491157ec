package archive

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/podrunner/gitlab-runner/helpers/internal/filemodes"
)

// Staged describes an archive that is unpacked in a folder of its own.
type Staged struct {
	// Files counts all but folders.
	Files int
	// Implied names the folders that have no entry. They leave the mode of an existing one as it is.
	Implied map[string]bool
	// Warnings are lines for the job's log.
	Warnings []string
}

// Stage makes dir hold the entries of an archive, and nothing else. No other program may change dir.
// A file that is there already, with its entry's size and mode, is taken to have its content too.
// An archive that Stage refuses may still suit Extract, which also says better what is wrong with it.
func Stage(ctx context.Context, dir string, archive *io.SectionReader, options ExtractOptions) (Staged, error) {
	if err := os.MkdirAll(dir, fs.ModePerm); err != nil {
		return Staged{}, err
	}
	root, err := os.Open(dir)
	if err != nil {
		return Staged{}, err
	}
	defer root.Close()
	s := &stager{root: int(root.Fd()), folders: map[string]*entry{}, found: map[string]foundFile{}}
	if err := s.survey(dir); err != nil {
		return Staged{}, err
	}
	if err := read(ctx, s, archive, options); err != nil {
		return Staged{}, err
	}
	return s.staged, s.finish()
}

// stager is much faster than an extractor, because it needs neither an os.Root nor a
// journal: its folder holds no symlink until the end, and after an error it is removed.
type stager struct {
	root int
	// foundFolders has parents first.
	foundFolders []string
	symlinks     []entry

	mu     sync.Mutex
	staged Staged
	// folders holds nil for one that has no entry.
	folders map[string]*entry
	// found are the files that were there before, and that no entry has named yet.
	found map[string]foundFile
}

type foundFile struct {
	size int64
	mode fs.FileMode
}

// survey notes what dir holds, and removes its links.
func (s *stager) survey(dir string) error {
	return filepath.WalkDir(dir, func(whole string, found fs.DirEntry, err error) error {
		if err != nil || whole == dir {
			return err
		}
		name := whole[len(dir)+1:]
		if found.IsDir() {
			s.foundFolders = append(s.foundFolders, name)
			return nil
		}
		var stat unix.Stat_t
		if !found.Type().IsRegular() || unix.Fstatat(s.root, name, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil || stat.Nlink > 1 {
			return os.Remove(whole)
		}
		s.found[name] = foundFile{stat.Size, fs.FileMode(stat.Mode &^ unix.S_IFMT)}
		return nil
	})
}

// makeFolder needs the lock.
func (s *stager) makeFolder(name string) error {
	if _, made := s.folders[name]; made || name == "." {
		return nil
	}
	if err := s.makeFolder(path.Dir(name)); err != nil {
		return err
	}
	err := unix.Mkdirat(s.root, name, 0o777)
	if stat := (unix.Stat_t{}); err == nil || unix.Fstatat(s.root, name, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil && stat.Mode&unix.S_IFMT == unix.S_IFDIR {
		s.folders[name] = nil
		return nil
	}
	return err
}

// admit does all for an entry but write a regular file, and says whether that is left to do.
func (s *stager) admit(e entry) (unwritten bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case e.mode.IsDir():
		if err = s.makeFolder(e.name); err == nil && e.name != "." {
			s.folders[e.name] = new(e)
		}
		return false, err
	case !e.hardLink && e.mode.Type()&^fs.ModeSymlink != 0:
		s.staged.Warnings = append(s.staged.Warnings, e.notUnpacked())
		return false, nil
	}
	s.staged.Files++
	if err := s.makeFolder(path.Dir(e.name)); err != nil {
		return false, err
	}
	regular := e.mode.IsRegular() && !e.hardLink
	if found, is := s.found[e.name]; is {
		if delete(s.found, e.name); regular && found == (foundFile{e.size, e.permissions(0)}) {
			return false, nil
		}
		if err := unix.Unlinkat(s.root, e.name, 0); err != nil {
			return false, err
		}
	}
	if e.hardLink {
		if e.target, err = localName(e.target); err == nil {
			err = unix.Linkat(s.root, e.target, s.root, e.name, 0)
		}
	} else if !regular {
		s.symlinks = append(s.symlinks, e)
	}
	return regular, err
}

func (s *stager) finish() (err error) {
	for name := range s.found {
		err = errors.Join(err, unix.Unlinkat(s.root, name, 0))
	}
	for _, name := range slices.Backward(s.foundFolders) {
		if _, needed := s.folders[name]; !needed {
			err = errors.Join(err, unix.Unlinkat(s.root, name, unix.AT_REMOVEDIR))
		}
	}
	// Every entry's parents are folders by now, so no link is made through another.
	for _, e := range s.symlinks {
		err = errors.Join(err, unix.Symlinkat(e.target, s.root, e.name))
		setTimeAt(s.root, e.name, e.modified)
	}
	s.staged.Implied = map[string]bool{}
	for name, e := range s.folders {
		mode := fs.FileMode(0o755)
		if e == nil {
			s.staged.Implied[name] = true
		} else {
			mode = e.permissions(0)
			setTimeAt(s.root, name, e.modified)
		}
		var stat unix.Stat_t
		if unix.Fstatat(s.root, name, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil && fs.FileMode(stat.Mode).Perm() != mode {
			_ = unix.Fchmodat(s.root, name, uint32(fs.FileMode(stat.Mode)&unix.S_ISGID|mode), 0) // Some network volumes refuse.
		}
	}
	return err
}

func setTimeAt(dir int, name string, at time.Time) {
	if modified, err := unix.TimeToTimespec(at); err == nil {
		_ = unix.UtimesNanoAt(dir, name, []unix.Timespec{modified, modified}, unix.AT_SYMLINK_NOFOLLOW)
	}
}

// stageWriter keeps the last file's folder open.
type stageWriter struct {
	*stager
	buffer     []byte
	folderName string
	folder     descriptor
}

func (s *stager) newWriter() entryWriter {
	return &stageWriter{stager: s, buffer: make([]byte, copyBuffer)}
}

func (w *stageWriter) add(e entry, content io.Reader) (err error) {
	if e.name, err = localName(e.name); err != nil {
		return err
	}
	if unwritten, err := w.admit(e); err != nil || !unwritten {
		return err
	}
	if parent := path.Dir(e.name); parent != w.folderName {
		w.close()
		if w.folder, err = descriptor(w.root).open(parent, unix.O_DIRECTORY, 0); err != nil {
			return err
		}
		w.folderName = parent
	}
	name, mode := path.Base(e.name), e.permissions(0)
	file, err := w.folder.open(name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, mode)
	if err != nil {
		return err
	}
	if mode&usualUmask != 0 {
		_ = unix.Fchmod(int(file), uint32(mode)) // Some network volumes have one mode for all, and refuse.
	}
	err = errors.Join(file.fill(content, w.buffer), unix.Close(int(file)))
	setTimeAt(int(w.folder), name, e.modified)
	return err
}

func (w *stageWriter) close() {
	if w.folderName != "" {
		unix.Close(int(w.folder))
	}
	w.folderName = ""
}

// descriptor is an open file. An os.File would cost each small file two more system calls.
type descriptor int

func (d descriptor) open(name string, flags int, mode fs.FileMode) (descriptor, error) {
	opened, err := filemodes.OpenAt(int(d), name, flags|unix.O_NOFOLLOW, mode)
	return descriptor(opened), err
}

// fill writes whole buffers, where a decompressor gives 32 KiB at a time.
func (d descriptor) fill(content io.Reader, buffer []byte) error {
	for used := 0; ; {
		n, err := content.Read(buffer[used:])
		ended := err == io.EOF //nolint:errorlint // Readers return io.EOF itself.
		if err != nil && !ended {
			return err
		}
		if used += n; used < len(buffer) && !ended {
			continue
		}
		for rest := buffer[:used]; len(rest) > 0; rest = rest[max(n, 0):] {
			if n, err = unix.Write(int(d), rest); err != nil && !errors.Is(err, unix.EINTR) {
				return err
			}
		}
		if used = 0; ended {
			return nil
		}
	}
}
