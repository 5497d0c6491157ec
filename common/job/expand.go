package job

import "os"

// Expand replaces $NAME and ${NAME} in one pass: what a reference yields is not
// read again. Unknown names, $1 and ${A:-b} give nothing, and $$ gives $.
func (vs Variables) Expand(text string) string { return Expand(text, vs.Get) }

// Expand is Variables.Expand for callers that look the values up themselves.
func Expand(text string, value func(key string) string) string {
	return os.Expand(text, func(key string) string {
		switch {
		case key == "$":
			return "$"
		case len(key) == 1 && '0' <= key[0] && key[0] <= '9':
			return ""
		}
		return value(key)
	})
}
