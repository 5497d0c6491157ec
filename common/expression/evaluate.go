package expression

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// node is a part of a parsed expression.
type node interface {
	evaluate(*Filler) (value, error)
}

type (
	literal struct{ value }
	name    string
	// template is a string in double quotes that holds expressions.
	template  []node
	arrayNode []node
	// objectNode has each key followed by its value.
	objectNode []node
	// selection is from.a[b].c. Like operations it is flat, so that a long one needs no deep stack.
	selection struct {
		from node
		keys []node
	}
	call struct {
		function string
		argument node
	}
	unary struct {
		operator string
		operand  node
	}
	// operations is a row of operands, with operators of one precedence between them.
	operations struct {
		operands  []node
		operators []string
	}
)

// missingError is for a field, item or input that is not there. Its text is made late, since || drops it.
type missingError func() string

func (e missingError) Error() string { return e() }

var decimal = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$`)

func (l literal) evaluate(*Filler) (value, error) { return l.value, nil }

func (n name) evaluate(f *Filler) (value, error) {
	if n != "job" {
		return nil, fmt.Errorf(`%.100q is unknown; write job.inputs.NAME for an input, $NAME for a variable, or \${{ for the characters themselves`, string(n))
	}
	return f.job()
}

func (a arrayNode) evaluate(f *Filler) (value, error) { return evaluateAll(f, a) }

func evaluateAll(f *Filler, nodes []node) (values array, err error) {
	values = make(array, len(nodes))
	for i, n := range nodes {
		if values[i], err = n.evaluate(f); err != nil {
			return nil, err
		}
	}
	return values, nil
}

func (t template) evaluate(f *Filler) (value, error) {
	parts, err := evaluateAll(f, t)
	if err != nil {
		return nil, err
	}
	return join(f, parts...)
}

// join is the only way to a new string, and so the one place that counts them.
func join(f *Filler, parts ...value) (value, error) {
	var out strings.Builder
	for _, part := range parts {
		piece := part.String()
		if err := f.spend(len(piece)); err != nil {
			return nil, err
		}
		out.WriteString(piece)
	}
	return text(out.String()), nil
}

func (n objectNode) evaluate(f *Filler) (value, error) {
	items, err := evaluateAll(f, n)
	if err != nil {
		return nil, err
	}
	var o object
	for i := 0; i < len(items); i += 2 {
		if items[i].kind() != stringKind {
			return nil, fmt.Errorf("an object's key is %v; make it a string with str()", items[i].kind())
		}
		o.set(items[i].String(), items[i+1])
	}
	return o, nil
}

func (s selection) evaluate(f *Filler) (v value, err error) {
	keys, err := evaluateAll(f, s.keys)
	if err != nil {
		return nil, err
	}
	// One input is read by itself, so that the size and the sensitivity of the others do not count.
	if root, _ := s.from.(name); root == "job" && len(keys) >= 2 && compare(keys[0], text("inputs")) == 0 && keys[1].kind() == stringKind {
		v, err = f.input(keys[1].String())
		keys = keys[2:]
	} else {
		v, err = s.from.evaluate(f)
	}
	for ; err == nil && len(keys) > 0; keys = keys[1:] {
		v, err = member(v, keys[0])
	}
	return v, err
}

func member(of, key value) (value, error) {
	o, isObject := of.(object)
	a, isArray := of.(array)
	index, isIndex := key.(number)
	switch {
	case isObject && key.kind() == stringKind:
		if v := o.values[key.String()]; v != nil {
			return v, nil
		}
	case isArray && isIndex:
		if i := index.value; i == math.Trunc(i) && 0 <= i && i < float64(len(a)) {
			return a[int(i)], nil
		}
	default:
		return nil, fmt.Errorf("%v has no element %.100q: an object takes a string, and an array a number", of.kind(), key)
	}
	return nil, missingError(func() string { return fmt.Sprintf("there is no element %.100q; give a default with ||", key) })
}

func (c call) evaluate(f *Filler) (value, error) {
	v, err := c.argument.evaluate(f)
	switch {
	case err != nil:
		return nil, err
	case c.function == "str":
		return join(f, v)
	case c.function == "bool":
		return boolean(v.truthy()), nil
	case v.kind() == numberKind:
		return v, nil
	case v.kind() != stringKind || !decimal.MatchString(v.String()):
		return nil, fmt.Errorf(`num() takes a string such as "3.14", and got %v, %.100q`, v.kind(), v)
	}
	n, _ := strconv.ParseFloat(v.String(), 64) // It is infinite if it is out of range.
	return finite(n)
}

func (u unary) evaluate(f *Filler) (value, error) {
	v, err := u.operand.evaluate(f)
	switch {
	case err != nil:
		return nil, err
	case u.operator == "!":
		return boolean(!v.truthy()), nil
	case v.kind() != numberKind:
		return nil, fmt.Errorf("a sign needs a number, and got %v; convert it with num()", v.kind())
	}
	return apply(f, u.operator, number{}, v)
}

func (o operations) evaluate(f *Filler) (value, error) {
	left, err := o.operands[0].evaluate(f)
	for i, operator := range o.operators {
		if operator == "||" && errors.As(err, new(missingError)) {
			left, err = null{}, nil
		}
		if err != nil || operator == "||" && left.truthy() || operator == "&&" && !left.truthy() {
			break
		}
		var right value
		if right, err = o.operands[i+1].evaluate(f); err == nil {
			left, err = apply(f, operator, left, right)
		}
	}
	return left, err
}

func apply(f *Filler, operator string, left, right value) (value, error) {
	switch operator {
	case "||", "&&":
		return right, nil
	case "==", "!=", "<", "<=", ">", ">=":
		return boolean(holds(operator, compare(left, right))), nil
	}
	if operator == "+" && left.kind() == stringKind && right.kind() == stringKind {
		return join(f, left, right)
	}
	if left.kind() != numberKind || right.kind() != numberKind {
		return nil, fmt.Errorf("%s does not take %v and %v; convert one with str() or num()", operator, left.kind(), right.kind())
	}
	a, b := left.(number).value, right.(number).value
	switch {
	case operator == "+":
		return finite(a + b)
	case operator == "-":
		return finite(a - b)
	case operator == "*":
		return finite(a * b)
	case b == 0:
		return nil, errors.New("it divides by zero")
	case operator == "/":
		return finite(a / b)
	}
	return finite(math.Mod(a, b))
}

func holds(comparison string, order int) bool {
	switch {
	case order < 0:
		return comparison == "<" || comparison == "<=" || comparison == "!="
	case order > 0:
		return comparison == ">" || comparison == ">=" || comparison == "!="
	}
	return comparison == "==" || comparison == "<=" || comparison == ">="
}

func finite(n float64) (value, error) {
	if math.IsInf(n, 0) || math.IsNaN(n) {
		return nil, errors.New("a number is too large for a 64-bit float")
	}
	return number{value: n}, nil
}
