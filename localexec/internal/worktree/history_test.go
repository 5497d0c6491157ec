package worktree

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestParseRemote(t *testing.T) {
	for remote, want := range map[string]string{
		"https://me:secret@git.example.com:8443/a/b.git": "https://git.example.com:8443 a/b",
		"http://127.0.0.1:80/a/b/":                       "http://127.0.0.1:80 a/b",
		"ssh://git@git.example.com:2222/a/b/c.git":       "https://git.example.com a/b/c",
		"git@git.example.com:a/b.git":                    "https://git.example.com a/b",
		"git.example.com:/a/b":                           "https://git.example.com a/b",
		"/srv/a:b.git":                                   " ",
		"file:///srv/a.git":                              " ",
		"":                                               " ",
	} {
		server, project, ok := parseRemote(remote)
		assert.Equal(t, want, server+" "+project, remote)
		assert.Equal(t, want != " ", ok, remote)
	}
}
