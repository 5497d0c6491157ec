//go:build race

package simulation

// defaultJobs are few: the race detector makes a history ten times slower, and one goroutine has no races.
const defaultJobs = 400
