package expression

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// precedence lists the binary operators, loosest first. Where one starts with another, the longer is first.
var precedence = [][]string{{"||"}, {"&&"}, {"==", "!=", "<=", ">=", "<", ">"}, {"+", "-"}, {"*", "/", "%"}}

var (
	constants = map[string]value{"null": null{}, "true": boolean(true), "false": boolean(false)}
	functions = []string{"str", "num", "bool"}
)

type syntaxError string

func (e syntaxError) Error() string { return string(e) }

// parser keeps its first error, and has no text left from then on.
type parser struct {
	rest string
	// size is that of the whole text.
	size       int
	depth      int
	hyphenated func() map[string]bool
	err        error
}

// parse reads an expression from after its ${{. The rest is what follows its }}.
func parse(source string, hyphenated func() map[string]bool) (tree node, rest string, err error) {
	p := &parser{rest: source, size: len(source), hyphenated: hyphenated}
	tree = p.expressionBefore(closing)
	if p.checkLength(); p.err != nil {
		_, p.rest, _ = strings.Cut(source, closing)
	}
	return tree, p.rest, p.err
}

func (p *parser) failf(format string, args ...any) {
	if p.err == nil {
		p.err, p.rest = syntaxError(fmt.Sprintf(format, args...)), ""
	}
}

func (p *parser) expected(what string) {
	if p.rest == "" {
		p.failf(`it ends where %s should be; write \${{ for the characters themselves`, what)
	}
	p.failf(`%s should be at %.20q; write \${{ for the characters themselves`, what, p.rest)
}

func (p *parser) checkLength() {
	if p.size-len(p.rest) > maxLength {
		p.failf("it is longer than %d KiB; split it, or do the work in the script", maxLength>>10)
	}
}

func (p *parser) skipSpace() { p.rest = strings.TrimLeftFunc(p.rest, unicode.IsSpace) }

// take consumes the first of the tokens that comes next, and returns it or "".
func (p *parser) take(tokens ...string) string {
	p.skipSpace()
	for _, token := range tokens {
		if rest, found := strings.CutPrefix(p.rest, token); found {
			p.rest = rest
			return token
		}
	}
	return ""
}

func (p *parser) expect(token string) {
	if p.take(token) == "" {
		p.expected(token)
	}
}

// span consumes the characters for which belongs is true.
func (p *parser) span(belongs func(rune) bool) string {
	all := p.rest
	p.rest = strings.TrimLeftFunc(all, belongs)
	return all[:len(all)-len(p.rest)]
}

func isWordCharacter(c rune) bool { return c == '_' || unicode.IsLetter(c) || unicode.IsDigit(c) }

func (p *parser) expressionBefore(end string) node {
	inner := p.operations(0)
	p.expect(end)
	return inner
}

func (p *parser) operations(level int) node {
	if level == len(precedence) {
		return p.unary()
	}
	row := operations{operands: []node{p.operations(level + 1)}}
	for operator := p.take(precedence[level]...); operator != ""; operator = p.take(precedence[level]...) {
		row.operators, row.operands = append(row.operators, operator), append(row.operands, p.operations(level+1))
	}
	if len(row.operators) == 0 {
		return row.operands[0]
	}
	return row
}

// unary is on the way to every operand, so it checks the limits.
func (p *parser) unary() node {
	p.checkLength()
	if p.depth > maxNesting {
		p.failf("it is nested more than %d levels deep; split it, or do the work in the script", maxNesting)
	}
	p.depth++
	defer func() { p.depth-- }()
	if operator := p.take("+", "-", "!"); operator != "" {
		return unary{operator, p.unary()}
	}
	s := selection{from: p.operand()}
	for step := p.take(".", "["); step != ""; step = p.take(".", "[") {
		if step == "." {
			s.keys = append(s.keys, literal{text(p.field())})
		} else {
			s.keys = append(s.keys, p.expressionBefore("]"))
		}
	}
	if len(s.keys) == 0 {
		return s.from
	}
	return s
}

func (p *parser) field() string {
	p.checkLength()
	p.skipSpace()
	start := p.rest
	field := p.span(func(c rune) bool { return c == '-' || isWordCharacter(c) })
	if first, _, hasHyphen := strings.Cut(field, "-"); hasHyphen && !p.hyphenated()[field] {
		field, p.rest = first, start[len(first):]
	}
	if field == "" {
		p.expected("a field's name")
	}
	return field
}

func (p *parser) operand() node {
	switch p.take("(", "[", "{", `"`, "'") {
	case "(":
		return p.expressionBefore(")")
	case "[":
		return arrayNode(p.list("]", func() []node { return []node{p.operations(0)} }))
	case "{":
		return objectNode(p.list("}", p.pair))
	case `"`:
		return p.quoted()
	case "'":
		return p.raw()
	}
	if digits := p.match(numberLiteral); digits != "" {
		n, err := strconv.ParseFloat(digits, 64)
		if err != nil {
			p.failf("%.20s is too large for a 64-bit float", digits)
		}
		return literal{number{value: n}}
	}
	switch word := p.span(isWordCharacter); {
	case word == "":
		p.expected("a value")
		return nil
	case constants[word] != nil:
		return literal{constants[word]}
	case p.take("(") != "":
		return p.call(word)
	default:
		return name(word)
	}
}

func (p *parser) call(function string) node {
	if !slices.Contains(functions, function) {
		p.failf("there is no function %.100q, only %s", function, strings.Join(functions, ", "))
	}
	arguments := p.list(")", func() []node { return []node{p.operations(0)} })
	if len(arguments) != 1 {
		p.failf("%s() takes one argument", function)
		return nil
	}
	return call{function, arguments[0]}
}

// list reads items up to end. A comma may follow the last.
func (p *parser) list(end string, item func() []node) (nodes []node) {
	for p.take(end) == "" {
		if nodes = append(nodes, item()...); p.take(",") == "" {
			p.expect(end)
			break
		}
	}
	return nodes
}

func (p *parser) pair() []node {
	// A bare word is the key itself.
	p.skipSpace()
	start := p.rest
	var key node = literal{text(p.span(isWordCharacter))}
	if p.rest == start || unicode.IsDigit(rune(start[0])) || p.take(":") == "" {
		p.rest = start
		key = p.expressionBefore(":")
	}
	return []node{key, p.operations(0)}
}
