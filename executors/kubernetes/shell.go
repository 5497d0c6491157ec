package kubernetes

import (
	"context"
	"errors"

	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"

	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
)

func (r *run) Shell(ctx context.Context, terminal executors.Terminal) error {
	if !r.state.Attempt.EverAttached {
		return errors.New("the job's pod never started")
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	err := r.helpers.Exec(ctx, r.container(podstatus.Build), []string{"sh", r.job.Objects.Dirs.ShellScript()},
		remotecommand.StreamOptions{
			Stdin: terminal.In, Stdout: terminal.Out, Tty: true, TerminalSizeQueue: sizeQueue{ctx.Done(), terminal.Sizes},
		})
	if _, exited := errors.AsType[exec.CodeExitError](err); exited {
		return nil // the status of the user's last command
	}
	return err
}

type sizeQueue struct {
	done  <-chan struct{}
	sizes <-chan executors.TerminalSize
}

func (q sizeQueue) Next() *remotecommand.TerminalSize {
	select {
	case size, ok := <-q.sizes:
		if ok {
			return new(remotecommand.TerminalSize(size))
		}
	case <-q.done:
	}
	return nil
}
