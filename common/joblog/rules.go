package joblog

import (
	"cmp"
	"slices"
	"strings"
)

type byteSet [256]bool

func newByteSet(has func(byte) bool) *byteSet {
	var set byteSet
	for b := range set {
		set[b] = has(byte(b))
	}
	return &set
}

var (
	tokenBytes = newByteSet(func(b byte) bool {
		return 'a' <= lower(b) && lower(b) <= 'z' || '0' <= b && b <= '9' || strings.IndexByte("-._=", b) >= 0
	})
	parameterBytes = newByteSet(func(b byte) bool { return b > ' ' && b != 0x7f && b != '?' && b != '&' })
)

// A needle is a secret, or the text that announces one.
type needle struct {
	text string
	// secret, if set, holds the bytes of the secret that follows text.
	secret *byteSet
	// anyCase needs text in lower case, with a first byte that is no letter.
	anyCase bool
}

var parameterNeedles = func() (needles []needle) {
	for _, name := range []string{
		"private_token", "authenticity_token", "rss_token",
		"x-amz-signature", "x-amz-credential", "x-amz-security-token",
	} {
		needles = append(needles, needle{"?" + name + "=", parameterBytes, true}, needle{"&" + name + "=", parameterBytes, true})
	}
	return needles
}()

// agrees reports whether the shorter of the needle and text starts the other.
func (n *needle) agrees(text []byte) bool {
	text = text[:min(len(text), len(n.text))]
	if !n.anyCase {
		return string(text) == n.text[:len(text)]
	}
	for i, b := range text {
		if lower(b) != n.text[i] {
			return false
		}
	}
	return true
}

func lower(b byte) byte {
	if 'A' <= b && b <= 'Z' {
		return b + 'a' - 'A'
	}
	return b
}

// rules are all that one log masks. They find needles by their first two bytes,
// not with an automaton, whose size would grow with that of the secrets.
type rules struct {
	needles []needle // sorted
	// pairs has bit b%32 of entry a set if a needle may start with the bytes a, b.
	// The two cases of a letter share a bit.
	pairs [256]uint32
}

func newRules(values, prefixes []string) *rules {
	r := &rules{needles: slices.Grow(slices.Clone(parameterNeedles), len(values)+len(prefixes))}
	add := func(texts []string, secret *byteSet) {
		for _, text := range texts {
			if text = strings.TrimSpace(text); text != "" {
				r.needles = append(r.needles, needle{text: text, secret: secret})
			}
		}
	}
	add(values, nil)
	add(prefixes, tokenBytes)
	slices.SortFunc(r.needles, func(a, b needle) int { return cmp.Compare(a.text, b.text) })
	for _, n := range r.needles {
		if len(n.text) == 1 {
			r.pairs[n.text[0]] = ^uint32(0)
		} else {
			r.pairs[n.text[0]] |= 1 << (n.text[1] % 32)
		}
	}
	return r
}

// skip returns the first offset from i on at which a needle may start, or len(text).
func (r *rules) skip(text []byte, i int) int {
	for ; i < len(text)-1; i++ {
		if r.pairs[text[i]]>>(text[i+1]%32)&1 != 0 {
			return i
		}
	}
	return i
}

func (r *rules) startingWith(b byte) []needle {
	first, _ := slices.BinarySearchFunc(r.needles, b, func(n needle, b byte) int { return int(n.text[0]) - int(b) })
	end := first
	for end < len(r.needles) && r.needles[end].text[0] == b {
		end++
	}
	return r.needles[first:end]
}

// mask masks a text that is complete.
func (r *rules) mask(text string) []byte {
	m := masker{rules: r}
	return m.append(nil, []byte(text), true)
}
