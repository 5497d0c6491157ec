package archive

import (
	"bufio"
	"bytes"
	"context"
	"hash/crc32"
	"io"
	"math"
	"slices"

	"github.com/klauspost/compress/zip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"
)

// writeZip has workers compress batches in any order, and writes them in the
// files' order. A fixed number of batches goes round, which bounds the memory.
func writeZip(ctx context.Context, w io.Writer, files []*File, options Options) error {
	count := workers(options.Workers)
	free := make(chan *batch, 2*count)
	for range cap(free) {
		free <- &batch{done: make(chan error, 1)}
	}
	toFill, toWrite := make(chan *batch, cap(free)), make(chan *batch, cap(free))

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(toFill)
		defer close(toWrite)
		for pieces := range batches(files, options.Consume) {
			select {
			case b := <-free:
				b.pieces = pieces
				toFill <- b
				toWrite <- b
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		return nil
	})
	for range count {
		group.Go(func() error {
			compress, err := newCompressor(options)
			if err != nil {
				return err
			}
			for b := range toFill {
				b.done <- b.fill(compress)
			}
			return nil
		})
	}
	group.Go(func() error {
		out := newZipWriter(w, options)
		for b := range toWrite {
			if err := out.writeBatch(ctx, b); err != nil {
				return err
			}
			free <- b
		}
		return out.Close()
	})
	return group.Wait()
}

// zipWriter puts compressed pieces together into entries.
type zipWriter struct {
	*zip.Writer
	method uint16
	header *zip.FileHeader
	entry  io.Writer
}

func newZipWriter(w io.Writer, options Options) *zipWriter {
	// zip.Writer adopts the buffer as its own, and flushes it on Close.
	z := &zipWriter{Writer: zip.NewWriter(bufio.NewWriterSize(w, 256<<10)), method: zip.Deflate}
	if options.Level == Fastest {
		z.method = zip.Store
	} else if options.Format == ZipZstd {
		z.method = zstd.ZipMethodWinZip
	}
	return z
}

func (z *zipWriter) writeBatch(ctx context.Context, b *batch) error {
	select {
	case err := <-b.done:
		if err != nil {
			return err
		}
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	for _, p := range b.pieces {
		if err := z.writePiece(p); err != nil {
			return err
		}
	}
	return nil
}

func (z *zipWriter) writePiece(p piece) (err error) {
	if p.first() {
		previous := z.header
		z.header = zipHeader(p.file)
		// The writer keeps every header to the end, and neighbours often have the same time and owner.
		if previous != nil && bytes.Equal(previous.Extra, z.header.Extra) {
			z.header.Extra = slices.Clip(previous.Extra)
		}
		z.header.Method = z.method
		if !p.last() {
			z.header.Flags |= flagDataDescriptor
		} else if len(p.packed) >= len(p.plain) {
			z.header.Method, p.packed = zip.Store, p.plain
		}
	}
	// The writer keeps the header, and reads the totals from it when the entry ends.
	h := z.header
	h.CRC32 = crc32.Update(h.CRC32, crc32.IEEETable, p.plain)
	h.UncompressedSize64 += uint64(len(p.plain))
	h.CompressedSize64 += uint64(len(p.packed))
	h.UncompressedSize = uint32(min(h.UncompressedSize64, math.MaxUint32)) //nolint:staticcheck // The data descriptor is made from it.
	h.CompressedSize = uint32(min(h.CompressedSize64, math.MaxUint32))     //nolint:staticcheck // Likewise.
	if p.first() {
		if z.entry, err = z.CreateRaw(h); err != nil {
			return err
		}
	}
	_, err = z.entry.Write(p.packed)
	return err
}
