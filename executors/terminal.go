package executors

import (
	"context"
	"fmt"
	"io"
)

// Shell runs a shell or a command where a job's scripts run, until that ends or ctx does.
// A status other than 0 comes as an ExitStatus.
type Shell func(ctx context.Context, terminal Terminal) error

// ExitStatus is that of a Shell.
type ExitStatus int

func (s ExitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// Terminal is the user's end of a Shell.
type Terminal struct {
	In  io.Reader
	Out io.Writer
	// Err is set for plain streams, and nil if the Shell is to have a TTY.
	Err io.Writer
	// Sizes delivers the TTY's size, at first and with each change.
	Sizes <-chan TerminalSize
}

// TerminalSize is in characters.
type TerminalSize struct {
	Width, Height uint16
}
