package golden

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestUnset(t *testing.T) {
	type inner struct{ A, B, C int }
	type outer struct {
		List, Empty []inner
		ByName      map[string]*inner
		At          time.Time
		Unstored    int `json:"-"`
	}
	value := outer{List: []inner{{A: 1}}, Empty: []inner{}, ByName: map[string]*inner{"b": {B: 1}}}
	assert.Equal(t, []string{"golden.inner.C", "golden.outer.At", "golden.outer.Empty"}, unset(value))
}
