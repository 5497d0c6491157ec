//go:build controlplane && linux

package kubernetes

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/workspaces"
	"github.com/podrunner/gitlab-runner/test/controlplane"
)

// poolSite is a namespace with a runner's account, and a clock that the test moves.
type poolSite struct {
	*testing.T
	account *controlplane.Account
	runner  *config.Runner
	client  *cluster.Client
	ahead   time.Duration
}

func newPoolSite(t *testing.T, plane *controlplane.Plane, most int) *poolSite {
	namespace, err := plane.NewNamespace(t.Context(), "pool")
	require.NoError(t, err)
	s := &poolSite{T: t, runner: &config.Runner{URL: "https://gitlab.test", Executor: "kubernetes", Kubernetes: config.Kubernetes{
		Namespace: namespace, Image: "alpine", Workspaces: config.Workspaces{StorageClass: namespace, Size: "1Gi", Max: &most},
	}}}
	s.account, err = plane.NewAccount(t.Context(), namespace, "runner")
	require.NoError(t, err)
	s.grant("create", "list", "update", "delete")
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, s.account.Kubeconfig, 0o600))
	t.Setenv("KUBECONFIG", kubeconfig)
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	s.client, err = cluster.Connect(&s.runner.Kubernetes)
	require.NoError(t, err)
	return s
}

func (s *poolSite) grant(onClaims ...string) {
	require.NoError(s, s.account.Grant(s.Context(),
		rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"pods", "secrets"}, Verbs: []string{"*"}},
		rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"persistentvolumeclaims"}, Verbs: onClaims}))
}

func (s *poolSite) replica(holder string) *workspaces.Pool {
	k := &s.runner.Kubernetes
	return workspaces.New(workspaces.Config{
		API: s.client, Settings: k.Workspaces, Home: k.Namespace, Runner: "r", Holder: holder,
		Now: func() time.Time { return time.Now().Add(s.ahead) }, Removed: func(workspaces.Claim, string) {},
		Sleep: latch.Sleep,
	})
}

func (s *poolSite) take(pool *workspaces.Pool, project int64) (pod.Workspace, error) {
	request := job.WorkspaceRequest{Owner: job.WorkspaceOwner{ProjectID: project}, Project: fmt.Sprint("project-", project)}
	return pool.Take(s.Context(), workspaces.Request{WorkspaceRequest: request, Pod: "a-pod"})
}

// end repeats the call, since controllers write to a new claim too.
func (s *poolSite) end(pool *workspaces.Pool, w pod.Workspace, end workspaces.End) {
	require.Eventually(s, func() bool { return pool.Return(s.Context(), w, end) == nil }, time.Minute, 50*time.Millisecond)
}

func (s *poolSite) list() []Workspace {
	found, err := Workspaces(s.Context(), &s.runner.Kubernetes)
	require.NoError(s, err)
	return found
}

func (s *poolSite) awaitEmpty() {
	require.Eventually(s, func() bool { return len(s.list()) == 0 }, time.Minute, 50*time.Millisecond)
}

