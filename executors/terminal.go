package executors

import "io"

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
