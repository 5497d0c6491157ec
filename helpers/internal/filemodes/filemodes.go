// Package filemodes gives files the modes and owners that the users of a pod need, and has the file calls that the helper's packages share.
package filemodes

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// MakeShared is MkdirAll for folders that any uid must be able to write.
func MakeShared(dir string) error {
	if info, err := os.Stat(dir); err == nil && info.IsDir() {
		return nil
	}
	if parent := filepath.Dir(dir); parent != dir {
		if err := MakeShared(parent); err != nil {
			return err
		}
	}
	err := os.Mkdir(dir, fs.ModePerm)
	info, statErr := os.Stat(dir)
	switch {
	case statErr != nil || !info.IsDir():
		return errors.Join(err, statErr)
	case err == nil:
		_ = os.Chmod(dir, info.Mode()|fs.ModePerm) // Some network volumes have one mode for all, and refuse.
	}
	return nil
}

// RemoveAll also removes read-only folders, such as those of Go's module cache.
func RemoveAll(path string) error {
	if os.RemoveAll(path) == nil {
		return nil
	}
	ResetModes(path)
	return os.RemoveAll(path)
}

// OpenToAll gives every user what the owner may do, and the right to change folders.
func OpenToAll(root string) { spreadModes(root, 0, 0) }

// ResetModes gives files the modes that they have when they are made under umask 022.
func ResetModes(root string) { spreadModes(root, 0o022, 0o6) }

// spreadModes passes over what it cannot change: that shows when something needs it.
func spreadModes(root string, umask, granted fs.FileMode) {
	walk(root, func(path string, info fs.FileInfo) {
		owner := info.Mode()>>6&7 | granted
		if info.IsDir() {
			owner = 7
		}
		if mode := info.Mode()&^fs.ModePerm | owner*0o111&^umask; mode != info.Mode() && info.Mode().Type()&^fs.ModeDir == 0 {
			_ = os.Chmod(path, mode)
		}
	})
}

// GiveTo makes a user the owner of all under root, and reports whether that is allowed.
func GiveTo(root string, uid, gid int) (allowed bool) {
	allowed = true
	walk(root, func(path string, info fs.FileInfo) {
		if allowed && int(info.Sys().(*syscall.Stat_t).Uid) != uid {
			err := os.Lchown(path, uid, gid)
			allowed = err == nil || path != root
		}
	})
	return allowed
}

// walk visits a folder before its content. It leaves out other volumes that are mounted below root.
func walk(root string, visit func(path string, info fs.FileInfo)) {
	var top *syscall.Stat_t
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil //nolint:nilerr // the rest is still worth visiting
		}
		info, err := entry.Info()
		if err != nil {
			return nil //nolint:nilerr // a service has removed it
		}
		if stat := info.Sys().(*syscall.Stat_t); top == nil {
			top = stat
		} else if info.IsDir() && stat.Dev != top.Dev {
			return fs.SkipDir
		}
		visit(path, info)
		return nil
	})
}
