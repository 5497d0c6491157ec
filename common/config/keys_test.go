package config

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/podrunner/gitlab-runner/common/config/internal/keys"
)

func TestEveryKeyHasOneStatus(t *testing.T) {
	rootKey().Walk(func(k *keys.Key) {
		if keys.ShapeOf(k.Type) == keys.UncheckedShape && k.Unsupported == "" {
			return
		}
		assert.Equal(t, k.Field != nil, k.Unneeded+k.Unsupported == "", "%s: code can read a key if, and only if, it works", k.Path())
		if k.Field != nil && !k.Native && len(k.Children) == 0 {
			assert.Regexp(t, `^[^{}]+\.$`, k.Doc, k.Path())
		}
		if check := k.Tag.Get("check"); check != "" && check != "positive" {
			assert.Contains(t, textChecks, check, k.Path())
		}
		assert.Same(t, k, k.Parent.Child(k.Name), "%s is defined twice", k.Path())
	})
}
