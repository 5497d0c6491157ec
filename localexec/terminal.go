package localexec

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"golang.org/x/term"

	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/localexec/internal/view"
)

// terminalOf returns the descriptor of a stream that is a terminal.
func terminalOf[Stream any](stream Stream) (int, bool) {
	file, ok := any(stream).(*os.File)
	if !ok {
		return 0, false
	}
	return int(file.Fd()), term.IsTerminal(int(file.Fd()))
}

func sizeOf(out io.Writer) executors.TerminalSize {
	if fd, ok := terminalOf(out); ok {
		if width, height, err := term.GetSize(fd); err == nil && width > 0 && height > 0 {
			return executors.TerminalSize{Width: uint16(width), Height: uint16(height)}
		}
	}
	return executors.TerminalSize{Width: 80, Height: 24}
}

func screenOf(out io.Writer) view.Screen {
	if _, ok := terminalOf(out); !ok || os.Getenv("TERM") == "dumb" {
		return view.Screen{}
	}
	return view.Screen{Colour: os.Getenv("NO_COLOR") == "", Height: func() int { return int(sizeOf(out).Height) }}
}

// shells lends the user's terminal to one failed job at a time.
type shells struct {
	in   io.Reader
	out  io.Writer
	view *view.View

	mu sync.Mutex
	// typed has one reader of the input for all shells: a read cannot be taken back,
	// so one that a closed shell left waiting would swallow the next one's keys.
	typed chan []byte
}

func (s *shells) open(ctx context.Context, name string, job executors.Run) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if ctx.Err() != nil {
		return
	}
	defer s.view.Pause()()
	fmt.Fprintf(s.out, "\nOpening a shell in the container of %s. Leave it with exit; other jobs go on meanwhile.\n", name)
	if err := s.attach(ctx, job); err != nil && ctx.Err() == nil {
		fmt.Fprintf(s.out, "The shell ended: %v\n", err)
	}
}

func (s *shells) attach(ctx context.Context, job executors.Run) error {
	if fd, ok := terminalOf(s.in); ok {
		cooked, err := term.MakeRaw(fd)
		if err != nil {
			return err
		}
		defer func() { _ = term.Restore(fd, cooked) }()
	}
	if s.typed == nil {
		s.typed = make(chan []byte)
		go s.readInput()
	}
	var feeders sync.WaitGroup
	defer feeders.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	keys, keyboard := io.Pipe()
	defer keys.Close()
	sizes := make(chan executors.TerminalSize)
	feeders.Go(func() { s.feedKeys(ctx, keyboard) })
	feeders.Go(func() { s.feedSizes(ctx, sizes) })
	return job.Shell(ctx, executors.Terminal{In: keys, Out: s.out, Sizes: sizes})
}

// readInput lasts as long as the input does.
func (s *shells) readInput() {
	defer close(s.typed)
	for {
		keys := make([]byte, 4096)
		n, err := s.in.Read(keys)
		if n > 0 {
			s.typed <- keys[:n]
		}
		if err != nil {
			return
		}
	}
}

func (s *shells) feedKeys(ctx context.Context, keyboard *io.PipeWriter) {
	const endOfInput = "\nexit\n"
	for {
		select {
		case keys, more := <-s.typed:
			if !more {
				// A shell on a terminal does not see its input close.
				_, _ = io.WriteString(keyboard, endOfInput)
				return
			}
			_, _ = keyboard.Write(keys)
		case <-ctx.Done():
			return
		}
	}
}

func (s *shells) feedSizes(ctx context.Context, sizes chan<- executors.TerminalSize) {
	defer close(sizes)
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)
	for ctx.Err() == nil {
		select {
		case sizes <- sizeOf(s.out):
		case <-ctx.Done():
		}
		select {
		case <-resized:
		case <-ctx.Done():
		}
	}
}
