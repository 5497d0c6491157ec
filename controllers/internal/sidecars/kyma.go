package sidecars

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	istiov1alpha2 "github.com/podrunner/gitlab-runner/controllers/api/istio/v1alpha2"
)

// The signs of Kyma's operator. The finalizer stays while its pod is being replaced.
const (
	kymaFinalizer  = "istios.operator.kyma-project.io/istio-installation"
	componentLabel = "app.kubernetes.io/component"
	kymaComponent  = "istio-operator.kyma-project.io"
)

var errKymaOperator = errors.New("cannot run beside Kyma's Istio operator, which restarts sidecars itself and writes the same status")

// checkAlone fails with errKymaOperator if that manages the mesh.
func (c cluster) checkAlone(ctx context.Context, istios []istiov1alpha2.Istio) error {
	for _, istio := range istios {
		if slices.Contains(istio.Finalizers, kymaFinalizer) {
			return fmt.Errorf("%w: the Istio resource %s has its finalizer %s. Set sidecars.enabled=false or, if the operator is gone for good, remove the finalizer",
				errKymaOperator, istio.Name, kymaFinalizer)
		}
	}
	var found error
	err := c.eachPod(ctx, func(pod *corev1.Pod) {
		if !hasEnded(pod) {
			found = fmt.Errorf("%w: it runs in the pod %s/%s. Set sidecars.enabled=false", errKymaOperator, pod.Namespace, pod.Name)
		}
	}, client.InNamespace(PlatformNamespace), client.MatchingLabels{componentLabel: kymaComponent})
	return errors.Join(found, err)
}
