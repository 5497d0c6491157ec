package cache

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

type roleEvents []string

func (e *roleEvents) ReusedRole() { *e = append(*e, "reused") }

func (e *roleEvents) AssumingRole() func(error) {
	*e = append(*e, "asked")
	return func(error) { *e = append(*e, "answered") }
}

func TestTheUseOfARoleIsObserved(t *testing.T) {
	settings, events := fixedS3(), roleEvents{}
	settings.S3.UploadRoleARN = "role"
	store := open(t, settings, new(tokenServer).identity())
	store.Observe(&events)
	for range 3 {
		signed(t, store, deps("main"))
	}
	assert.Equal(t, roleEvents{"asked", "answered", "reused", "reused"}, events)
}
