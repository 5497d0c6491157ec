// Package virtualclock runs tests of the stream between the runner and the helper under testing/synctest.
package virtualclock

import (
	"runtime"
	"testing"
	"testing/synctest"
)

// Test is synctest.Test for a test that opens a stream. yamux keeps its timers in a sync.Pool, and the
// process ends if one of them passes from one clock to another. So in a package that uses Test,
// every test that opens a stream must use it, and none may run in parallel.
func Test(t *testing.T, test func(*testing.T)) {
	t.Helper()
	// It takes two collections to empty a pool.
	runtime.GC()
	runtime.GC()
	synctest.Test(t, test)
}