func TestWorkspacesAgainstAnAPIServer(t *testing.T) {
	plane := controlplane.New(t, controlplane.Options{Controllers: true})

	t.Run("replicas that race share no claim, and make no more than max", func(t *testing.T) {
		s := newPoolSite(t, plane, 3)
		for round := range 2 { // to make them, and to take them again
			var jobs sync.WaitGroup
			var mu sync.Mutex
			var taken []pod.Workspace
			for i := range 12 {
				jobs.Go(func() {
					w, err := s.take(s.replica(fmt.Sprint("h", round, i)), 1)
					mu.Lock()
					defer mu.Unlock()
					if err == nil {
						taken = append(taken, w)
					} else {
						assert.ErrorIs(t, err, workspaces.ErrBusy)
					}
				})
			}
			jobs.Wait()
			require.Len(t, taken, 3)
			require.Len(t, s.list(), 3)
			for _, w := range taken {
				s.end(s.replica("h"), w, workspaces.Unused)
			}
		}
	})

	t.Run("another project gets a new claim in the old one's place", func(t *testing.T) {
		s := newPoolSite(t, plane, 1)
		pool := s.replica("h")
		w, err := s.take(pool, 1)
		require.NoError(t, err)
		old := s.list()[0]
		assert.ErrorIs(t, old.Remove(t.Context()), ErrWorkspaceInUse)
		s.end(pool, w, workspaces.Unused)
		listedFree := s.list()[0]

		require.Eventually(t, func() bool { _, err := s.take(pool, 2); return err == nil }, time.Minute, 50*time.Millisecond)
		assert.ErrorIs(t, listedFree.Remove(t.Context()), ErrWorkspaceInUse)
		made := s.list()[0]
		assert.Equal(t, []string{"project-2", WorkspaceInUse}, []string{made.Project, made.State})
		assert.NotEqual(t, old.claim.Object.UID, made.claim.Object.UID)
	})

	t.Run("after a claim that did not bind or was refused, jobs make none for a while", func(t *testing.T) {
		s := newPoolSite(t, plane, 3)
		pool := s.replica("h")
		w, err := s.take(pool, 1)
		require.NoError(t, err)
		s.end(pool, w, workspaces.NoVolume)
		s.awaitEmpty()
		_, err = s.take(pool, 2)
		assert.ErrorContains(t, err, "did not bind and attach")

		s.ahead += 2 * time.Minute
		w, err = s.take(pool, 2)
		require.NoError(t, err)
		_, err = s.take(pool, 2)
		assert.ErrorContains(t, err, "makes none until", "one job tries at a time")
		pool.Served(w)
		s.grant("list")
		_, err = s.take(pool, 2)
		assert.ErrorContains(t, err, "the cluster did not make its claim")
		_, err = s.take(pool, 2)
		assert.ErrorContains(t, err, "makes none until")
	})

	t.Run("claims go when nobody saw their pod stop, and expire without the setting", func(t *testing.T) {
		s := newPoolSite(t, plane, 2)
		pool := s.replica("h")
		w, err := s.take(pool, 1)
		require.NoError(t, err)
		_, err = s.take(pool, 1)
		require.NoError(t, err)
		s.end(pool, w, workspaces.Unused)

		s.runner.Kubernetes.Workspaces = config.Workspaces{}
		pool = s.replica("later")
		tidyUntil := func(left int) {
			require.Eventually(t, func() bool {
				s.ahead += time.Minute
				_, err := pool.Tidy(t.Context())
				return err == nil && len(s.list()) == left
			}, time.Minute, 50*time.Millisecond)
		}
		tidyUntil(1)
		assert.Equal(t, WorkspaceFree, s.list()[0].State)
		s.ahead += 72 * time.Hour
		tidyUntil(0)
		next, err := pool.Tidy(t.Context())
		require.NoError(t, err)
		assert.Equal(t, workspaces.Never, next)
	})

	t.Run("doctor checks the class if it may", func(t *testing.T) {
		s := newPoolSite(t, plane, 1)
		k := &s.runner.Kubernetes
		examine := func() []Finding {
			e := &executor{client: s.client, runner: s.runner, settings: k, home: k.Namespace}
			access, err := e.askAccess(t.Context())
			require.NoError(t, err)
			return e.examineWorkspaces(t.Context(), access)
		}
		findings := examine()
		assert.NoError(t, findings[0].Problem)
		assert.NoError(t, findings[1].Problem)
		assert.ErrorContains(t, findings[2].Problem, "not checked")
		assert.True(t, findings[2].Tolerable)

		require.NoError(t, s.account.GrantEverywhere(t.Context(), rbacv1.PolicyRule{APIGroups: []string{"storage.k8s.io"}, Resources: []string{"storageclasses"}, Verbs: []string{"get"}}))
		assert.ErrorContains(t, examine()[2].Problem, "no such class")
		_, err := plane.Client.StorageV1().StorageClasses().Create(t.Context(), &storagev1.StorageClass{
			ObjectMeta: metav1.ObjectMeta{Name: k.Namespace}, Provisioner: "none", VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
			ReclaimPolicy: new(corev1.PersistentVolumeReclaimDelete),
		}, metav1.CreateOptions{})
		require.NoError(t, err)
		assert.NoError(t, examine()[2].Problem)

		k.Workspaces.StorageClass, k.NamespacePerJob = "", true
		assert.ErrorContains(t, examine()[0].Problem, "a plain job gets none")
		assert.ErrorContains(t, examine()[2].Problem, "no default class")
		assert.Empty(t, s.list())
	})
}
