// Package textfile reads text as editors and shells really save it.
package textfile

import (
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode drops a byte order mark, and turns UTF-16 that has one into UTF-8. Other bytes
// stay for the format's parser to judge: a UTF-8 decoder would change a Latin-1 password in silence.
func Decode(data []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // It takes any bytes.
	return text
}
