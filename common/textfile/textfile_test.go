package textfile

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestDecode(t *testing.T) {
	long := strings.Repeat("a\r\n", 1<<16)
	for name, c := range map[string]struct{ data, want string }{
		"empty":               {"", ""},
		"shorter than a mark": {"a", "a"},
		"UTF-8":               {"Zoë 🦊\n", "Zoë 🦊\n"},
		"UTF-8 with a mark":   {"\ufeff" + long, long},
		"UTF-16 LE":           {"\xff\xfeZ\x00\xeb\x00\x3e\xd8\x8a\xdd", "Zë🦊"},
		"UTF-16 BE":           {"\xfe\xff\x00Z\x00\xeb\xd8\x3e\xdd\x8a", "Zë🦊"},
		"UTF-16 cut short":    {"\xff\xfeZ\x00o", "Z\ufffd"},
		"Latin-1":             {"Zo\xeb", "Zo\xeb"},
		"Latin-1 with a mark": {"\ufeffZo\xeb", "Zo\xeb"},
	} {
		assert.Equal(t, c.want, string(Decode([]byte(c.data))), name)
	}
}
