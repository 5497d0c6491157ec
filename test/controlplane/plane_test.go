//go:build controlplane && linux

package controlplane_test

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/podrunner/gitlab-runner/test/controlplane"
)

func TestMain(m *testing.M) {
	controlplane.Isolate()
	os.Exit(m.Run())
}

func TestAccountHasItsRightsAloneAndIsAudited(t *testing.T) {
	ctx, plane := t.Context(), controlplane.New(t, controlplane.Options{})
	namespace, err := plane.NewNamespace(ctx, "audit")
	require.NoError(t, err)
	account, err := plane.NewAccount(ctx, namespace, "reader")
	require.NoError(t, err)
	pods := kubernetes.NewForConfigOrDie(account.Config).CoreV1().Pods(namespace)

	require.NoError(t, account.Grant(ctx, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"list"}}))
	_, err = pods.List(ctx, metav1.ListOptions{})
	require.NoError(t, err)
	require.NoError(t, account.Grant(ctx))
	_, err = pods.List(ctx, metav1.ListOptions{})
	assert.True(t, apierrors.IsForbidden(err), "got %v", err)

	assert.EventuallyWithT(t, func(t *assert.CollectT) {
		calls, err := account.Calls()
		require.NoError(t, err)
		require.Len(t, calls, 2)
		assert.Equal(t, []string{"list pods : 200", "list pods : 403"}, []string{calls[0].String(), calls[1].String()})
	}, time.Minute, 50*time.Millisecond)
}
