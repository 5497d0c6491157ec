package expression

import (
	"encoding/json"
	"regexp"
	"strings"
)

var (
	numberLiteral = regexp.MustCompile(`^\d+(?:\.\d+)?(?:[eE][+-]?\d+)?`)
	// codePoint is one escape, or the two halves of a character that needs two.
	codePoint = regexp.MustCompile(`^(?:\\u[dD][89abAB][[:xdigit:]]{2})?\\u[[:xdigit:]]{4}`)

	escapes = map[byte]string{
		'\\': `\`, '"': `"`, '/': "/", '$': "$", 'n': "\n", 'r': "\r", 't': "\t", 'a': "\a", 'b': "\b", 'f': "\f", 'v': "\v",
	}
)

// match consumes what the pattern matches. It looks only a little ahead, since a search's cost grows with the text.
func (p *parser) match(pattern *regexp.Regexp) string {
	found := pattern.FindString(p.rest[:min(len(p.rest), 400)])
	p.rest = p.rest[len(found):]
	return found
}

// raw reads a string from after its single quote. Only \\ and \' are escapes.
func (p *parser) raw() node {
	var out strings.Builder
	for p.rest != "" && p.rest[0] != '\'' {
		if strings.HasPrefix(p.rest, `\\`) || strings.HasPrefix(p.rest, `\'`) {
			p.rest = p.rest[1:]
		}
		out.WriteByte(p.rest[0])
		p.rest = p.rest[1:]
	}
	p.expect("'")
	return literal{text(out.String())}
}

// quoted reads a string from after its double quote.
func (p *parser) quoted() node {
	var parts template
	var out strings.Builder
	for p.rest != "" && p.rest[0] != '"' {
		switch {
		case strings.HasPrefix(p.rest, opening):
			p.rest = p.rest[len(opening):]
			parts = append(parts, literal{text(out.String())}, p.expressionBefore(closing))
			out.Reset()
		case p.rest[0] == '\\':
			out.WriteString(p.escape())
		default:
			out.WriteByte(p.rest[0])
			p.rest = p.rest[1:]
		}
	}
	p.expect(`"`)
	if parts == nil {
		return literal{text(out.String())}
	}
	return append(parts, literal{text(out.String())})
}

func (p *parser) escape() (meaning string) {
	if len(p.rest) >= 2 && escapes[p.rest[1]] != "" {
		meaning, p.rest = escapes[p.rest[1]], p.rest[2:]
	} else if codes := p.match(codePoint); codes != "" {
		_ = json.Unmarshal([]byte(`"`+codes+`"`), &meaning) // JSON has the same escapes.
	} else {
		p.failf(`%.2s is no escape; write \\ for a backslash, or use single quotes`, p.rest)
	}
	return meaning
}
