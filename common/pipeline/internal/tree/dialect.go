package tree

import (
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// GitLab's YAML parser takes three things that ours refuses: the escape \/, a ? in
// plain text between brackets, and %YAML 1.2. The first two pass through ours
// disguised as noncharacters, which Unicode reserves for such internal use.
const (
	escapedSlash = "\uFDD0"
	questionMark = "\uFDD1"
)

var (
	// A doubled backslash stays, so that its second half escapes nothing. A ? before a blank may start a key.
	disguises    = strings.NewReplacer(`\\`, `\\`, `\/`, escapedSlash, "? ", "? ", "?\n", "?\n", "?", questionMark)
	newerVersion = regexp.MustCompile(`(?m)^%YAML 1\.2\b`)

	inDoubleQuotes = strings.NewReplacer(escapedSlash, "/", questionMark, "?")
	elsewhere      = strings.NewReplacer(escapedSlash, `\/`, questionMark, "?")
)

func disguise(text []byte) string {
	return newerVersion.ReplaceAllLiteralString(disguises.Replace(string(text)), "%YAML 1.1")
}

// textOf returns a scalar of a disguised file.
func textOf(scalar *yaml.Node) string {
	if scalar.Style&yaml.DoubleQuotedStyle != 0 {
		return inDoubleQuotes.Replace(scalar.Value)
	}
	return elsewhere.Replace(scalar.Value)
}
