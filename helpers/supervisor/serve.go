//go:build linux

// Package supervisor is the first process of the helper container. It plays the
// job whether or not a runner is attached, and keeps the log and the result until
// a runner has taken them.
package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/podrunner/gitlab-runner/common/atomicfile"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/helpers/agent"
	"github.com/podrunner/gitlab-runner/helpers/shell"
	"github.com/podrunner/gitlab-runner/helpers/stages"
)

const (
	terminationMessage = "/dev/termination-log"
	confirmationPoll   = 10 * time.Millisecond
)

// Serve runs the pod's one job, and returns when the pod may end.
func Serve(dirs wire.Dirs) error {
	syscall.Umask(0o022)
	terminated, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()

	// The agent connects as soon as it sees the binary, so listen first.
	build, err := agent.Listen(dirs.Scripts)
	if err != nil {
		return fmt.Errorf("listening for the build container: %w", err)
	}
	defer build.Close()
	shells, err := shell.Listen(dirs.Scripts)
	if err != nil {
		return fmt.Errorf("listening for shells: %w", err)
	}
	defer shells.Close()
	if err := install(dirs.Binary()); err != nil {
		return fmt.Errorf("copying the helper for the build container: %w", err)
	}
	home := filepath.Join(dirs.Logs, "home")
	if err := os.MkdirAll(home, 0o700); err != nil {
		return err
	}
	log, err := os.OpenFile(filepath.Join(dirs.Logs, "log"), os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}

	s := newSupervisor(&spool{file: log}, terminated.Done(), pod{
		warm: os.Getenv(wire.WarmVariable) != "",
		play: func(ctx context.Context, setup stages.Setup) *job.Failure {
			setup.Agent, setup.ScriptsDir, setup.Home, setup.OnPlace = build, dirs.Scripts, home, shells.Set
			setup.Private = append([]string{dirs.Scripts, dirs.Logs, dirs.Plan}, setup.Plan.HelperMounts...)
			if setup.Memory.Limit, setup.Memory.Used = agent.MemoryLimit(); setup.Memory.Limit > 0 {
				debug.SetMemoryLimit(setup.Memory.Limit / 100 * 70) // Garbage must not fill the container.
			}
			setup.WorkspaceVolume, setup.Started = findWorkspace(dirs)
			return stages.Play(ctx, setup)
		},
		stopWaitingForBuild: func() { build.Close() },
		// Both records are extras: the stream tells the same to an attached runner.
		recordStage: func(stage string) { _ = os.WriteFile(dirs.StageFile(), []byte(stage+"\n"), 0o600) },
		recordResult: func(result wire.Result) {
			message, _ := json.Marshal(withoutMessage(result))
			_ = os.WriteFile(terminationMessage, message, 0o600)
		},
	})
	if err := readSecret(s, dirs); err != nil {
		return err
	}
	runners, err := net.Listen("unix", socket(dirs.Logs))
	if err != nil {
		return fmt.Errorf("listening for the runner: %w", err)
	}
	defer runners.Close()
	go s.accept(runners)
	go shells.Serve(func() { s.printLine(wire.Line{Text: "Someone has opened a shell in this job", Warning: true}) })
	s.run()
	return nil
}

// findWorkspace gives those of workspace.Setup. The runtime writes the pod's hostname before it starts any container.
func findWorkspace(dirs wire.Dirs) (volume string, started time.Time) {
	if _, err := os.Stat(dirs.Workspace()); errors.Is(err, fs.ErrNotExist) {
		return "", started
	}
	if hostname, err := os.Stat("/etc/hostname"); err == nil {
		return dirs.Workspace(), hostname.ModTime()
	}
	return dirs.Workspace(), time.Now()
}

// readSecret takes the commands that the runner left in the job's Secret.
func readSecret(s *supervisor, dirs wire.Dirs) error {
	encoded, err := os.ReadFile(filepath.Join(dirs.Plan, wire.PlanFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil // a warm pod
	}
	if err != nil {
		return err
	}
	s.execute(wire.Command{Plan: encoded})
	// Without that file, the runner says when to start.
	if start, _ := os.ReadFile(filepath.Join(dirs.Plan, wire.StartFile)); len(start) > 0 {
		go startOnceConfirmed(s, dirs.ConfirmedFile())
	}
	return nil
}

// startOnceConfirmed waits for the kubelet. If that dies before it has heard of our
// start, the container runtime kills us, and the job must not have begun.
func startOnceConfirmed(s *supervisor, path string) {
	for !s.started.IsSet() && s.ctx.Err() == nil {
		if _, err := os.Stat(path); err == nil {
			s.execute(wire.Command{Start: true})
			return
		}
		time.Sleep(confirmationPoll)
	}
}

// install puts this program at path, unless the runner has.
func install(path string) error {
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer self.Close()
	return atomicfile.Copy(path, 0o755, self)
}

// withoutMessage keeps a failure's words out of the pod's status: they are not masked.
func withoutMessage(result wire.Result) wire.Result {
	if result.Failure != nil {
		failure := *result.Failure
		failure.Message = ""
		result.Failure = &failure
	}
	return result
}
