package commands

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/config"
)

func TestAnUninstallDeletesNothingIfItDidNotWaitForTheJobs(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("the cluster got %s %s", r.Method, r.URL)
	}))
	defer server.Close()
	stays := true
	targets := []*drainTarget{{
		runner: &config.Runner{Kubernetes: config.Kubernetes{Host: server.URL, Namespace: "ci"}}, identity: "a", release: "blue",
		otherReleaseStays: func(context.Context, *config.Kubernetes, string, string) (bool, error) { return stays, nil },
	}}
	jobs, err := runningJobs(t.Context(), targets)
	require.NoError(t, err)
	assert.Empty(t, jobs)

	stays = false
	require.NoError(t, removeLeftovers(t.Context(), targets))
	assert.False(t, targets[0].isLast())
}
