//go:build e2e && linux

package cluster_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/test/cluster"
	"github.com/podrunner/gitlab-runner/test/images"
)

// Tests of the runner's diagnoses rest on the kubelet's seeing these obstacles as it sees a real registry's.
func TestPulls(t *testing.T) {
	c, err := cluster.Open()
	require.NoError(t, err)
	ctx, create := t.Context(), metav1.CreateOptions{}
	namespace, err := c.NewNamespace(ctx, "pulls")
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, c.Client.CoreV1().Namespaces().Delete(context.WithoutCancel(ctx), namespace, metav1.DeleteOptions{}))
	})
	_, err = c.Client.CoreV1().Secrets(namespace).Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "key"},
		Type:       corev1.SecretTypeDockerConfigJson,
		StringData: map[string]string{corev1.DockerConfigJsonKey: fmt.Sprintf(
			`{"auths": {%q: {"username": %q, "password": %q}}}`, images.Host, images.User, images.Password)},
	}, create)
	require.NoError(t, err)

	for name, test := range map[string]struct {
		image   string
		secrets []corev1.LocalObjectReference
		event   string
	}{
		"missing":  {image: images.Missing, event: "not found"},
		"denied":   {image: images.Private(images.Alpine), event: "401 Unauthorized"},
		"allowed":  {image: images.Private(images.Alpine), secrets: []corev1.LocalObjectReference{{Name: "key"}}, event: "Started container"},
		"limited":  {image: images.RateLimited(images.Alpine, time.Hour), event: "429 Too Many Requests"},
		"slow":     {image: images.Slow(images.GitLabHelper, time.Second), event: "Started container"},
		"no-shell": {image: images.NoShell, event: `"sh": executable file not found`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, err := c.Client.CoreV1().Pods(namespace).Create(ctx, &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Name: name},
				Spec: corev1.PodSpec{
					RestartPolicy: corev1.RestartPolicyNever, ImagePullSecrets: test.secrets,
					Containers: []corev1.Container{{Name: "main", Image: test.image, Command: []string{"sh"}}},
				},
			}, create)
			require.NoError(t, err)
			assert.EventuallyWithT(t, func(t *assert.CollectT) {
				events, err := c.Client.CoreV1().Events(namespace).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.name=" + name})
				require.NoError(t, err)
				var messages []string
				for _, event := range events.Items {
					messages = append(messages, event.Message)
				}
				assert.Contains(t, strings.Join(messages, "\n"), test.event)
			}, 2*time.Minute, 200*time.Millisecond)
		})
	}
}
