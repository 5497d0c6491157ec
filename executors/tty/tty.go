// Package tty lends this process's terminal to a shell in a job.
package tty

import (
	"context"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"golang.org/x/term"

	"github.com/podrunner/gitlab-runner/executors"
)

// Descriptor returns that of a stream which is a terminal.
func Descriptor[Stream any](stream Stream) (fd int, isTerminal bool) {
	file, ok := any(stream).(*os.File)
	if !ok {
		return 0, false
	}
	return int(file.Fd()), term.IsTerminal(int(file.Fd()))
}

// SizeOf gives the usual size for a stream that has none.
func SizeOf(out io.Writer) executors.TerminalSize {
	if fd, ok := Descriptor(out); ok {
		if width, height, err := term.GetSize(fd); err == nil && width > 0 && height > 0 {
			return executors.TerminalSize{Width: uint16(width), Height: uint16(height)}
		}
	}
	return executors.TerminalSize{Width: 80, Height: 24}
}

// Console serves one shell at a time.
type Console struct {
	In  io.Reader
	Out io.Writer
	// typed has one reader of the input for all shells: a read cannot be taken back,
	// so one that a closed shell left waiting would swallow the next one's keys.
	typed chan []byte
}

// Attach runs the shell with a TTY, and keeps the terminal in raw mode meanwhile.
func (c *Console) Attach(ctx context.Context, shell executors.Shell) error {
	if fd, ok := Descriptor(c.In); ok {
		cooked, err := term.MakeRaw(fd)
		if err != nil {
			return err
		}
		defer func() { _ = term.Restore(fd, cooked) }()
	}
	if c.typed == nil {
		c.typed = make(chan []byte)
		go c.readInput()
	}
	var feeders sync.WaitGroup
	defer feeders.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	keys, keyboard := io.Pipe()
	defer keys.Close()
	sizes := make(chan executors.TerminalSize)
	feeders.Go(func() { c.feedKeys(ctx, keyboard) })
	feeders.Go(func() { c.feedSizes(ctx, sizes) })
	return shell(ctx, executors.Terminal{In: keys, Out: c.Out, Sizes: sizes})
}

// readInput lasts as long as the input does.
func (c *Console) readInput() {
	defer close(c.typed)
	for {
		keys := make([]byte, 4096)
		n, err := c.In.Read(keys)
		if n > 0 {
			c.typed <- keys[:n]
		}
		if err != nil {
			return
		}
	}
}

func (c *Console) feedKeys(ctx context.Context, keyboard *io.PipeWriter) {
	const endOfInput = "\nexit\n"
	for {
		select {
		case keys, more := <-c.typed:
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

func (c *Console) feedSizes(ctx context.Context, sizes chan<- executors.TerminalSize) {
	defer close(sizes)
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)
	for ctx.Err() == nil {
		select {
		case sizes <- SizeOf(c.Out):
		case <-ctx.Done():
		}
		select {
		case <-resized:
		case <-ctx.Done():
		}
	}
}
