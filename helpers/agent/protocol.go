//go:build linux

// Package agent runs scripts in the build container on the helper's behalf.
//
// The agent is that container's first process. It connects to a socket whose address
// the helper keeps in the scripts volume. Requests and events pass as lines of JSON,
// and the write end of a pipe for its output comes with each script.
// Both ends are the same binary, so the protocol has no version.
package agent

import (
	"net"
	"path/filepath"
	"syscall"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
)

func addressFile(scriptsDir string) string { return filepath.Join(scriptsDir, "agent.address") }

// A request sets one of its fields.
type request struct {
	Run  *runRequest  `json:"run,omitempty"`
	Stop *stopRequest `json:"stop,omitempty"`
	List bool         `json:"list,omitempty"`
	Who  bool         `json:"who,omitempty"`
}

type runRequest struct {
	Path string `json:"path"`
	// Env is bytes, because JSON would change strings that are not UTF-8.
	Env [][]byte `json:"env"`
}

type stopRequest struct {
	Grace time.Duration `json:"grace"`
}

// An event answers a runRequest with Exit or Error, a stopRequest with Stopped, List with Listed, and Who with Account.
type event struct {
	Exit    *Exit      `json:"exit,omitempty"`
	Error   string     `json:"error,omitempty"`
	Stopped bool       `json:"stopped,omitempty"`
	Listed  *Processes `json:"listed,omitempty"`
	Account *Account   `json:"account,omitempty"`
	// Sample comes unasked, from a script's start until a stop.
	Sample *job.Use `json:"sample,omitempty"`
}

// Account is the agent's user and environment, which scripts inherit. An entrypoint may have changed the container's.
type Account struct {
	UID    int   `json:"uid"`
	GID    int   `json:"gid"`
	Groups []int `json:"groups"`
	// Env is bytes, as in runRequest.
	Env [][]byte `json:"env"`
}

// Processes are those that scripts have started, each after its parent. More counts those past maxListed.
type Processes struct {
	Listed []Process `json:"listed"`
	More   int       `json:"more"`
}

// Process is one of them.
type Process struct {
	ID     int `json:"id"`
	Parent int `json:"parent"`
	// Command is bytes, because JSON would change a secret that is not UTF-8, and its mask would miss it.
	Command []byte `json:"command"`
}

// Exit is how a script ended.
type Exit struct {
	// Code is 128 plus the signal's number for a shell that was killed.
	Code int `json:"code"`
	// OutOfMemory means that the kernel killed a process of the container meanwhile.
	OutOfMemory bool `json:"out_of_memory,omitempty"`
	// Filters means that a process that reads a pipe is left, such as the tee of `exec > >(tee log)`.
	Filters bool `json:"filters,omitempty"`
}

// sendDescriptor sends it with a space, which JSON passes over.
func sendDescriptor(conn *net.UnixConn, fd int) error {
	_, _, err := conn.WriteMsgUnix([]byte{' '}, syscall.UnixRights(fd), nil)
	return err
}

// descriptorReader reads the socket, and passes on the descriptors that arrive. They are closed on exec.
type descriptorReader struct {
	conn        *net.UnixConn
	descriptors chan<- int
}

func (r descriptorReader) Read(p []byte) (int, error) {
	control := make([]byte, syscall.CmsgSpace(4))
	n, size, _, _, err := r.conn.ReadMsgUnix(p, control)
	if err != nil {
		return 0, err
	}
	messages, err := syscall.ParseSocketControlMessage(control[:size])
	if err != nil || len(messages) == 0 {
		return n, err
	}
	descriptors, err := syscall.ParseUnixRights(&messages[0])
	for _, descriptor := range descriptors {
		r.descriptors <- descriptor
	}
	return n, err
}
