package archive

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

func writeTarZstd(ctx context.Context, w io.Writer, files []*File, options Options) error {
	packed, err := zstd.NewWriter(w, zstd.WithEncoderLevel(zstdLevels[options.Level]),
		zstd.WithEncoderConcurrency(workers(options.Workers)), zstd.WithWindowSize(4<<20))
	if err != nil {
		return err
	}
	return errors.Join(writeTar(ctx, packed, files), packed.Close())
}

func writeTar(ctx context.Context, w io.Writer, files []*File) (err error) {
	out := tar.NewWriter(w)
	buffer := make([]byte, copyBuffer)
	for _, f := range files {
		h := &tar.Header{
			Typeflag: tar.TypeReg, Name: f.Name, Size: f.Size, Mode: int64(f.Mode.Perm()),
			ModTime: time.Unix(f.Modified, 0), Uid: int(f.UID), Gid: int(f.GID),
		}
		switch f.Mode.Type() {
		case fs.ModeDir:
			h.Typeflag, h.Name = tar.TypeDir, f.Name+"/"
		case fs.ModeSymlink:
			h.Typeflag = tar.TypeSymlink
			if h.Linkname, err = os.Readlink(f.Path); err != nil {
				return err
			}
		}
		if err := out.WriteHeader(h); err != nil {
			return fmt.Errorf("%s: %w", f.Name, err)
		}
		if f.Size > 0 {
			if err := f.copyTo(ctx, out, buffer); err != nil {
				return err
			}
		}
		if err := out.Flush(); err != nil {
			return fmt.Errorf("%s shrank while it was packed: %w", f.Name, err)
		}
	}
	return out.Close()
}

func writeGzip(ctx context.Context, w io.Writer, files []*File, level Level) error {
	member, err := gzip.NewWriterLevel(w, deflateLevels[level])
	if err != nil {
		return err
	}
	if files, err = contents(files, Gzip); err != nil {
		return err
	}
	buffer := make([]byte, copyBuffer)
	for _, f := range files {
		member.Reset(w)
		member.Name, member.Comment, member.ModTime = ascii(path.Base(f.Name)), ascii(f.Name), time.Unix(f.Modified, 0)
		if err := errors.Join(f.copyTo(ctx, member, buffer), member.Close()); err != nil {
			return err
		}
	}
	return nil
}

// ascii fits a name into a gzip header, where some readers take at most 511 bytes.
func ascii(name string) string {
	name = strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' {
			return '_'
		}
		return r
	}, name)
	return name[max(0, len(name)-511):]
}

func writeRaw(ctx context.Context, w io.Writer, files []*File) error {
	files, err := contents(files, Raw)
	if err != nil {
		return err
	}
	return files[0].copyTo(ctx, w, nil)
}

// contents suits formats that hold nothing but content: it drops folders, and follows symlinks.
func contents(files []*File, format Format) (regular []*File, _ error) {
	for _, f := range files {
		if f.Mode.Type() == fs.ModeSymlink {
			info, err := os.Stat(f.Path)
			if err != nil {
				return nil, err
			}
			f = new(*f)
			f.Mode, f.Size = info.Mode(), info.Size()
		}
		if f.Mode.IsRegular() {
			regular = append(regular, f)
		}
	}
	switch {
	case len(regular) == 0:
		return nil, ErrNoContent
	case format == Raw && len(regular) > 1:
		return nil, fmt.Errorf("this report is a single file, but %d match, among them %s and %s: narrow the path",
			len(regular), regular[0].Name, regular[1].Name)
	}
	return regular, nil
}

func (f *File) copyTo(ctx context.Context, w io.Writer, buffer []byte) error {
	content, err := f.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = io.CopyBuffer(struct{ io.Writer }{w}, interruptible{ctx, io.LimitReader(content, f.Size)}, buffer)
	return err
}
