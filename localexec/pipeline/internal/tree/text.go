package tree

import (
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
)

// GitLab reads YAML 1.1, in which yes and off are booleans and 010 is eight.
var (
	booleans = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}
	integer  = regexp.MustCompile(`^[-+]?(0|0[0-7]+|0x[0-9a-fA-F]+|0b[01]+|[1-9](_?[0-9])*)$`)
	fraction = regexp.MustCompile(`^[-+]?([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+][0-9]+)?$`)
)

// kindOfPlain types a scalar that has neither quotes nor a tag.
func kindOfPlain(text string) Kind {
	lower := strings.ToLower(text)
	if _, ok := booleans[lower]; ok {
		return Bool
	}
	switch {
	case text == "" || text == "~" || lower == "null":
		return Null
	case integer.MatchString(text) || fraction.MatchString(text):
		return Number
	}
	return String
}

// Canonical is the text that GitLab makes of a scalar: 3.10 becomes 3.1, and yes becomes true.
func (n *Node) Canonical() string {
	switch n.Kind {
	case Null:
		return ""
	case Bool:
		return strconv.FormatBool(booleans[strings.ToLower(n.Text)])
	case Number:
		return canonicalNumber(n.Text)
	}
	return n.Text
}

func canonicalNumber(text string) string {
	if whole, err := strconv.ParseInt(text, 0, 64); err == nil {
		return strconv.FormatInt(whole, 10)
	}
	value, err := strconv.ParseFloat(text, 64)
	if err != nil || !strings.Contains(text, ".") {
		return text
	}
	short := strconv.FormatFloat(value, 'f', -1, 64)
	if !strings.Contains(short, ".") {
		short += ".0"
	}
	return short
}

// JSON writes the value as JSON, with a space after each separator.
func (n *Node) JSON() string {
	var parts []string
	switch n.Kind {
	case Null:
		return "null"
	case String:
		return quote(n.Text)
	case List, Reference:
		for _, item := range n.Items {
			parts = append(parts, item.JSON())
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case Map:
		for _, pair := range n.Pairs {
			parts = append(parts, quote(pair.Key)+": "+pair.Value.JSON())
		}
		return "{" + strings.Join(parts, ", ") + "}"
	}
	return n.Canonical()
}

func quote(text string) string {
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string always encodes
	return strings.TrimSuffix(quoted.String(), "\n")
}
