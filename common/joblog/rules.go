package joblog

import (
	"cmp"
	"encoding/binary"
	"iter"
	"math/bits"
	"slices"
	"sort"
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

// A needle is text to search for: a secret, or the prefix that comes before one.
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

// agrees reports whether the needle starts with text, or text starts with the needle.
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

// rules are all that one log masks. A filter finds where a needle may start, and a search among
// the sorted needles finds which. An automaton's size would grow with that of the secrets.
type rules struct {
	needles []needle // sorted, and without parameterNeedles
	// starts has the bit of each needle's first four bytes. It is sparse however many needles there are.
	starts []uint64
	shift  int
	// short holds the first bytes of needles that have no four.
	short byteSet
}

const (
	startSize      = 4
	bitsPerNeedle  = 256
	fewEnoughToTry = 4
)

func newRules(values, prefixes []string) *rules {
	r := &rules{needles: make([]needle, 0, len(values)+len(prefixes))}
	add := func(texts []string, secret *byteSet) {
		for _, text := range texts {
			if text = strings.TrimSpace(text); text != "" {
				r.needles = append(r.needles, needle{text: text, secret: secret})
			}
		}
	}
	add(values, nil)
	for _, value := range values {
		add(otherForms(value), nil)
	}
	add(prefixes, tokenBytes)
	slices.SortFunc(r.needles, func(a, b needle) int { return cmp.Compare(a.text, b.text) })
	r.needles = slices.Compact(r.needles)

	width := bits.Len(uint((len(r.needles) + len(parameterNeedles)) * bitsPerNeedle / 2))
	r.starts, r.shift = make([]uint64, 1<<width/64), 64-width
	for _, needles := range [][]needle{r.needles, parameterNeedles} {
		for _, n := range needles {
			if len(n.text) < startSize {
				r.short[n.text[0]] = true
			} else {
				bit := r.startBit([]byte(n.text[:startSize]))
				r.starts[bit/64] |= 1 << (bit % 64)
			}
		}
	}
	return r
}

// startBit hashes the first bytes of a text. The two cases of a letter give the same bit.
func (r *rules) startBit(text []byte) uint64 {
	const anyCase, goldenRatio = 0x20202020, 0x9e3779b97f4a7c15
	return uint64(binary.LittleEndian.Uint32(text)|anyCase) * goldenRatio >> (r.shift & 63)
}

// skip returns the first offset from i on at which a needle may start, or len(text).
func (r *rules) skip(text []byte, i int) int {
	for ; i+startSize <= len(text); i++ {
		if bit := r.startBit(text[i : i+startSize]); r.starts[bit/64]>>(bit%64)&1 != 0 || r.short[text[i]] {
			return i
		}
	}
	return i
}

// agreeing gives the needles that agree with a text.
func (r *rules) agreeing(text []byte) iter.Seq[*needle] {
	return func(yield func(*needle) bool) {
		try := func(needles []needle) bool {
			for i := range needles {
				if needles[i].agrees(text) && !yield(&needles[i]) {
					return false
				}
			}
			return true
		}
		if (text[0] == '?' || text[0] == '&') && !try(parameterNeedles) {
			return
		}
		// The needles that are left start with text[:depth], and the shortest come first.
		needles := r.needles
		for depth := 0; len(needles) > fewEnoughToTry && depth < len(text); {
			switch {
			case len(needles[0].text) > depth:
				needles = withByte(needles, depth, text[depth])
				depth++
			case try(needles[:1]):
				needles = needles[1:]
			default:
				return
			}
		}
		try(needles)
	}
}

// withByte picks, of needles that are the same up to an offset, those that have b there.
func withByte(needles []needle, offset int, b byte) []needle {
	first := sort.Search(len(needles), func(i int) bool { return needles[i].text[offset] >= b })
	needles = needles[first:]
	return needles[:sort.Search(len(needles), func(i int) bool { return needles[i].text[offset] > b })]
}

// mask masks a text that is complete.
func (r *rules) mask(text string) []byte {
	m := masker{rules: r}
	return m.append(nil, []byte(text), true)
}
