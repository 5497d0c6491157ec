//go:build !race

package simulation

// defaultJobs make about 3,000 histories.
const defaultJobs = 6000
