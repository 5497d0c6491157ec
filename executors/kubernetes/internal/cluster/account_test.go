package cluster

import (
	"encoding/base64"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/podrunner/gitlab-runner/common/config"
)

func TestOwnAccount(t *testing.T) {
	for claims, want := range map[string]string{`{"sub":"system:serviceaccount:ci:runner"}`: "ci/runner", `{"sub":"ci:runner"}`: "/", "opaque": "/"} {
		token := "e30." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".signature"
		assert.Equal(t, want, OwnAccount(&config.Kubernetes{Host: "https://cluster.test", BearerToken: token}).String(), claims)
	}
}
