package joblog

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/podrunner/gitlab-runner/common/job"
)

// specials are the characters that bash's printf %q puts a backslash before.
const specials = " \t!\"$&'()*,;<>?[\\]^`{|}"

// maxQuoted is the longest value that can be a variable in a script's environment.
const maxQuoted = 128 << 10

var singleQuotes = regexp.MustCompile(`'+`)

// quotings are the ways in which shells print a word, less the quotes around it.
var quotings = []func(string) string{
	func(word string) string { return word },
	func(word string) string { return strings.Join(strings.Fields(word), " ") },                          // echo $KEY
	func(word string) string { return strings.ReplaceAll(strings.Trim(word, "'"), "'", `'\''`) },         // bash's set -x
	func(word string) string { return singleQuotes.ReplaceAllString(strings.Trim(word, "'"), `'"$0"'`) }, // ash's, and dash's set
	func(word string) string { return escape(word, "\"$\\`") },                                           // bash's export -p
	func(word string) string { return escape(word, specials) },
	func(word string) string { return dollarQuote(word, false) },
	func(word string) string { return dollarQuote(word, true) },
}

// otherForms gives the texts, besides the secret itself, that would show it: each of its lines, and
// what shells make of it. Short ones are left out, since they would hide ordinary output.
func otherForms(secret string) (forms []string) {
	secret = strings.TrimSpace(secret)
	words := []string{secret}
	if strings.ContainsAny(secret, "\r\n") {
		words = append(words, strings.FieldsFunc(secret, func(r rune) bool { return r == '\r' || r == '\n' })...)
	}
	for _, word := range words {
		word = strings.TrimSpace(word)
		ways := quotings
		if len(word) > maxQuoted || !strings.ContainsFunc(word, needsQuoting) {
			ways = ways[:1]
		}
		first := len(forms)
		for _, quote := range ways {
			if form := quote(word); len(word) >= job.ShortestSecret && len(form) >= job.ShortestSecret && form != secret && !slices.Contains(forms[first:], form) {
				forms = append(forms, form)
			}
		}
	}
	return forms
}

func needsQuoting(r rune) bool { return r < ' ' || r > '~' || strings.ContainsRune(specials, r) }

func escape(word, characters string) string {
	var quoted strings.Builder
	for _, b := range []byte(word) {
		if strings.IndexByte(characters, b) >= 0 {
			quoted.WriteByte('\\')
		}
		quoted.WriteByte(b)
	}
	return quoted.String()
}

// dollarQuote gives what bash puts in $'...'. Outside a UTF-8 locale it spells out all that is not ASCII.
func dollarQuote(word string, onlyASCII bool) string {
	const raw, letters = "\a\b\x1b\f\n\r\t\v\\'", `abEfnrtv\'`
	var quoted strings.Builder
	for _, b := range []byte(word) {
		switch i := strings.IndexByte(raw, b); {
		case i >= 0:
			quoted.Write([]byte{'\\', letters[i]})
		case b < ' ' || b == 0x7f || onlyASCII && b >= utf8.RuneSelf:
			fmt.Fprintf(&quoted, `\%03o`, b)
		default:
			quoted.WriteByte(b)
		}
	}
	return quoted.String()
}
