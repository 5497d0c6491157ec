package expression

import (
	"fmt"
	"regexp"
	"strings"
)

const maxTokens = 1000

var (
	tokenSyntax = regexp.MustCompile(`^(?s:\$\w+|"[^"]*"|'[^']*'|/(?:[^/\\]|\\.)+/?/[ismU]*|(?:null|true|false)\b|==|!=|=~|!~|&&|\|\||[!()])`)
	word        = regexp.MustCompile(`^\S+`)
)

// Parse reads a condition. From loosest to tightest, the operators are ||, &&, the comparisons and !.
func Parse(source string) (Expression, error) {
	tokens, err := split(source)
	if err != nil {
		return Expression{}, err
	}
	p := parser{tokens: tokens}
	root := p.or()
	if len(p.tokens) > 0 {
		p.fail("an operator")
	}
	return Expression{root}, p.err
}

func split(source string) ([]string, error) {
	var tokens []string
	for source = strings.TrimSpace(source); source != ""; source = strings.TrimSpace(source) {
		token := tokenSyntax.FindString(source)
		if token == "" {
			return nil, fmt.Errorf("cannot read %q: %s", word.FindString(source), adviceAt(source))
		}
		if tokens = append(tokens, token); len(tokens) > maxTokens {
			return nil, fmt.Errorf("the condition has more than %d parts: split it into several rules", maxTokens)
		}
		source = source[len(token):]
	}
	return tokens, nil
}

func adviceAt(source string) string {
	switch source[0] {
	case '$':
		return "write a variable as $NAME"
	case '"', '\'':
		return "close the quote"
	case '/':
		return "close the pattern with /"
	case '=', '&', '|', '<', '>', '~':
		return "the operators are ==, !=, =~, !~, &&, || and !"
	}
	return `write text in quotes, as in "main", and a variable as $NAME`
}

type parser struct {
	tokens []string
	err    error
}

func (p *parser) fail(wanted string) {
	found := "the end"
	if len(p.tokens) > 0 {
		found = p.tokens[0]
	}
	if p.err == nil {
		p.err = fmt.Errorf("want %s, found %s", wanted, found)
	}
	p.tokens = nil
}

func (p *parser) take(token string) bool {
	if len(p.tokens) == 0 || p.tokens[0] != token {
		return false
	}
	p.tokens = p.tokens[1:]
	return true
}

func (p *parser) or() term {
	left := p.and()
	if !p.take("||") {
		return left
	}
	right := p.or()
	return either(left, right, true)
}

func (p *parser) and() term {
	left := p.comparison()
	if !p.take("&&") {
		return left
	}
	right := p.and()
	return either(left, right, false)
}

func (p *parser) comparison() term {
	left := p.operand()
	for {
		switch {
		case p.take("=="):
			left = equality(left, p.operand())
		case p.take("!="):
			left = negation(equality(left, p.operand()))
		case p.take("=~"):
			left = match(left, p.operand())
		case p.take("!~"):
			left = negation(match(left, p.operand()))
		default:
			return left
		}
	}
}

func (p *parser) operand() term {
	switch {
	case p.take("!"):
		return negation(p.operand())
	case p.take("("):
		inner := p.or()
		if !p.take(")") {
			p.fail(")")
		}
		return inner
	case p.take("null"):
		return constant(value{})
	case p.take("true"):
		return constant(boolean(true))
	case p.take("false"):
		return constant(boolean(false))
	case len(p.tokens) == 0 || !strings.ContainsAny(p.tokens[0][:1], `$"'/`):
		p.fail("a variable, a text or a pattern")
		return constant(value{})
	}
	token := p.tokens[0]
	p.tokens = p.tokens[1:]
	switch token[0] {
	case '$':
		return variable(token[1:])
	case '/':
		pattern, err := CompilePattern(token)
		if err != nil {
			p.err, p.tokens = err, nil
		}
		return constant(value{defined: true, text: token, pattern: pattern})
	}
	return constant(text(token[1 : len(token)-1]))
}

func constant(v value) term { return func(*scope) value { return v } }

func variable(name string) term {
	return func(s *scope) value {
		if found, ok := s.variables(name); ok {
			return text(found)
		}
		return value{}
	}
}

// either gives an operand, as Ruby's || and && do: the left one if it decides. Empty text is true here.
func either(left, right term, decisive bool) term {
	return func(s *scope) value {
		if v := left(s); (v.defined && !v.isFalse) == decisive {
			return v
		}
		return right(s)
	}
}

func negation(inner term) term {
	return func(s *scope) value { return boolean(!inner(s).truthy()) }
}

func equality(left, right term) term {
	return func(s *scope) value { return boolean(left(s).equals(right(s))) }
}

func match(left, right term) term {
	return func(s *scope) value { return boolean(s.matches(left(s), right(s))) }
}
