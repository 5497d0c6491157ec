package archive

import (
	"encoding/binary"
	"math"
	"time"
	"unicode/utf8"

	"github.com/klauspost/compress/zip"
)

// From PKWARE's APPNOTE and Info-ZIP's list of extra fields.
const (
	zipVersion         = 20
	flagDataDescriptor = 1 << 3
	flagUTF8           = 1 << 11
	fieldTime          = 0x5455
	fieldOwner         = 0x7875
)

var (
	le = binary.LittleEndian
	// dosEpoch is the earliest time that a zip's own fields can hold.
	dosEpoch = time.Date(1980, 1, 1, 0, 0, 0, 0, time.UTC)
)

// zipHeader describes a file, but for its content.
func zipHeader(f *File) *zip.FileHeader {
	h := &zip.FileHeader{Name: f.Name, CreatorVersion: zipVersion, ReaderVersion: zipVersion}
	if f.Mode.IsDir() {
		h.Name += "/"
	}
	if utf8.ValidString(h.Name) {
		h.Flags |= flagUTF8
	}
	h.SetMode(f.Mode)
	seconds := min(max(f.Modified.Unix(), 0), math.MaxUint32)
	h.SetModTime(time.Unix(max(seconds, dosEpoch.Unix()), 0)) //nolint:staticcheck // CreateRaw does not look at Modified.

	extra := make([]byte, 0, 24)
	extra = append(le.AppendUint16(extra, fieldTime), 5, 0, 1) // Five bytes; the modification time alone.
	extra = le.AppendUint32(extra, uint32(seconds))
	extra = append(le.AppendUint16(extra, fieldOwner), 11, 0, 1) // Eleven bytes; version 1.
	extra = le.AppendUint32(append(extra, 4), f.UID)
	h.Extra = le.AppendUint32(append(extra, 4), f.GID)
	return h
}

// zipOwner finds the owner among an entry's extra fields.
func zipOwner(extra []byte) owner {
	for len(extra) >= 4 {
		id, size := le.Uint16(extra), int(le.Uint16(extra[2:]))
		if extra = extra[4:]; size > len(extra) {
			break
		}
		if id == fieldOwner && size > 0 && extra[0] == 1 {
			uid, rest := cutID(extra[1:size])
			gid, _ := cutID(rest)
			return owner{uid, gid}
		}
		extra = extra[size:]
	}
	return nobody
}

// cutID reads a number that is preceded by its length, or gives -1.
func cutID(field []byte) (id int, rest []byte) {
	if len(field) == 0 || field[0] == 0 || field[0] > 8 || len(field) <= int(field[0]) {
		return -1, nil
	}
	var number [8]byte
	end := 1 + copy(number[:field[0]], field[1:])
	if value := le.Uint64(number[:]); value <= math.MaxInt32 {
		return int(value), field[end:]
	}
	return -1, nil
}
