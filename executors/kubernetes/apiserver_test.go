//go:build controlplane && linux

package kubernetes

import (
	"context"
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
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/planner"
	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/jobstore"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/replicas"
	"github.com/podrunner/gitlab-runner/test/controlplane"
)

func TestMain(m *testing.M) {
	controlplane.Isolate()
	m.Run()
}

func TestAgainstAnAPIServer(t *testing.T) {
	plane := controlplane.New(t, controlplane.Options{})
	namespace, err := plane.NewNamespace(t.Context(), "jobs")
	require.NoError(t, err)
	secrets := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"create", "get", "update"}}
	reviews := rbacv1.PolicyRule{APIGroups: []string{"authorization.k8s.io"}, Resources: []string{"localsubjectaccessreviews"}, Verbs: []string{"create"}}
	newAccount := func(name string, rules ...rbacv1.PolicyRule) *controlplane.Account {
		account, err := plane.NewAccount(t.Context(), namespace, name)
		require.NoError(t, err)
		require.NoError(t, account.Grant(t.Context(), rules...))
		return account
	}
	own := newAccount("runner", secrets)
	newAccount("reader", secrets)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, own.Kubeconfig, 0o600))
	t.Setenv("KUBECONFIG", kubeconfig)
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	runnerWith := func(jobsAccount string) *config.Runner {
		return &config.Runner{URL: "https://gitlab.test", Executor: "kubernetes", Kubernetes: config.Kubernetes{Namespace: namespace, Image: "alpine", ServiceAccount: jobsAccount}}
	}

	t.Run("writers of the token's Secret lose nothing", func(t *testing.T) {
		entries, err := TokenSecret{}.Read(t.Context(), runnerWith(""))
		require.NoError(t, err)
		assert.Empty(t, entries)
		var writers sync.WaitGroup
		for i := range 3 {
			writers.Go(func() {
				assert.NoError(t, TokenSecret{}.Update(t.Context(), runnerWith(""), func(entries map[string][]byte) error {
					entries[fmt.Sprint(i)] = []byte("x")
					return nil
				}))
			})
		}
		writers.Wait()
		entries, err = TokenSecret{}.Read(t.Context(), runnerWith(""))
		require.NoError(t, err)
		assert.Len(t, entries, 3)
	})

	t.Run("only the pods of local runs are named when their time is over", func(t *testing.T) {
		require.NoError(t, own.Grant(t.Context(), rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"create", "list"}}))
		settings := &runnerWith("").Kubernetes
		client, err := cluster.Connect(settings)
		require.NoError(t, err)
		for name, c := range map[string]struct {
			runner string
			left   time.Duration
		}{"overdue": {"local-a", -time.Hour}, "running": {"local-a", time.Hour}, "of-a-daemon": {"a", -time.Hour}} {
			_, err := client.Pods(namespace).Create(t.Context(), &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{
					Name: name, Labels: map[string]string{pod.RunnerLabel: c.runner},
					Annotations: map[string]string{jobstore.DeadlineAnnotation: time.Now().Add(c.left).Format(time.RFC3339)},
				},
				Spec: corev1.PodSpec{ServiceAccountName: "reader", Containers: []corev1.Container{{Name: "build", Image: "alpine"}}},
			}, metav1.CreateOptions{})
			require.NoError(t, err)
		}
		names, err := LeftoversOf(&executor{client: client, settings: settings, home: namespace}).Overdue(t.Context())
		require.NoError(t, err)
		assert.Equal(t, []string{namespace + "/overdue"}, names)
	})

	t.Run("an order reaches replicas with and without Leases", func(t *testing.T) {
		all := rbacv1.PolicyRule{APIGroups: []string{"", "coordination.k8s.io"}, Resources: []string{"secrets", "leases"}, Verbs: []string{"*"}}
		as := func(account *controlplane.Account) *config.Kubernetes {
			return &config.Kubernetes{Namespace: namespace, BearerToken: account.Config.BearerToken}
		}
		full, few, none := as(newAccount("full", all)), as(newAccount("few", secrets)), as(newAccount("none", reviews))
		read := func(identity string) (orders []executors.Order) {
			for _, settings := range []*config.Kubernetes{full, few, none} {
				order, err := new(Orders).Read(t.Context(), settings, identity)
				require.NoError(t, err)
				orders = append(orders, order)
			}
			return orders
		}
		require.NoError(t, GiveOrder(t.Context(), full, executors.Drain, "a"))
		require.NoError(t, GiveOrder(t.Context(), full, executors.Stop, "b"))
		assert.Equal(t, []executors.Order{executors.Drain, executors.Drain, ""}, read("a"))
		assert.ErrorIs(t, GiveOrder(t.Context(), none, executors.Drain, "c"), ErrNoRights)

		require.NoError(t, GiveOrder(t.Context(), full, executors.TakeJobs, "a"))
		assert.Equal(t, []executors.Order{"", "", ""}, read("a"))
		assert.Equal(t, []executors.Order{executors.Stop, executors.Stop, ""}, read("b"))

		require.NoError(t, GiveOrder(t.Context(), full, executors.TakeJobs, "b"))
		_, err := plane.Client.CoordinationV1().Leases(namespace).Get(t.Context(), ordersName, metav1.GetOptions{})
		assert.True(t, apierrors.IsNotFound(err), err)
	})

	t.Run("an uninstall sees another release, and a resume ends its order", func(t *testing.T) {
		all := rbacv1.PolicyRule{APIGroups: []string{"", "coordination.k8s.io"}, Resources: []string{"secrets", "leases"}, Verbs: []string{"*"}}
		settings := &config.Kubernetes{Namespace: namespace, BearerToken: newAccount("releases", all).Config.BearerToken}
		_, err := plane.Client.CoreV1().Secrets(namespace).Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
			Name: "heartbeat", Labels: map[string]string{replicas.HeartbeatLabel: "r", pod.HolderLabel: executors.ReleaseTag("green") + "x"},
		}}, metav1.CreateOptions{})
		require.NoError(t, err)
		outlasted := func(release string) bool {
			stays, err := OtherReleaseStays(t.Context(), settings, "r", release)
			require.NoError(t, err)
			return stays
		}
		assert.False(t, outlasted("green"))
		require.NoError(t, GiveOrder(t.Context(), settings, executors.Drain, executors.InRelease("r", "green")))
		assert.False(t, outlasted("blue"))
		require.NoError(t, GiveOrder(t.Context(), settings, executors.TakeJobs, "r"+AnyRelease))
		assert.True(t, outlasted("blue"))
		require.NoError(t, RemoveRunner(t.Context(), settings, "r"))
		assert.False(t, outlasted("blue"))
	})

	t.Run("jobs are found in other namespaces with no right to search", func(t *testing.T) {
		home, err := plane.NewNamespace(t.Context(), "home")
		require.NoError(t, err)
		lister, err := plane.NewAccount(t.Context(), home, "lister")
		require.NoError(t, err)
		list := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"pods", "secrets"}, Verbs: []string{"list"}}
		require.NoError(t, lister.Grant(t.Context(), list))
		_, err = plane.Client.CoreV1().Secrets(home).Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
			Name: "record", Labels: map[string]string{pod.JobLabel: "7", pod.RunnerLabel: "a"},
			Annotations: map[string]string{"podrunner.dev/epoch": "0", "podrunner.dev/pod": namespace + "/elsewhere"},
		}}, metav1.CreateOptions{})
		require.NoError(t, err)

		jobs, err := Jobs(t.Context(), &config.Kubernetes{Namespace: home, NamespaceOverwriteAllowed: ".*", BearerToken: lister.Config.BearerToken})
		require.NoError(t, err)
		assert.Equal(t, []Job{{ID: 7, Stage: "unknown", Namespace: namespace, Pod: "elsewhere", identity: "a"}}, jobs)
	})

	t.Run("only the start of a pod's helper is told", func(t *testing.T) {
		events := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"events"}, Verbs: []string{"create", "list", "watch"}}
		require.NoError(t, own.Grant(t.Context(), secrets, events))
		client, err := cluster.Connect(&runnerWith("").Kubernetes)
		require.NoError(t, err)
		starts := client.NewStarts(namespace, pod.HelperContainer)
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go starts.Run(ctx)
		wanted, other := make(chan bool, 1), make(chan bool, 1)
		go func() { wanted <- starts.Await(ctx, "wanted") }()
		go func() { other <- starts.Await(ctx, "other") }()
		tell := func(uid types.UID, container, reason string) {
			_, err := client.Events(namespace).Create(ctx, &corev1.Event{
				ObjectMeta: metav1.ObjectMeta{GenerateName: "event-"}, Reason: reason,
				InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: namespace, UID: uid, FieldPath: "spec.containers{" + container + "}"},
			}, metav1.CreateOptions{})
			assert.NoError(t, err)
		}
		// Events from before the watch are missed, so they are sent until one arrives.
		require.Eventually(t, func() bool {
			tell("other", pod.BuildContainer, "Started")
			tell("other", pod.HelperContainer, "Created")
			tell("wanted", pod.HelperContainer, "Started")
			return len(wanted) > 0
		}, time.Minute, 20*time.Millisecond)
		stop()
		assert.True(t, <-wanted)
		assert.False(t, <-other)
	})

	t.Run("doctor fails if jobs can read Secrets", func(t *testing.T) {
		examine := func(jobsAccount string) Finding {
			runner := runnerWith(jobsAccount)
			client, err := cluster.Connect(&runner.Kubernetes)
			require.NoError(t, err)
			sample, err := SamplePod(t.Context(), runner, planner.Sample(nil, time.Hour))
			require.NoError(t, err)
			return (&executor{client: client, settings: &runner.Kubernetes}).jobsAccount(t.Context(), sample.Pod)
		}
		assert.ErrorContains(t, examine("runner").Problem, "it can")
		assert.True(t, examine("reader").Tolerable, "without the right to ask")

		require.NoError(t, own.Grant(t.Context(), secrets, reviews))
		assert.ErrorContains(t, examine("reader").Problem, "it can")
		assert.False(t, examine("reader").Tolerable)
		assert.NoError(t, examine("").Problem)
	})
}
