package sidecars

import (
	"context"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// restart does for one workload what decide says, and tells what came of it. Each quick retry
// reads and decides again, so a write that timed out but went through is not repeated.
func (c cluster) restart(ctx context.Context, w *workload, s *survey) verdict {
	v, putOff := protectsJobs(w, nil, s)
	if putOff {
		return v
	}
	if w.err != nil {
		return verdict{action: fail, why: w.err.Error()}
	}
	err := c.retry(func() error {
		t, err := c.inspect(ctx, w, s)
		if err != nil {
			return err
		}
		now := time.Now()
		switch v = decide(w, t, s, c.settings.MaxAttempts, now); v.action {
		case roll:
			return c.record(ctx, t, v.attempts, now)
		case evict:
			if v.attempts != attemptsOf(t.object, v.attempts.Expectation) {
				if err := c.record(ctx, t, v.attempts, now); err != nil {
					return err
				}
			}
			return c.evict(ctx, t.victims[0])
		default:
			return nil
		}
	})
	switch {
	case err == nil:
		return v
	case apierrors.IsNotFound(err) && v.action == evict:
		return verdict{action: await, why: "the pod to evict has gone already"}
	case apierrors.IsNotFound(err):
		return verdict{action: leave, why: "it has vanished"}
	case refusedByBudget(err):
		return verdict{action: await, why: "a disruption budget refuses the eviction"}
	default:
		return verdict{action: fail, why: err.Error()}
	}
}

// record counts an attempt, and in the same write rolls a target that has a template.
func (c cluster) record(ctx context.Context, t target, a attempts, now time.Time) error {
	patch := client.MergeFromWithOptions(t.object.DeepCopyObject().(client.Object), client.MergeFromWithOptimisticLock{})
	if err := a.writeTo(t.object); err != nil {
		return err
	}
	if t.template != nil {
		metav1.SetMetaDataAnnotation(&t.template.ObjectMeta, restartedAtAnnotation, now.UTC().Format(time.RFC3339))
	}
	return c.writer.Patch(ctx, t.object, patch)
}

func (c cluster) evict(ctx context.Context, pod metav1.ObjectMeta) error {
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: metav1.NewPreconditionDeleteOptions(string(pod.UID)),
	}
	return c.evictions.Post().AbsPath("/api/v1").Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
		SubResource("eviction").Body(eviction).MaxRetries(0).Do(ctx).Error()
}
