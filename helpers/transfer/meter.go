package transfer

import (
	"fmt"
	"sync"
	"time"
)

// Meter reports progress every TRANSFER_METER_FREQUENCY, if the job has set that, until stop is called.
func (c *Client) Meter(label string) (stop func()) {
	if c.meterEvery == 0 {
		return func() {}
	}
	start, before := time.Now(), c.moved.Load()
	report := func() {
		moved := c.moved.Load() - before
		c.log.Printf("%s %s (%s/s)", label, Size(moved), Size(int64(float64(moved)/max(time.Since(start).Seconds(), 1e-3))))
	}
	ticker, done := time.NewTicker(max(c.meterEvery, 100*time.Millisecond)), make(chan struct{})
	var reporter sync.WaitGroup
	reporter.Go(func() {
		for {
			select {
			case <-ticker.C:
				report()
			case <-done:
				return
			}
		}
	})
	return func() {
		ticker.Stop()
		close(done)
		reporter.Wait()
		report()
	}
}

// Size puts a number of bytes in words.
func Size(bytes int64) string {
	if bytes < 1<<10 {
		return fmt.Sprintf("%d B", bytes)
	}
	size, units := float64(bytes)/(1<<10), "KMGTPE"
	for ; size >= 1<<10; size /= 1 << 10 {
		units = units[1:]
	}
	return fmt.Sprintf("%.1f %ciB", size, units[0])
}
