package config

import (
	"context"
	"crypto/sha256"
	"time"
)

const (
	watchInterval = time.Second
	// settleTime is how long a file must stay the same to count as fully written.
	settleTime = 200 * time.Millisecond
)

// Watch calls onChange each time that the file's content has changed, until
// the context ends. A file that cannot be read has not changed yet.
//
// It compares content, because that alone sees every way to replace a file: in
// place, by a rename, or by the swap of a symlink above it as in a ConfigMap.
func Watch(ctx context.Context, path string, onChange func()) {
	known, _ := digest(path)
	candidate := known
	timer := time.NewTimer(watchInterval)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		}
		wait := watchInterval
		switch current, err := digest(path); {
		case err != nil || current == known:
			candidate = known
		case current != candidate:
			candidate, wait = current, settleTime
		default:
			known = current
			onChange()
		}
		timer.Reset(wait)
	}
}

func digest(path string) ([sha256.Size]byte, error) {
	data, err := readFile(path)
	if err != nil {
		return [sha256.Size]byte{}, err
	}
	return sha256.Sum256(data), nil
}
