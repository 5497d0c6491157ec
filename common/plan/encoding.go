package plan

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
)

// Version is the format of a stored plan. Adding a field that an older helper
// may ignore does not raise it.
const Version = 1

type envelope struct {
	Version int   `json:"version"`
	Plan    *Plan `json:"plan"`
}

// Encode gives the plan as it is stored and sent: JSON in gzip.
func (p *Plan) Encode() ([]byte, error) {
	return Pack(envelope{Version, p})
}

// Decode is the inverse of Encode.
func Decode(data []byte) (*Plan, error) {
	e, err := Unpack[envelope](data)
	if err != nil {
		return nil, fmt.Errorf("reading the plan: %w", err)
	}
	if e.Version != Version || e.Plan == nil {
		return nil, fmt.Errorf("the plan has format %d, and this helper reads format %d", e.Version, Version)
	}
	return e.Plan, nil
}

// Pack writes a value as JSON in gzip.
func Pack[T any](value T) ([]byte, error) {
	var packed bytes.Buffer
	zip, err := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	if err != nil {
		return nil, err
	}
	if err := json.NewEncoder(zip).Encode(value); err != nil {
		return nil, err
	}
	err = zip.Close()
	return packed.Bytes(), err
}

// Unpack is the inverse of Pack.
func Unpack[T any](data []byte) (value T, err error) {
	zip, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return value, err
	}
	err = json.NewDecoder(zip).Decode(&value)
	return value, err
}
