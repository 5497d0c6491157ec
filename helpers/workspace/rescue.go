package workspace

import (
	"golang.org/x/sys/unix"
)

// rescue moves the files below n that are unchanged from one folder to an empty one, where they are as the
// helper first made them. It updates the nodes, and reports whether no file is missing. A folder that has changed
// is made anew, so that nothing that a job has done to it, or put in it, comes along.
func rescue(from, to folder, n *node) (complete bool) {
	check(from, n)
	takeBack(from, n)
	return move(from, to, n)
}

// takeBack undoes the handing over of unchanged files to the job's user.
func takeBack(f folder, n *node) (done bool) {
	done = true
	for i := range n.children {
		child := &n.children[i]
		if child.isFolder() && child.anyHandedOver() {
			below := f.open(child.name)
			if !takeBack(below, child) {
				child.stamp, done = stamp{}, false
			}
			below.close()
		}
		if child.handedOver && child.stamp != (stamp{}) && !f.restore(child) {
			done = false
		}
	}
	return done
}

func (n *node) anyHandedOver() bool {
	for i := range n.children {
		if n.children[i].handedOver || n.children[i].anyHandedOver() {
			return true
		}
	}
	return false
}

// restore gives a file the access with which it was made, and its node the new stamp, or none if that fails.
func (f folder) restore(n *node) bool {
	// The stat tells whether these have worked.
	_ = unix.Fchownat(int(f), n.name, int(n.made.uid), int(n.made.gid), unix.AT_SYMLINK_NOFOLLOW)
	if f.stamp(n.name).Mode != n.made.mode {
		_ = unix.Fchmodat(int(f), n.name, uint32(n.made.mode&^unix.S_IFMT), 0)
	}
	stat := f.stat(n.name)
	if n.stamp = stampOf(&stat); accessOf(&stat) != n.made {
		n.stamp = stamp{}
	}
	return n.stamp != stamp{}
}

func move(from, to folder, n *node) (complete bool) {
	complete = true
	for i := range n.children {
		child := &n.children[i]
		switch {
		case child.stamp != stamp{} && unix.Renameat(int(from), child.name, int(to), child.name) == nil:
			child.stamp = to.stamp(child.name)
		case child.isFolder():
			complete = remake(from, to, child) && complete
		default:
			child.stamp, complete = stamp{}, false
		}
	}
	return complete
}

func remake(from, to folder, n *node) (complete bool) {
	_ = unix.Mkdirat(int(to), n.name, 0o777) // If this fails, so does all below.
	old, made := from.open(n.name), to.open(n.name)
	defer old.close()
	defer made.close()
	complete = move(old, made, n)
	modified := unix.NsecToTimespec(n.modified)
	_ = unix.UtimesNanoAt(int(to), n.name, []unix.Timespec{modified, modified}, unix.AT_SYMLINK_NOFOLLOW) // Times are not promised.
	return to.restore(n) && complete
}
