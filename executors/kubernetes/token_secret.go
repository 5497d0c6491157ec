package kubernetes

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
)

// TokenSecret keeps rotated tokens in one Secret for each GitLab. It is in the jobs'
// namespace, since that is where a runner is sure to have rights.
type TokenSecret struct{}

// Read gives no entries while there is no Secret, or no cluster at all.
func (TokenSecret) Read(ctx context.Context, runner *config.Runner) (map[string][]byte, error) {
	_, secret, err := getTokenSecret(ctx, runner)
	if errors.Is(err, cluster.ErrNoKubeconfig) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return secret.Data, nil
}

// Update makes the Secret if need be, and starts again if another process was faster.
func (TokenSecret) Update(ctx context.Context, runner *config.Runner, change func(map[string][]byte) error) error {
	raced := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	return retry.OnError(retry.DefaultRetry, raced, func() error {
		secrets, secret, err := getTokenSecret(ctx, runner)
		if err != nil {
			return err
		}
		if secret.Data == nil {
			secret.Data = map[string][]byte{}
		}
		if err := change(secret.Data); err != nil {
			return err
		}
		if secret.ResourceVersion == "" {
			_, err = secrets.Create(ctx, secret, metav1.CreateOptions{})
		} else {
			_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
		}
		return err
	})
}

func getTokenSecret(ctx context.Context, runner *config.Runner) (typedcorev1.SecretInterface, *corev1.Secret, error) {
	client, err := cluster.Connect(&runner.Kubernetes)
	if err != nil {
		return nil, nil, err
	}
	secrets := client.Secrets(runner.Kubernetes.EffectiveNamespace())
	name := fmt.Sprintf("podrunner-tokens-%.5x", sha256.Sum256([]byte(runner.WebURL())))
	secret, err := secrets.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return secrets, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}}, nil
	}
	return secrets, secret, err
}
