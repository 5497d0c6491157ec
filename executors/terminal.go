package executors

import (
	"context"
	"io"
)

// Debuggable is a Run that can open a shell where its job ran, between Follow
// and Release. The job's plan must have KeepShell set.
type Debuggable interface {
	Shell(ctx context.Context, terminal Terminal) error
}

// Terminal is the user's terminal, in raw mode.
type Terminal struct {
	In  io.Reader
	Out io.Writer
	// Sizes delivers the terminal's size, at first and with each change.
	Sizes <-chan TerminalSize
}

// TerminalSize is in characters.
type TerminalSize struct {
	Width, Height uint16
}
