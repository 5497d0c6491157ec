package archive

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"iter"
	"os"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/zstd"
)

// A batch is one worker's share at a time: many small files, or a slice of a
// large one. So both kinds of project keep all cores busy.
const (
	batchBytes  = 1 << 20
	batchPieces = 256
)

// piece is a file, or a slice of one. Each is compressed apart from the others.
type piece struct {
	file           *File
	offset, length int64
	// plain and packed point into the batch's buffers, once it is done.
	plain, packed []byte
}

func (p piece) first() bool { return p.offset == 0 }
func (p piece) last() bool  { return p.offset+p.length == p.file.Size }

type batch struct {
	pieces []piece
	plain  []byte
	packed bytes.Buffer
	done   chan error
}

// batches cuts files into the pieces of one batch after another.
func batches(files []*File, consume bool) iter.Seq[[]piece] {
	return func(yield func([]piece) bool) {
		var pieces []piece
		var size int64
		for i, f := range files {
			if consume {
				files[i] = nil
			}
			for offset := int64(0); offset == 0 || offset < f.Size; offset += batchBytes {
				length := min(batchBytes, f.Size-offset)
				if size+length > batchBytes || len(pieces) == batchPieces {
					if !yield(pieces) {
						return
					}
					pieces, size = nil, 0
				}
				pieces = append(pieces, piece{file: f, offset: offset, length: length})
				size += length
			}
		}
		yield(pieces)
	}
}

// fill reads and compresses the batch's pieces.
func (b *batch) fill(compress compressor) error {
	if b.plain == nil {
		b.plain = make([]byte, batchBytes)
	}
	b.packed.Reset()
	free := b.plain
	for i := range b.pieces {
		p := &b.pieces[i]
		var err error
		if p.plain, err = p.read(free[:p.length]); err != nil {
			return err
		}
		free, p.packed = free[p.length:], p.plain
		if compress == nil || p.length == 0 {
			continue
		}
		start := b.packed.Len()
		if err := compress(&b.packed, p.plain, p.last()); err != nil {
			return err
		}
		p.packed = b.packed.Bytes()[start:]
	}
	return nil
}

func (p piece) read(buffer []byte) ([]byte, error) {
	if p.file.Mode&fs.ModeSymlink != 0 {
		target, err := os.Readlink(p.file.Path)
		return []byte(target), err
	}
	if p.length == 0 {
		return nil, nil
	}
	f, err := p.file.Open()
	if err != nil {
		return nil, err
	}
	defer f.Close()
	n, err := f.ReadAt(buffer, p.offset)
	if errors.Is(err, io.EOF) { // It has shrunk: a service may be rotating its log.
		err = nil
	}
	return buffer[:n], err
}

// compressor appends a piece to dst in such a way that the pieces of a file,
// end to end, are one valid stream. It is not safe for concurrent use.
type compressor func(dst *bytes.Buffer, plain []byte, last bool) error

var (
	deflateLevels = map[Level]int{Fastest: 1, Fast: 1, Default: 5, Slow: 7, Slowest: 9}
	// zstd's best level is left out: it takes some 40 MiB for each worker.
	zstdLevels = map[Level]zstd.EncoderLevel{
		Fastest: zstd.SpeedFastest, Fast: zstd.SpeedFastest, Default: zstd.SpeedDefault,
		Slow: zstd.SpeedBetterCompression, Slowest: zstd.SpeedBetterCompression,
	}
)

// newCompressor gives nil if files are to be stored as they are.
func newCompressor(options Options) (compressor, error) {
	switch {
	case options.Level == Fastest:
		return nil, nil
	case options.Format == ZipZstd:
		encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstdLevels[options.Level]),
			zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(batchBytes), zstd.WithEncoderCRC(false))
		return func(dst *bytes.Buffer, plain []byte, _ bool) error {
			dst.Grow(encoder.MaxEncodedSize(len(plain)))
			_, err := dst.Write(encoder.EncodeAll(plain, dst.AvailableBuffer()))
			return err
		}, err
	}
	deflater, err := flate.NewWriter(nil, deflateLevels[options.Level])
	return func(dst *bytes.Buffer, plain []byte, last bool) error {
		deflater.Reset(dst)
		if _, err := deflater.Write(plain); err != nil {
			return err
		}
		if last {
			return deflater.Close()
		}
		return deflater.Flush() // Ends on a byte boundary, where the next piece can go on.
	}, err
}
