//go:build controlplane && linux

package pod

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/test/controlplane"
)

func init() { beforeTests = func() { controlplane.Isolate() } }

func TestAPIServerAcceptsEverything(t *testing.T) {
	ctx, client := t.Context(), controlplane.New(t, controlplane.Options{}).Client
	objects := everything(t).Named("12345678")
	pod, core, strict := objects.Pod, client.CoreV1(), metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict}
	named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

	_, err := core.Namespaces().Create(ctx, objects.Namespace, strict)
	require.NoError(t, err)
	_, err = core.ServiceAccounts(pod.Namespace).Create(ctx, &corev1.ServiceAccount{ObjectMeta: named(pod.Spec.ServiceAccountName)}, strict)
	require.NoError(t, err)
	_, err = client.SchedulingV1().PriorityClasses().Create(ctx, &schedulingv1.PriorityClass{ObjectMeta: named(pod.Spec.PriorityClassName)}, strict)
	require.NoError(t, err)
	_, err = client.NodeV1().RuntimeClasses().Create(ctx, &nodev1.RuntimeClass{ObjectMeta: named(*pod.Spec.RuntimeClassName), Handler: "runc"}, strict)
	require.NoError(t, err)

	secret := &corev1.Secret{ObjectMeta: named(pod.Name), Type: corev1.SecretTypeDockerConfigJson, Data: objects.SecretData}
	_, err = core.Secrets(pod.Namespace).Create(ctx, secret, strict)
	require.NoError(t, err)
	_, err = core.Services(pod.Namespace).Create(ctx, objects.Services[0], strict)
	require.NoError(t, err)
	_, err = client.PolicyV1().PodDisruptionBudgets(pod.Namespace).Create(ctx, objects.Budget, strict)
	require.NoError(t, err)
	// Admission reads the classes from a cache.
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		_, err = core.Pods(pod.Namespace).Create(ctx, pod, strict)
		require.NoError(t, err)
	}, time.Minute, 50*time.Millisecond)

	stored, err := core.Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
	require.NoError(t, err)
	assert.True(t, equality.Semantic.DeepDerivative(pod.Spec, stored.Spec), "the server dropped or changed a field:\n%v", stored.Spec)
}
