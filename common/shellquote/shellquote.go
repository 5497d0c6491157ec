// Package shellquote keeps text from being read as shell syntax.
package shellquote

import "strings"

// Word makes one word, for bash and any POSIX sh, of any text that holds no NUL.
func Word(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
