package script

// A here-document or a quote that a command leaves open would take the next commands for text,
// and the script could succeed without running them. The lines made here follow the command.
// They do nothing if it was complete, and fail the script if not. The shell decides which, so
// no valid command is refused.

import (
	"regexp"
	"slices"
	"strings"
)

// hereDocument may match too much, such as a shift in $((...)). That only adds a needless check.
var hereDocument = regexp.MustCompile(`<<-?[ \t]*((?:'[^'\n]*'|"[^"\n]*"|\\.|[^ \t\n;&|<>()'"\\])+)`)

var quoted = regexp.MustCompile(`'([^']*)'|"([^"]*)"|\\(.)`)

// endWords returns the words that may end a here-document of the command.
func endWords(command string) (words []string) {
	for _, match := range hereDocument.FindAllStringSubmatch(command, -1) {
		words = append(words, quoted.ReplaceAllString(match[1], "$1$2$3"))
	}
	return words
}

// hereDocumentChecks are here-documents that nothing reads. If the command's is still open, the
// end word in a check closes it, and the next line runs. They hold no quote, which could close the command's.
func hereDocumentChecks(command string) string {
	var checks strings.Builder
	for _, word := range endWords(command) {
		checks.WriteString(`: || : <<\#checked` + "\n" + word + "\n" +
			"echo ERROR: The here-document above has no end. Put its end word on a line of its own, with no space around it.; exit 2\n" +
			"#checked\n")
	}
	return checks.String()
}

// quoteCheck is a comment. If a quote is still open, it closes that, and is a syntax error.
func quoteCheck(command string) string {
	if !strings.ContainsAny(command, "'\"`") {
		return ""
	}
	return " # ' && && \" && && ` && && A quote in the command above is not closed.\n"
}

// mayEndTooLate finds an end word with space around it, and more lines after it. Without
// those, the last command of a script loses nothing by a here-document that runs to the end.
func mayEndTooLate(command string) bool {
	words := endWords(command)
	slices.Sort(words)
	for line := range strings.Lines(command) {
		line, more := strings.CutSuffix(line, "\n")
		word := strings.TrimSpace(line)
		if _, found := slices.BinarySearch(words, word); found && more && word != line {
			return true
		}
	}
	return false
}
