package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/diagnosis"
)

var secretsResource = corev1.SchemeGroupVersion.WithResource("secrets")

// tenure is what a run knows about still holding its job. An attached helper
// settles that by itself; all that the runner does without one must ask here first.
type tenure struct {
	mu    sync.Mutex
	since time.Time // when the job was last known to be ours
	// inDoubt means that the job's Secret went while others could take us for
	// dead. One of them may have run the job, so it must not be started again.
	inDoubt atomic.Bool
}

// unchallenged needs no call: nobody takes the jobs of a runner whose heart beats.
func (r *run) unchallenged() bool {
	if p := r.placement.Load(); r.heart == nil || p == nil || !p.offered.Load() {
		return true
	}
	r.tenure.mu.Lock()
	defer r.tenure.mu.Unlock()
	return r.heart.Unbroken(r.tenure.since)
}

// MaySend is true once a helper has the log's start: from then on, all runners send the same bytes.
func (r *run) MaySend() bool {
	p := r.placement.Load()
	return p == nil || p.everAttached.Load() || r.unchallenged()
}

// checkTenure returns ErrTakenOver, or an error if the cluster did not say.
func (r *run) checkTenure(ctx context.Context) error {
	if r.unchallenged() {
		return nil
	}
	return r.askTenure(ctx)
}

func (r *run) askTenure(ctx context.Context) error {
	ctx, stop := context.WithTimeout(ctx, cluster.CallTimeout)
	defer stop()
	p, asked := r.placement.Load(), time.Now()
	secrets, err := r.client.Metadata.Resource(secretsResource).Namespace(p.namespace).List(ctx,
		metav1.ListOptions{LabelSelector: fmt.Sprintf("%s,%s=%d", r.selector(), jobLabel, r.record.Ticket.ID)})
	switch {
	case diagnosis.RightRefused(err) && p.namespace != r.home:
		// What we may not list, no replica can find.
	case err != nil:
		return err
	default:
		if p.stored.Load() && !slices.ContainsFunc(secrets.Items, func(s metav1.PartialObjectMetadata) bool { return s.Name == p.name }) {
			r.tenure.inDoubt.Store(true)
		}
		for _, secret := range secrets.Items {
			if secret.Labels[holderLabel] != r.holder && epochOf(&secret) >= r.epoch {
				return executors.ErrTakenOver
			}
		}
	}
	r.tenure.mu.Lock()
	defer r.tenure.mu.Unlock()
	r.tenure.since = asked
	return nil
}

// awaitTenure asks until the cluster answers.
func (r *run) awaitTenure(ctx context.Context) error {
	for {
		err := r.checkTenure(ctx)
		if err == nil || errors.Is(err, executors.ErrTakenOver) {
			return err
		}
		if !sleep(ctx, r.settings.EffectiveRetryBackoffMax()) {
			return context.Cause(ctx)
		}
	}
}

// confirmTenure comes before each step towards starting the job.
func (r *run) confirmTenure(ctx context.Context) error {
	if err := r.awaitTenure(ctx); err != nil || !r.tenure.inDoubt.Load() {
		return err
	}
	return job.Failf(job.SystemFailure, "the job's pod or Secret was deleted while the runner was cut off from the cluster")
}
