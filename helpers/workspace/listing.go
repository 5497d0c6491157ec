package workspace

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"strings"

	"golang.org/x/sys/unix"
)

// stamp changes whenever a file does: no program can set the time of an inode's last change. The zero stamp is no file's.
type stamp struct {
	Inode         uint64
	Changed, Size int64
	// Mode is as stat gives it.
	Mode fs.FileMode
}

func stampOf(stat *unix.Stat_t) stamp {
	return stamp{stat.Ino, stat.Ctim.Nano(), stat.Size, fs.FileMode(stat.Mode)}
}

// access is who may do what with a file. The mode is as stat gives it.
type access struct {
	mode     fs.FileMode
	uid, gid uint32
}

func accessOf(stat *unix.Stat_t) access { return access{fs.FileMode(stat.Mode), stat.Uid, stat.Gid} }

// node is a file, a link or a folder that the helper has written. The root of a listing has only children.
type node struct {
	name string
	// stamp is zero if the file has changed since. A folder's is also zero if it holds more than its children.
	stamp stamp
	// made is the access before the files were handed to the job's user.
	made     access
	modified int64
	// sum, if set, is the content's SHA-256.
	sum string
	// implied is that of archive.Staged.
	implied bool
	// handedOver means that check has found another access than made. It is not stored.
	handedOver bool
	children   []node
}

func (n *node) isFolder() bool { return n.made.mode&unix.S_IFMT == unix.S_IFDIR }

// walk visits all that is below a folder, whose path is prefix.
func (n *node) walk(prefix string, visit func(prefix string, n *node)) {
	for i := range n.children {
		child := &n.children[i]
		if visit(prefix, child); child.isFolder() {
			child.walk(prefix+child.name+"/", visit)
		}
	}
}

// maxListed keeps the listings that are in memory within a quarter of the helper's memory.
func maxListed(memoryLimit int64) int {
	const most, bytesEach = 5_000_000, 200
	if memoryLimit == 0 {
		return most
	}
	return int(min(memoryLimit/4/bytesEach, most))
}

// maxDepth is more folders than a path can hold.
const maxDepth = 2048

var errBadListing = errors.New("the listing is damaged, or too long")

// encode gives each node's numbers as varints, its two texts, and its children. A checksum ends it.
func (n *node) encode() []byte { return withChecksum(n.appendTo(nil)) }

func withChecksum(data []byte) []byte {
	return binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
}

func (n *node) appendTo(out []byte) []byte {
	var implied int64
	if n.implied {
		implied = 1
	}
	for _, number := range [...]int64{
		int64(n.stamp.Inode), n.stamp.Changed, n.stamp.Size, int64(n.stamp.Mode), int64(n.made.mode), int64(n.made.uid), int64(n.made.gid),
		n.modified, implied, int64(len(n.name)), int64(len(n.sum)), int64(len(n.children)),
	} {
		out = binary.AppendVarint(out, number)
	}
	out = append(append(out, n.name...), n.sum...)
	for i := range n.children {
		out = n.children[i].appendTo(out)
	}
	return out
}

// decode refuses more than limit nodes, and any name that could lead out of a folder.
func decode(data []byte, limit int) (*node, error) {
	end := len(data) - crc32.Size
	if end < 0 || binary.BigEndian.Uint32(data[end:]) != crc32.ChecksumIEEE(data[:end]) {
		return nil, errBadListing
	}
	d, root := decoder{data[:end], int64(limit)}, &node{}
	if !d.read(root, 0) || len(d.rest) > 0 {
		return nil, errBadListing
	}
	return root, nil
}

type decoder struct {
	rest    []byte
	allowed int64
}

func (d *decoder) read(n *node, depth int) bool {
	var v [12]int64
	for i := range v {
		number, length := binary.Varint(d.rest)
		if length <= 0 {
			return false
		}
		v[i], d.rest = number, d.rest[length:]
	}
	name, sum, children, rest := v[9], v[10], v[11], int64(len(d.rest))
	if min(name, sum, children) < 0 || name > rest || sum > rest-name || children > min(d.allowed, rest) || depth > maxDepth {
		return false
	}
	*n = node{
		name: string(d.rest[:name]), sum: string(d.rest[name : name+sum]), modified: v[7], implied: v[8] != 0,
		stamp: stamp{uint64(v[0]), v[1], v[2], fs.FileMode(v[3])}, made: access{fs.FileMode(v[4]), uint32(v[5]), uint32(v[6])},
	}
	if depth > 0 && (n.name == "" || n.name == "." || n.name == ".." || strings.Contains(n.name, "/")) {
		return false
	}
	if d.rest, d.allowed = d.rest[name+sum:], d.allowed-children; children > 0 {
		n.children = make([]node, children)
	}
	for i := range n.children {
		if !d.read(&n.children[i], depth+1) {
			return false
		}
	}
	return true
}
