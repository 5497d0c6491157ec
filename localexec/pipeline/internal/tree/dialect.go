package tree

import (
	"cmp"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// GitLab's YAML parser takes three things that ours refuses: the escape \/, a ? in
// plain text between brackets, and %YAML 1.2. The first two pass through ours
// disguised as noncharacters, which Unicode reserves for such internal use.
//
// The library's v4 takes those two, but refuses more that GitLab takes, such as [tar, -f, -].
const (
	escapedSlash = "\uFDD0"
	questionMark = "\uFDD1"
)

var (
	// refused also matches what must stay: a doubled backslash, and the lone ? that starts a key.
	refused   = regexp.MustCompile(`(?m)^%YAML 1\.2\b|\\[\\/]|(?:^|[\s\[{,])\?\s|\?`)
	disguises = map[string]string{`\/`: escapedSlash, "?": questionMark, "%YAML 1.2": "%YAML 1.1"}

	inDoubleQuotes = strings.NewReplacer(escapedSlash, "/", questionMark, "?")
	elsewhere      = strings.NewReplacer(escapedSlash, `\/`, questionMark, "?")
)

func disguise(text []byte) string {
	return refused.ReplaceAllStringFunc(string(text), func(found string) string { return cmp.Or(disguises[found], found) })
}

// textOf returns a scalar of a disguised file.
func textOf(scalar *yaml.Node) string {
	if scalar.Style&yaml.DoubleQuotedStyle != 0 {
		return inDoubleQuotes.Replace(scalar.Value)
	}
	return elsewhere.Replace(scalar.Value)
}
