package archive

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

const (
	// maxWindow bounds the memory that a zstd stream can ask for.
	maxWindow = 64 << 20
	// maxLinkTarget is Linux's PATH_MAX.
	maxLinkTarget = 4096
	// lowPriority is a nice value, with which a thread gets a tenth of a core that another wants too.
	lowPriority = 10
	// These are from PKWARE's APPNOTE.
	madeOnUnix, madeOnMacOS = 3, 19
)

var zstdMagic = []byte{0x28, 0xb5, 0x2f, 0xfd}

// Protect reports whether no entry may be written under a name, which a file has now or not. For the name of a
// missing folder, with a slash at its end, it reports whether any name below is such. It is safe for concurrent use.
type Protect func(name string, exists bool) bool

// ExtractOptions say how to unpack.
type ExtractOptions struct {
	// Workers is the number of cores to use; 0 leaves the choice to the package.
	Workers int
	// Protect may be nil.
	Protect Protect
	// LowPriority lets the container's other programs have a core before the workers on a zip do.
	LowPriority bool

	// umask is taken off the archive's modes.
	umask fs.FileMode
}

// Extraction is what came of unpacking.
type Extraction struct {
	// Files counts all that was written but folders.
	Files int
	// Skipped names the entries that were left out because of ExtractOptions.Protect, sorted.
	Skipped []string
	// Warnings are lines for the job's log.
	Warnings []string
}

// Extract unpacks a zip, or a tar in zstd, into dir. No entry can reach outside dir, by its name
// or through a symlink. After an error dir holds what it held before, unless that is ErrNotUndone.
func Extract(ctx context.Context, dir string, archive *io.SectionReader, options ExtractOptions) (Extraction, error) {
	return extractInto(dir, options, func(x *extractor) error { return read(ctx, x, archive, options) })
}

// destination takes an archive's entries, through a writer for each worker.
type destination interface{ newWriter() entryWriter }

// entryWriter may add regular files while others of its destination do.
type entryWriter interface {
	add(e entry, content io.Reader) error
	close()
}

func read(ctx context.Context, to destination, archive *io.SectionReader, options ExtractOptions) error {
	magic := make([]byte, len(zstdMagic))
	if _, err := archive.ReadAt(magic, 0); err != nil || !bytes.Equal(magic, zstdMagic) {
		return extractZip(ctx, to, archive, options)
	}
	plain, err := zstd.NewReader(io.NewSectionReader(archive, 0, archive.Size()),
		zstd.WithDecoderMaxWindow(maxWindow), zstd.WithDecoderConcurrency(2))
	if err != nil {
		return err
	}
	defer plain.Close()
	return extractTar(ctx, to, plain)
}

// ExtractTarGzip is Extract for a stream of sources, which like a checkout only their owner can write.
func ExtractTarGzip(ctx context.Context, dir string, archive io.Reader) (Extraction, error) {
	plain, err := gzip.NewReader(archive)
	if err != nil {
		return Extraction{}, err
	}
	return extractInto(dir, ExtractOptions{umask: usualUmask}, func(x *extractor) error { return extractTar(ctx, x, plain) })
}

