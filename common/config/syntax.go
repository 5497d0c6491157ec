package config

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/podrunner/gitlab-runner/common/config/internal/tomldoc"
	"github.com/podrunner/gitlab-runner/common/textfile"
)

func parseDocument(path string, data []byte) (*tomldoc.Document, *Problem) {
	// TOML would keep a CR in a string of several lines, and so in a script.
	text := bytes.ReplaceAll(textfile.Decode(data), []byte("\r\n"), []byte("\n"))
	doc, err := tomldoc.Parse(text)
	if err == nil {
		return doc, nil
	}
	problem := &Problem{File: path, Message: err.Error(), fatal: true}
	if syntax, ok := errors.AsType[*tomldoc.SyntaxError](err); ok {
		problem.Line, problem.Column = syntax.Line, syntax.Column
		problem.Message = "cannot be read as TOML: " + syntax.Message + syntaxHint(string(text), syntax.Line, syntax.Column)
	}
	return nil, problem
}

// syntaxHint explains the common mistakes that are hard to see, such as curly quotes.
func syntaxHint(text string, number, column int) string {
	line := strings.SplitN(text, "\n", number+1)[number-1]
	name, value, _ := strings.Cut(line, "=")
	inValue := column > len(name)
	name, value = strings.TrimSpace(name), strings.TrimSpace(value)
	switch {
	case !utf8.ValidString(line) || strings.ContainsRune(line, 0):
		return ": save the file as UTF-8"
	case strings.ContainsAny(line, "“”‘’"):
		return ": the line has curly quotes, and needs straight ones"
	case strings.ContainsAny(line, "\u00a0\u200b\ufeff"):
		return ": the line has an invisible character, such as a no-break space: type the line again"
	case strings.Contains(line, "\r"):
		return ": the line ends in a lone carriage return: save the file with LF or CRLF line ends"
	case strings.HasPrefix(name, "```"):
		return ": the line is a Markdown fence: remove it"
	case strings.Contains(line, "{{"):
		return ": the line has a template's {{ }}, which must be rendered first"
	case !inValue || value == "" || !bareKey.MatchString(name):
		return ""
	case strings.EqualFold(value, "true") || strings.EqualFold(value, "false"):
		if value != strings.ToLower(value) {
			return fmt.Sprintf(": write the value of %s in lower case", name)
		}
	case !strings.ContainsAny(value[:1], `"'[{`) && strings.Trim(value, "0123456789") != "":
		return fmt.Sprintf(": if the value of %s is text, put it in quotes", name)
	}
	return ""
}

var bareKey = regexp.MustCompile(`^[\w.-]+$`)
