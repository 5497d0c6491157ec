package plan

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
)

// The formats of a stored plan. Adding a field that an older helper may ignore does not raise them.
//
//	1  An envelope as JSON, in gzip.
//	2  The same, but the variables' values and the masks are empty in the JSON, and follow its line as they are.
//
// Format 2 is for large values and binary ones: JSON is written and read whole, in up to six bytes a
// character, and holds only UTF-8.
const (
	OldestVersion = 1
	Version       = 2
)

const (
	// maxTextsInJSON is the most that format 1 is written with.
	maxTextsInJSON = 1 << 20
	// maxText is above any value: the largest payload, and all that references may yield.
	maxText = 128 << 20
)

type envelope struct {
	Version int   `json:"version"`
	Plan    *Plan `json:"plan"`
	// Sizes are those of the texts that follow.
	Sizes []int `json:"sizes,omitempty"`
}

// texts points to the parts of a plan that references can make large.
func (p *Plan) texts() (texts []*string) {
	for i := range p.Variables {
		texts = append(texts, &p.Variables[i].Value)
	}
	for i := range p.Log.Masks {
		texts = append(texts, &p.Log.Masks[i])
	}
	return texts
}

// Encode gives the plan as it is stored and sent.
func (p *Plan) Encode() ([]byte, error) {
	total, binary := 0, false
	for _, text := range p.texts() {
		total, binary = total+len(*text), binary || !utf8.ValidString(*text)
	}
	if total <= maxTextsInJSON && !binary {
		return Pack(envelope{Version: 1, Plan: p})
	}
	e := envelope{Version: 2, Plan: new(*p)}
	e.Plan.Variables, e.Plan.Log.Masks = slices.Clone(p.Variables), slices.Clone(p.Log.Masks)
	var texts []string
	for _, text := range e.Plan.texts() {
		texts, e.Sizes = append(texts, *text), append(e.Sizes, len(*text))
		*text = ""
	}
	return pack(e, texts)
}

// Decode is the inverse of Encode, for each format from OldestVersion to Version.
func Decode(data []byte) (*Plan, error) {
	e, rest, err := unpack[envelope](data)
	if e.Version != 0 && (e.Version < OldestVersion || e.Version > Version) {
		return nil, fmt.Errorf("the plan has format %d, and this release reads formats %d to %d", e.Version, OldestVersion, Version)
	}
	if err == nil {
		err = e.complete(rest)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the plan: %w", err)
	}
	return e.Plan, nil
}

// complete reads the texts that follow the JSON.
func (e envelope) complete(rest io.Reader) error {
	if e.Version == 0 || e.Plan == nil {
		return errors.New("it lacks its version or its content")
	}
	if e.Version == 1 {
		return nil
	}
	texts := e.Plan.texts()
	if len(e.Sizes) != len(texts) {
		return fmt.Errorf("it has %d sizes for %d texts", len(e.Sizes), len(texts))
	}
	if _, err := io.CopyN(io.Discard, rest, int64(len("\n"))); err != nil {
		return err
	}
	buffer := make([]byte, 32<<10)
	for i, size := range e.Sizes {
		if size < 0 || size > maxText {
			return fmt.Errorf("it has a text of %d bytes", size)
		}
		var text strings.Builder
		text.Grow(size)
		if _, err := io.CopyBuffer(&text, io.LimitReader(rest, int64(size)), buffer); err != nil || text.Len() < size {
			return cmp.Or(err, io.ErrUnexpectedEOF)
		}
		*texts[i] = text.String()
	}
	return nil
}

// Pack writes a value as JSON in gzip.
func Pack[T any](value T) ([]byte, error) { return pack(value, nil) }

// Unpack is the inverse of Pack.
func Unpack[T any](data []byte) (T, error) {
	value, _, err := unpack[T](data)
	return value, err
}

// compressors take a megabyte each to make, and a job's record is packed at each write.
var compressors = sync.Pool{New: func() any {
	zip, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // The level is valid.
	return zip
}}

func pack[T any](value T, texts []string) ([]byte, error) {
	var packed bytes.Buffer
	zip := compressors.Get().(*gzip.Writer)
	defer compressors.Put(zip)
	zip.Reset(&packed)
	// The buffer passes a text on in pieces, where gzip alone would need a copy of it.
	out := bufio.NewWriter(zip)
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	for _, text := range texts {
		_, _ = out.WriteString(text) // Flush reports it.
	}
	err := errors.Join(out.Flush(), zip.Close())
	return packed.Bytes(), err
}

func unpack[T any](data []byte) (value T, rest io.Reader, err error) {
	zip, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return value, nil, err
	}
	decoder := json.NewDecoder(zip)
	err = decoder.Decode(&value)
	return value, io.MultiReader(decoder.Buffered(), zip), err
}