func extractZip(ctx context.Context, x destination, archive *io.SectionReader, options ExtractOptions) error {
	index, err := zip.NewReaderWithOptions(archive, archive.Size(), zip.ReaderOptions{NameDecoder: func(h *zip.FileHeader) error {
		h.Extra = append([]byte(nil), h.Extra...) // Its buffer holds a second copy of the name.
		return context.Cause(ctx)
	}})
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // Names are judged below.
		return fmt.Errorf("the archive is damaged, or is neither zip nor tar in zstd: %w", err)
	}
	unzstd := zstd.ZipDecompressor(zstd.WithDecoderMaxWindow(maxWindow))
	// The decoder reads each field of a header by itself.
	index.RegisterDecompressor(zstd.ZipMethodWinZip, func(r io.Reader) io.ReadCloser { return unzstd(bufio.NewReader(r)) })

	var files []*zip.File
	w := x.newWriter()
	defer w.close()
	for _, f := range index.File {
		if !f.Mode().IsRegular() {
			err = addZipEntry(ctx, w, f)
		} else if f.Name, err = localName(f.Name); err == nil {
			files = append(files, f)
		}
		if err != nil {
			return err
		}
	}
	index.File = nil
	// Of two entries with one name the later wins, as it would if they were written in turn.
	slices.Reverse(files)
	slices.SortStableFunc(files, func(a, b *zip.File) int { return strings.Compare(a.Name, b.Name) })
	files = slices.CompactFunc(files, func(a, b *zip.File) bool { return a.Name == b.Name })

	workerCount := workers(options.Workers)
	// Workers take runs of neighbours: those share a folder, and so do not contend for its lock.
	runs := slices.Collect(slices.Chunk(files, min(max(len(files)/(8*workerCount), 1), batchPieces)))
	var taken atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range workerCount {
		group.Go(func() error {
			if options.LowPriority {
				lowerPriority()
			}
			w := x.newWriter()
			defer w.close()
			for next := taken.Add(1); next <= int64(len(runs)); next = taken.Add(1) {
				for _, f := range runs[next-1] {
					if err := addZipEntry(ctx, w, f); err != nil {
						return err
					}
				}
				clear(runs[next-1]) // The journal takes the memory that this frees.
			}
			return nil
		})
	}
	return group.Wait()
}

// lowerPriority gives the goroutine a thread of its own, since Linux keeps a priority for each thread.
// Raising it again takes a capability, so the thread stays locked, and ends with the goroutine.
func lowerPriority() {
	runtime.LockOSThread()
	_ = unix.Setpriority(unix.PRIO_PROCESS, 0, lowPriority) // It only saves time.
}

func zipEntry(f *zip.File) entry {
	e := entry{name: f.Name, mode: f.Mode(), modified: f.Modified, size: int64(f.UncompressedSize64)}
	// An archive that was made on Windows has no modes, and would read as writable by all.
	if system := f.CreatorVersion >> 8; system != madeOnUnix && system != madeOnMacOS {
		e.mode &^= fs.ModePerm
	}
	return e
}

func addZipEntry(ctx context.Context, w entryWriter, f *zip.File) error {
	e := zipEntry(f)
	content := &zipContent{file: f}
	defer content.close()
	if e.mode.Type() == fs.ModeSymlink {
		target, err := io.ReadAll(io.LimitReader(content, maxLinkTarget))
		if err != nil {
			return fmt.Errorf("%s: %w", f.Name, err)
		}
		e.target = string(target)
	}
	return w.add(e, interruptible{ctx, content})
}

// zipContent opens an entry only if it is read.
type zipContent struct {
	file   *zip.File
	opened io.ReadCloser
}

func (c *zipContent) Read(p []byte) (n int, err error) {
	if c.opened == nil {
		if c.opened, err = c.file.Open(); err != nil {
			return 0, err
		}
	}
	return c.opened.Read(p)
}

func (c *zipContent) close() {
	if c.opened != nil {
		c.opened.Close()
	}
}

func extractTar(ctx context.Context, x destination, archive io.Reader) error {
	w := x.newWriter()
	defer w.close()
	archive = interruptible{ctx, archive}
	entries := tar.NewReader(archive)
	for {
		h, err := entries.Next()
		if errors.Is(err, io.EOF) {
			// The checksum comes after tar's own end.
			// Stray bytes may follow it: GitLab Runner 17.5 to 17.10 write it twice.
			_, err = io.Copy(io.Discard, archive)
			if errors.Is(err, zstd.ErrMagicMismatch) || errors.Is(err, io.ErrUnexpectedEOF) {
				return nil
			}
			return err
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return fmt.Errorf("reading the archive: %w", err)
		}
		if h.Typeflag == tar.TypeXGlobalHeader {
			continue
		}
		e := entry{
			name: h.Name, mode: h.FileInfo().Mode(), modified: h.ModTime, size: h.Size,
			target: h.Linkname, hardLink: h.Typeflag == tar.TypeLink,
		}
		if err := w.add(e, entries); err != nil {
			return err
		}
	}
}
