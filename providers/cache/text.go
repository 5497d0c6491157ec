package cache

import (
	"mime"
	"strings"

	"github.com/aws/smithy-go/encoding/httpbinding"
)

// maxKeyInHeader leaves room for the encoding within S3's 2 KB of metadata.
const maxKeyInHeader = 400

// escapePath escapes all but slashes and what RFC 3986 leaves unreserved, as signatures demand.
func escapePath(name string) string { return httpbinding.EscapePath(name, false) }

// headerText makes a key fit for a header, whatever it holds. Runs of spaces
// are joined, as they are when a store checks the signature.
func headerText(key string) string {
	key = strings.ToValidUTF8(key[:min(len(key), maxKeyInHeader)], "")
	return mime.QEncoding.Encode("utf-8", strings.Join(strings.Fields(key), " "))
}
