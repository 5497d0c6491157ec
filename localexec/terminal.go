package localexec

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/executors/tty"
	"github.com/podrunner/gitlab-runner/localexec/internal/view"
)

func screenOf(out io.Writer) view.Screen {
	if _, ok := tty.Descriptor(out); !ok || os.Getenv("TERM") == "dumb" {
		return view.Screen{}
	}
	return view.Screen{Colour: os.Getenv("NO_COLOR") == "", Height: func() int { return int(tty.SizeOf(out).Height) }}
}

// shells lends the user's terminal to one failed job at a time.
type shells struct {
	mu      sync.Mutex
	console tty.Console
	view    *view.View
}

func (s *shells) open(ctx context.Context, name string, job executors.Run) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if ctx.Err() != nil {
		return
	}
	defer s.view.Pause()()
	fmt.Fprintf(s.console.Out, "\nOpening a shell in the container of %s. Leave it with exit; other jobs go on meanwhile.\n", name)
	shell, err := job.AwaitShell(ctx)
	if err == nil {
		err = s.console.Attach(ctx, shell)
	}
	if _, ofLastCommand := errors.AsType[executors.ExitStatus](err); err != nil && !ofLastCommand && ctx.Err() == nil {
		fmt.Fprintf(s.console.Out, "The shell ended: %v\n", err)
	}
}
