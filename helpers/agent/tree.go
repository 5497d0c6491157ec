//go:build linux

package agent

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"syscall"
)

const (
	maxListed  = 50
	maxCommand = 4 << 10
)

type process struct {
	pid, parent, group int
	zombie             bool
}

// tree finds the job's processes. They are the agent's descendants, wherever
// they moved by setsid or a double fork, because the agent adopts orphans.
type tree struct {
	// inherited are the children of an entrypoint that became the agent. Its
	// daemons must outlast a cancel, for after_script.
	inherited map[int]bool
}

func newTree() tree {
	t := tree{inherited: map[int]bool{}}
	for _, child := range childrenByParent()[os.Getpid()] {
		t.inherited[child.pid] = true
	}
	return t
}

// processes lists the living, each after its parent.
func (t tree) processes() []process {
	children := childrenByParent()
	return t.walk(children[os.Getpid()], children)
}

// ListChild describes a child of this process, with its descendants.
func ListChild(pid int) Processes {
	children := childrenByParent()
	child := slices.DeleteFunc(children[os.Getpid()], func(p process) bool { return p.pid != pid })
	return describe(tree{}.walk(child, children))
}

func (t tree) walk(queue []process, children map[int][]process) (living []process) {
	for ; len(queue) > 0; queue = queue[1:] {
		if p := queue[0]; !t.inherited[p.pid] {
			queue = append(queue, children[p.pid]...)
			delete(children, p.pid) // /proc is no snapshot, and a reused pid could close a loop
			if !p.zombie {
				living = append(living, p)
			}
		}
	}
	return living
}

// signal reaches each process once, and returns how many there were. A group
// that one of them leads is signalled as a whole, so that no fork escapes.
func (t tree) signal(signal syscall.Signal) int {
	processes := t.processes()
	leaders := map[int]bool{}
	for _, p := range processes {
		leaders[p.pid] = p.pid == p.group
	}
	for _, p := range processes {
		// A process may have ended since, or belong to another user.
		if leaders[p.pid] {
			_ = syscall.Kill(-p.group, signal)
		} else if !leaders[p.group] {
			_ = syscall.Kill(p.pid, signal)
		}
	}
	return len(processes)
}

func (t tree) hasFilter() bool {
	return slices.ContainsFunc(t.processes(), func(p process) bool {
		input, err := os.Stat(p.file("fd/0"))
		return err == nil && input.Mode()&os.ModeNamedPipe != 0
	})
}

func describe(living []process) (all Processes) {
	all.More = max(len(living)-maxListed, 0)
	for _, p := range living[:len(living)-all.More] {
		command, _ := os.ReadFile(p.file("cmdline"))
		// Cut short, it could end in a part of a secret, which no mask would match.
		if len(command) == 0 || len(command) > maxCommand {
			name, _ := os.ReadFile(p.file("comm"))
			command = fmt.Appendf(nil, "[%s]", bytes.TrimSpace(name))
		}
		all.Listed = append(all.Listed, Process{p.pid, p.parent, bytes.ReplaceAll(bytes.TrimRight(command, "\x00"), []byte{0}, []byte{' '})})
	}
	return all
}

func (p process) file(name string) string { return fmt.Sprintf("/proc/%d/%s", p.pid, name) }

func childrenByParent() map[int][]process {
	children := map[int][]process{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		// Process 1 is nobody's descendant, and its group would read as "all processes".
		if pid, err := strconv.Atoi(entry.Name()); err != nil || pid <= 1 {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		if p, ok := parseStat(stat); ok {
			children[p.parent] = append(children[p.parent], p)
		}
	}
	return children
}

// parseStat reads "pid (name) state parent group ...", where the name may hold any byte.
func parseStat(stat []byte) (p process, ok bool) {
	pid, _, _ := bytes.Cut(stat, []byte(" "))
	var state string
	_, err := fmt.Sscan(string(pid)+" "+string(stat[bytes.LastIndexByte(stat, ')')+1:]), &p.pid, &state, &p.parent, &p.group)
	p.zombie = state == "Z"
	return p, err == nil && p.pid > 1
}
