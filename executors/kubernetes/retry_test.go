package kubernetes

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/podrunner/gitlab-runner/common/config"
)

func TestRetryPolicy(t *testing.T) {
	r := &run{executor: &executor{settings: &config.Kubernetes{RetryLimit: 3, RetryLimits: map[string]int{"flaky policy": 7, "TLS": 9}}}}
	for _, c := range []struct {
		err     error
		retried bool
		limit   int
	}{
		{errors.New("connection refused"), true, 3},
		{errors.New("TLS handshake timeout"), true, 9},
		{apierrors.NewTooManyRequests("later", 1), true, 0},
		{apierrors.NewBadRequest("a flaky policy said no"), true, 7},
		{apierrors.NewBadRequest("invalid"), false, 0},
	} {
		delay, limit := r.retryPolicy(c.err)
		assert.Equal(t, c.retried, delay != nil, c.err)
		assert.Equal(t, c.limit, limit, c.err)
	}
}
