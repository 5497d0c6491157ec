package archive

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"syscall"

	"golang.org/x/sys/unix"
)

// Place moves what Stage has left in from into dir, on the same mount, with the result that Extract would have had.
// It refuses where that is not plain, as when a folder meets a file or a link. Errors are undone as Extract's are.
// Whatever comes of it, from is of no further use.
func Place(from string, staged Staged, dir string, protect Protect) (Extraction, error) {
	return extractInto(dir, ExtractOptions{Protect: protect}, func(x *extractor) error {
		err := placer{x, from, staged.Implied}.merge(".")
		x.files.Store(int64(staged.Files - len(x.skipped)))
		x.warnings = staged.Warnings
		return err
	})
}

type placer struct {
	*extractor
	from    string
	implied map[string]bool
}

// merge moves the content of a folder that both sides have.
func (p placer) merge(folder string) error {
	source, err := os.Open(path.Join(p.from, folder))
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := p.root.OpenFile(folder, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer target.Close()
	sourceInfo, err := source.Stat()
	if err != nil {
		return err
	}
	if info, err := target.Stat(); err != nil || inheritedGroup(info) != inheritedGroup(sourceInfo) {
		return fmt.Errorf("%s gives new files another group", folder)
	}
	if folder != "." && !p.implied[folder] {
		p.folders = append(p.folders, entry{name: folder, mode: sourceInfo.Mode(), modified: sourceInfo.ModTime()})
	}
	children, err := source.ReadDir(-1)
	for _, child := range children {
		if err == nil {
			err = p.move(source, target, path.Join(folder, child.Name()), child.IsDir())
		}
	}
	return err
}

func (p placer) move(source, target *os.File, name string, isFolder bool) error {
	var there unix.Stat_t
	base := path.Base(name)
	switch err := unix.Fstatat(int(target.Fd()), base, &there, unix.AT_SYMLINK_NOFOLLOW); {
	case errors.Is(err, fs.ErrNotExist) && isFolder && p.protects(name+"/", false):
		if _, err := p.makeFolders(name); err != nil {
			return err
		}
		return p.merge(name)
	case errors.Is(err, fs.ErrNotExist) && !isFolder && p.protects(name, false):
		return p.outcome(entry{name: name}, errProtected)
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	case isFolder != (there.Mode&unix.S_IFMT == unix.S_IFDIR):
		return fmt.Errorf("%s is a folder on one side only", name)
	case isFolder:
		return p.merge(name)
	default:
		if err := p.makeRoom(name); err != nil {
			return p.outcome(entry{name: name}, err)
		}
	}
	err := unix.Renameat(int(source.Fd()), base, int(target.Fd()), base)
	if err == nil {
		p.note(change{name: name, withContent: true})
	}
	return err
}

// inheritedGroup is -1 for a folder whose new files get their maker's.
func inheritedGroup(folder fs.FileInfo) int64 {
	if folder.Mode()&fs.ModeSetgid == 0 {
		return -1
	}
	return int64(folder.Sys().(*syscall.Stat_t).Gid)
}
