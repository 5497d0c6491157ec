// Package archive chooses files in a project folder, packs them, and unpacks
// them again. Contents are streamed: memory grows with the number of files,
// never with their size.
package archive

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"
)

// Format is a kind of archive, by the name that GitLab gives it.
type Format string

// The formats that Write produces.
const (
	Zip     Format = "zip"
	ZipZstd Format = "zipzstd"
	TarZstd Format = "tarzstd"
	// Gzip is one gzip member for each file, and nothing around them.
	Gzip Format = "gzip"
	// Raw is a single file as it is.
	Raw Format = "raw"
)

// Level trades time for size.
type Level int

// Fastest stores zip entries without compression.
const (
	Fastest Level = iota - 2
	Fast
	Default
	Slow
	Slowest
)

// Options say how to pack.
type Options struct {
	Format Format
	Level  Level
	// Workers is the number of cores to use; 0 leaves the choice to the package.
	Workers int
	// Consume lets Write empty its list of files as it goes, which makes room for a zip's index.
	Consume bool
}

// ErrNoContent means that there are no files, or only folders for a format that holds only content.
var ErrNoContent = errors.New("none of the paths is a file")

const copyBuffer = 128 << 10

// Check gives the error with which Write would fail before its first byte.
func Check(files []*File, format Format) error {
	if len(files) == 0 {
		return ErrNoContent
	}
	switch format {
	case Zip, ZipZstd, TarZstd:
		return nil
	case Gzip, Raw:
		_, err := contents(files, format)
		return err
	}
	return unsupported(format)
}

func unsupported(format Format) error {
	return fmt.Errorf("the archive format %q is not supported: use zip, zipzstd, tarzstd, gzip or raw", format)
}

// Write packs files into w. The same files give the same bytes.
func Write(ctx context.Context, w io.Writer, files []*File, options Options) error {
	switch options.Format {
	case Zip, ZipZstd:
		return writeZip(ctx, w, files, options)
	case TarZstd:
		return writeTarZstd(ctx, w, files, options)
	case Gzip:
		return writeGzip(ctx, w, files, options.Level)
	case Raw:
		return writeRaw(ctx, w, files)
	}
	return unsupported(options.Format)
}

// workers bounds the default, because each worker holds some MiB, and a pod
// with no CPU limit sees all of its node's cores.
func workers(wanted int) int {
	if wanted > 0 {
		return wanted
	}
	const memoryEach = 16 << 20
	return min(runtime.GOMAXPROCS(0), int(min(max(debug.SetMemoryLimit(-1)/memoryEach, 1), 8)))
}

// interruptible ends a long copy when its context does.
type interruptible struct {
	ctx context.Context
	io.Reader
}

func (r interruptible) Read(p []byte) (int, error) {
	if r.ctx.Err() != nil {
		return 0, context.Cause(r.ctx)
	}
	return r.Reader.Read(p)
}
