package plan

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

var cacheKeys = map[string]string{
	"main-protected": "main-protected", "job name/topic/x": "job name/topic/x", " lead": " lead",
	"a%2Fb%2ec": "a/b.c", `a\b`: "a/b", "/a//b/": "a/b", "a/../../b": "b", "%2e%2e%2fb": "b",
	"a \t": "a", "a/ ": "a", "a/b/.. ": "a", "a%20b": "a%20b", "": "", "..": "", " / ": "",
}

func TestCleanCacheKey(t *testing.T) {
	for key, want := range cacheKeys {
		assert.Equal(t, want, CleanCacheKey(key), key)
	}
}

func FuzzCleanCacheKey(f *testing.F) {
	for key := range cacheKeys {
		f.Add(key)
	}
	f.Fuzz(func(t *testing.T, key string) {
		clean := CleanCacheKey(key)
		assert.True(t, clean == "" || filepath.IsLocal(clean) && clean != ".", "%q", clean)
		assert.True(t, strings.HasSuffix(CleanCacheKey(key+"-protected"), "-protected"))
	})
}
