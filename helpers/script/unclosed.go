package script

// A here-document or a quote that a command leaves open would take the next commands for text,
// and the script could succeed without running them. The lines made here follow the command.
// They do nothing if it was complete, and fail the script if not. The shell decides which.

import (
	"regexp"
	"strings"
)

// hereDocument may match too much, such as a shift in $((...)). That only adds a needless check.
var hereDocument = regexp.MustCompile(`<<-?[ \t]*((?:'[^'\n]*'|"[^"\n]*"|\\.|[^ \t\n;&|<>()'"\\])+)`)

var quoted = regexp.MustCompile(`\$?'([^']*)'|\$?"([^"]*)"|\\(.)`)

// endWords returns the words that may end a here-document of the command.
func endWords(command string) (words []string) {
	for _, match := range hereDocument.FindAllStringSubmatch(strings.ReplaceAll(command, "\\\n", ""), -1) {
		word := quoted.ReplaceAllString(match[1], "$1$2$3")
		if words = append(words, word); strings.HasPrefix(match[1], "$") {
			words = append(words, "$"+word) // as dash reads $'EOF'
		}
	}
	return words
}

// continuedCommands marks those whose here-document a later command ends on purpose,
// as in `ssh host <<EOF`, `make`, `EOF`. They get no checks.
func continuedCommands(commands []string) []bool {
	continued := make([]bool, len(commands))
	openedBy, unmarked := map[string]int{}, 0
	for i, command := range commands {
		for _, word := range endWords(command) {
			openedBy[word] = i
		}
		for line := range strings.SplitSeq(strings.TrimSpace(command), "\n") {
			if first, open := openedBy[line]; open {
				delete(openedBy, line)
				for unmarked = max(unmarked, first); unmarked < i; unmarked++ {
					continued[unmarked] = true
				}
			}
		}
	}
	return continued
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

// quoteCheck is a comment. If a quote or a ${ is still open, it closes that, and is a syntax error.
func quoteCheck(command string) string {
	if !strings.ContainsAny(command, "'\"`{") {
		return ""
	}
	return " # } && && ' && && \" && && ` && && A quote or a brace in the command above is not closed.\n"
}

// likeAnEndWord matches a line with only a word in capitals.
var likeAnEndWord = regexp.MustCompile(`^\W*[A-Z][A-Z0-9_]+\W*$`)

// mayEndTooLate finds a line that may be meant as an end word and is none, and more lines after it.
// Without those, the last command of a script is taken to mean a here-document that runs to the end.
func mayEndTooLate(command string) bool {
	exact, folded := map[string]bool{}, map[string]bool{}
	for _, word := range endWords(command) {
		exact[word], folded[strings.ToLower(word)] = true, true
	}
	_, rest, _ := strings.Cut(command, "<<")
	_, rest, _ = strings.Cut(rest, "\n")
	for line := range strings.Lines(rest) {
		line, more := strings.CutSuffix(line, "\n")
		word := strings.TrimSpace(line)
		if end := strings.IndexAny(word, " \t;&|#)"); end > 0 {
			word = word[:end]
		}
		if more && !exact[line] && (folded[strings.ToLower(word)] || likeAnEndWord.MatchString(line)) {
			return true
		}
	}
	return false
}
