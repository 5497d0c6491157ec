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
	seconds := min(max(f.Modified, 0), math.MaxUint32)
	h.SetModTime(time.Unix(max(seconds, dosEpoch.Unix()), 0)) //nolint:staticcheck // CreateRaw does not look at Modified.

	extra := make([]byte, 0, 24)
	extra = append(le.AppendUint16(extra, fieldTime), 5, 0, 1) // Five bytes; the modification time alone.
	extra = le.AppendUint32(extra, uint32(seconds))
	extra = append(le.AppendUint16(extra, fieldOwner), 11, 0, 1) // Eleven bytes; version 1.
	extra = le.AppendUint32(append(extra, 4), f.UID)
	h.Extra = le.AppendUint32(append(extra, 4), f.GID)
	return h
}
