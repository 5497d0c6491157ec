//go:build linux

// Package harness gives each end-to-end test its own setup on the test cluster:
// a namespace, a service account, a stand-in for GitLab, and the built runner.
package harness

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/podrunner/gitlab-runner/test/cluster"
	"github.com/podrunner/gitlab-runner/test/controlplane"
	"github.com/podrunner/gitlab-runner/test/gitlab"
)

// Options shape an Env. The zero value is what an unchanged config.toml meets.
type Options struct {
	Helper Helper
	// GitLab listens where pods reach it, unless told otherwise.
	GitLab gitlab.Options
	// Binary is the runner to test, RunnerBinary if empty.
	Binary string
}

// An Env is one test's setup. It is removed when the test ends, and printed if the test failed.
type Env struct {
	Namespace string
	GitLab    *gitlab.Server
	Cluster   *cluster.Cluster
	// Client has every right.
	Client *kubernetes.Clientset
	// Account is the runner's, and starts with SmallestRole. Kubeconfig is the path of its credentials.
	Account    *controlplane.Account
	Kubeconfig string
	// HelperImage is empty for the runner's default.
	HelperImage string

	t      testing.TB
	binary string

	mu      sync.Mutex
	jobs    []*gitlab.Job
	runners []*Runner
}

// New sets up an Env. Call t.Parallel first, unless the test calls Disrupt.
func New(t testing.TB, options Options) *Env {
	t.Helper()
	c, err := cluster.Open()
	require.NoError(t, err)
	if options.GitLab.Listen == "" {
		options.GitLab.Listen = cluster.NodeIP + ":0"
	}
	options.GitLab.Watched = true // So logs and cancels take 3 s, and not 20.
	if options.Binary == "" {
		options.Binary = RunnerBinary(t)
	}
	s := &Env{t: t, binary: options.Binary, Cluster: c, Client: c.Client, HelperImage: options.Helper.image(t)}
	s.GitLab = gitlab.Start(t, options.GitLab)
	s.Namespace, err = c.NewNamespace(t.Context(), "e2e")
	require.NoError(t, err)
	s.Kubeconfig = filepath.Join(t.TempDir(), "kubeconfig")
	t.Cleanup(s.close)

	s.Account, err = c.NewAccount(t.Context(), s.Namespace, "runner")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(s.Kubeconfig, s.Account.Kubeconfig, 0o600))
	s.Grant(SmallestRole()...)
	return s
}

// Disrupt returns the cluster to a test that stops its parts, and starts them again afterwards.
// Such a test must not be parallel: Go then runs it while all parallel ones are paused.
func (s *Env) Disrupt() *cluster.Cluster {
	s.t.Setenv("PODRUNNER_TEST_DISRUPTS", "1") // It panics in a parallel test.
	s.t.Cleanup(func() {
		ctx := context.WithoutCancel(s.t.Context())
		require.NoError(s.t, s.Cluster.StartAPIServer(ctx))
		require.NoError(s.t, s.Cluster.StartKubelet(ctx))
	})
	return s.Cluster
}

// Queue adds a pending job, whose log is shown if the test fails.
func (s *Env) Queue(spec gitlab.JobSpec) *gitlab.Job {
	job := s.GitLab.Queue(spec)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.jobs = append(s.jobs, job)
	return job
}

// Script queues a job that runs these lines.
func (s *Env) Script(lines ...string) *gitlab.Job { return s.Queue(gitlab.JobSpec{Script: lines}) }

// Grant replaces the runner's rights. It has none outside its namespace.
func (s *Env) Grant(rules ...rbacv1.PolicyRule) {
	s.t.Helper()
	require.NoError(s.t, s.Account.Grant(s.t.Context(), rules...))
}

// Calls lists the runner's requests to the API server so far.
func (s *Env) Calls() []controlplane.Call {
	s.t.Helper()
	calls, err := s.Account.Calls()
	require.NoError(s.t, err)
	return calls
}

// TeamNamespace makes another namespace, whose name starts with "team-", and gives the runner its rights everywhere.
func (s *Env) TeamNamespace() string {
	s.t.Helper()
	name, err := s.Cluster.NewNamespace(s.t.Context(), "team")
	require.NoError(s.t, err)
	s.t.Cleanup(func() {
		require.NoError(s.t, s.Client.CoreV1().Namespaces().Delete(context.Background(), name, metav1.DeleteOptions{}))
	})
	require.NoError(s.t, s.Account.GrantEverywhere(s.t.Context(), SmallestRole()...))
	return name
}
