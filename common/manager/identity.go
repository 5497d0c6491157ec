package manager

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"strings"
)

// Identity names a runner the same in all its replicas, and fits in a label.
// Running jobs carry it, so it must never change. The token counts only if id is 0.
func Identity(gitlabURL string, id int64, token string) string {
	runner := fmt.Sprintf("id %d", id)
	if id == 0 {
		runner = "token " + token
	}
	sum := sha256.Sum256([]byte(instance(gitlabURL) + "\n" + runner))
	return fmt.Sprintf("%x", sum[:10])
}

// instance is the same for the ways in which people write one GitLab's address.
func instance(gitlabURL string) string {
	address, err := url.Parse(strings.TrimSpace(gitlabURL))
	if err != nil {
		return gitlabURL
	}
	host := strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(address.Host), ":443"), ":80")
	return host + strings.TrimSuffix(strings.TrimRight(address.Path, "/"), "/ci")
}
