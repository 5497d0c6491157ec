package workspace

import (
	"errors"

	"golang.org/x/sys/unix"
)

var errTooMany = errors.New("there are more files than the helper has memory to list: raise helper_memory_limit")

// Choice says which files of a folder make a part.
type Choice struct {
	// Takes is asked about each path, a folder's with a slash at its end. Folders of which nothing is taken are left out.
	// If it is nil, all is taken.
	Takes func(path string) bool
	// Hashed files stay in the part for as long as their content does. That suits those that cannot be made again without a download.
	Hashed bool
	// Count is about how many files are taken, if they may be many.
	Count int
}

// scanner makes a listing.
type scanner struct {
	Choice
	allowed int
	implied map[string]bool
	// sums are those that are known already.
	sums map[stamp]string
}

// scan fills in a folder's children.
func (s *scanner) scan(f folder, prefix string, n *node) error {
	names, err := f.names()
	if err != nil {
		return err
	}
	n.children = make([]node, 0, min(len(names), s.allowed))
	for _, name := range names {
		stat := f.stat(name)
		child := node{name: name, stamp: stampOf(&stat), made: accessOf(&stat), modified: stat.Mtim.Nano()}
		taken, err := s.take(f, prefix+name, &child)
		if err != nil {
			return err
		}
		if !taken {
			n.stamp = stamp{}
			continue
		}
		if s.allowed--; s.allowed < 0 {
			return errTooMany
		}
		n.children = append(n.children, child)
	}
	return nil
}

func (s *scanner) take(parent folder, path string, n *node) (bool, error) {
	switch kind := n.made.mode & unix.S_IFMT; {
	case kind == unix.S_IFDIR && (s.Takes == nil || s.Takes(path+"/")):
		f := parent.open(n.name)
		defer f.close()
		n.implied = s.Takes != nil || s.implied[path]
		err := s.scan(f, path+"/", n)
		return s.Takes == nil || len(n.children) > 0, err
	case kind != unix.S_IFREG && kind != unix.S_IFLNK, s.Takes != nil && !s.Takes(path):
		return false, nil
	case s.Hashed:
		if n.sum = s.sums[n.stamp]; n.sum == "" {
			n.sum = parent.sum(n.name)
		}
	}
	return true, nil
}

// check takes the stamp from each node below n whose file has changed, and from the folders above it. It reports whether none has.
func check(f folder, n *node) (unchanged bool) {
	unchanged = true
	for i := range n.children {
		child := &n.children[i]
		stat := f.stat(child.name)
		now := stampOf(&stat)
		same := now == child.stamp && now != stamp{}
		if child.isFolder() {
			below := f.open(child.name)
			same = check(below, child) && same
			below.close()
		} else if !same && child.sum != "" && stat.Mode&unix.S_IFMT == unix.S_IFREG && stat.Nlink == 1 && now.Size == child.stamp.Size {
			same, child.modified = f.sum(child.name) == child.sum, stat.Mtim.Nano()
		}
		if child.stamp, child.handedOver = now, accessOf(&stat) != child.made; !same {
			child.stamp, unchanged = stamp{}, false
		}
	}
	return unchanged
}

// restamp follows a change that the helper itself has made to the files below n. That leaves their times of
// modification alone, and a write by a service meanwhile does not.
// After a move, it passes over what is in a folder that was moved whole.
func restamp(f folder, n *node, moved bool) {
	for i := range n.children {
		child := &n.children[i]
		stat := f.stat(child.name)
		now := stampOf(&stat)
		same := now.Inode == child.stamp.Inode && now.Size == child.stamp.Size && stat.Mtim.Nano() == child.modified && child.stamp != stamp{}
		if child.stamp = now; !same {
			child.stamp = stamp{}
		}
		if child.isFolder() && (!same || !moved) {
			below := f.open(child.name)
			restamp(below, child, moved)
			below.close()
		}
	}
}
