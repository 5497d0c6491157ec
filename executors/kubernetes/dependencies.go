package kubernetes

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/diagnosis"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
)

const availabilityPause = 5 * time.Second

// awaitDependencies is resource_availability_check_max_attempts.
func (r *run) awaitDependencies(ctx context.Context, objects *pod.Objects) error {
	attempts := r.settings.ResourceAvailabilityCheckMaxAttempts
	await := func(resource, name string) error {
		what := fmt.Sprintf("%s/%s in namespace %s", resource, name, objects.Pod.Namespace)
		for attempt := range attempts {
			if attempt > 0 && !sleep(ctx, availabilityPause) {
				return context.Cause(ctx)
			}
			found := false
			err := r.patiently(ctx, "looking for "+what, func(ctx context.Context) error {
				err := r.client.RESTClient().Get().Namespace(objects.Pod.Namespace).Resource(resource).Name(name).Do(ctx).Error()
				found = err == nil
				return ignore(err, apierrors.IsNotFound)
			})
			if found || err != nil {
				return err
			}
			if attempt == 0 {
				r.announce(diagnosis.Wait{Cause: diagnosis.Dependency, For: what})
			}
		}
		return job.Failf(job.ConfigurationError, "there is no %s", what)
	}
	if attempts <= 0 {
		return nil
	}
	if account := objects.Pod.Spec.ServiceAccountName; account != "" {
		if err := await("serviceaccounts", account); err != nil {
			return err
		}
	}
	for _, secret := range objects.Pod.Spec.ImagePullSecrets {
		if err := await("secrets", secret.Name); err != nil {
			return err
		}
	}
	return nil
}
