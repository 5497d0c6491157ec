package sidecars

import (
	"context"
	"errors"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// quickTries bounds the tries of one call within a pass. What outlasts them waits for the next pass.
const quickTries = 4

// cluster is the API server as a pass uses it. Nothing is cached: a cache would hold every pod.
type cluster struct {
	reader client.Reader
	writer client.Writer
	// evictions bypasses writer, which would sit out a disruption budget's Retry-After ten times.
	evictions rest.Interface
	settings  Settings
}

func (c cluster) retry(call func() error) error {
	backoff := wait.Backoff{Steps: quickTries, Duration: c.settings.Retry, Factor: 2, Jitter: 0.1}
	return retry.OnError(backoff, transient, call)
}

func transient(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsTooManyRequests(err) && !refusedByBudget(err) ||
		apierrors.IsTimeout(err) || apierrors.IsServerTimeout(err) || apierrors.IsServiceUnavailable(err) ||
		errors.Is(err, context.DeadlineExceeded)
}

func refusedByBudget(err error) bool {
	return apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause)
}

// get fails with NotFound also if the name now belongs to another object.
func (c cluster) get(ctx context.Context, r ref, into client.Object) error {
	if err := c.reader.Get(ctx, client.ObjectKey{Namespace: r.namespace, Name: r.name}, into); err != nil {
		return err
	}
	if r.uid != "" && r.uid != into.GetUID() {
		return apierrors.NewNotFound(schema.GroupResource{Resource: r.kind}, r.name)
	}
	return nil
}
