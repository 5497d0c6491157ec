package textfile

import (
	"encoding/binary"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func inUTF16(text string, order binary.AppendByteOrder) (data []byte) {
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return data
}

func TestDecodeGivesTheCleanText(t *testing.T) {
	const clean = "name = \"Zoë 🦊\"\nlimit = 1\n"
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	for name, data := range map[string][]byte{
		"clean":               []byte(clean),
		"mark and CRLF":       []byte(byteOrderMark + windows),
		"CR alone":            []byte(strings.ReplaceAll(clean, "\n", "\r")),
		"UTF-16 LE":           inUTF16(byteOrderMark+windows, binary.LittleEndian),
		"UTF-16 BE":           inUTF16(byteOrderMark+clean, binary.BigEndian),
		"UTF-16 LE, unmarked": inUTF16(windows, binary.LittleEndian),
		"UTF-16 BE, unmarked": inUTF16(clean, binary.BigEndian),
	} {
		text, err := Decode(data)
		require.NoError(t, err, name)
		assert.Equal(t, clean, string(text), name)
	}
}

func TestDecodeNamesWhatItCannotRead(t *testing.T) {
	for cause, data := range map[string]string{
		"line 2 is in neither UTF-8 nor UTF-16": "a = 1\nname = \"Zo\xeb\"\n",
		"line 2 holds a zero byte":              "a = 1\n" + string(inUTF16("b = 2\n", binary.LittleEndian)),
		"odd length":                            string(inUTF16(byteOrderMark+"a = 1\n", binary.LittleEndian)) + "b=22\n",
		"UTF-32":                                "\xff\xfe\x00\x00a\x00\x00\x00",
	} {
		_, err := Decode([]byte(data))
		assert.ErrorContains(t, err, cause)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte("a\r\nb"))
	f.Add(inUTF16(byteOrderMark+"a\r\n", binary.LittleEndian))
	f.Fuzz(func(t *testing.T, data []byte) {
		if text, err := Decode(data); err == nil {
			assert.True(t, utf8.Valid(text))
			assert.NotContains(t, string(text), "\x00")
		}
	})
}
