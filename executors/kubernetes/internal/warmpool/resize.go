package warmpool

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
)

// Resize gives a claimed pod's build container these requests. After an error the pod serves as it is.
func (p *Pool) Resize(ctx context.Context, warm *Pod, requests corev1.ResourceList) error {
	if warm.Pod.Status.QOSClass != corev1.PodQOSBurstable {
		return errors.New("other requests would change its QoS class")
	}
	build := cluster.Container{Namespace: warm.Pod.Namespace, Pod: warm.Pod.Name, Name: podstatus.Build}
	resized, err := p.config.Client.Resize(ctx, build, corev1.ResourceRequirements{Requests: requests})
	if err == nil {
		warm.Pod = resized
	}
	return err
}
