package warmpool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/stream"
)

var errTooShort = errors.New("the cluster has given the warm pod a deadline that comes before the job's")

// Pod is a warm pod. Once claimed, it is the job's to delete and to let go.
type Pod struct {
	Pod        *corev1.Pod
	Connection *stream.Connection
	LetGo      func(deleted bool)
	// onNode is when the kubelet began to count the pod's time.
	onNode time.Time
}

// Request is a job that wants a pod.
type Request struct {
	Ticket job.Ticket
	// Generic is the job's pod as pod.Objects.Generic gives it.
	Generic *corev1.Pod
	// Meta and Deadline are what a pod of its own would have.
	Meta     metav1.ObjectMeta
	Deadline *int64
}

// deadline adds the pod's time on its node, from which the kubelet counts. It is false if the pod
// has a shorter one already, which cannot be raised. A nil deadline leaves the pod's as it is.
func (r Request) deadline(p *Pod) (seconds *int64, possible bool) {
	needed := int64(math.Ceil(max(r.Ticket.Taken.Sub(p.onNode), 0).Seconds()))
	if r.Deadline != nil {
		needed += *r.Deadline
		seconds = &needed
	} else {
		needed += int64(r.Ticket.Timeout / time.Second)
	}
	limit := p.Pod.Spec.ActiveDeadlineSeconds
	return seconds, limit == nil || *limit >= needed
}

// Claim returns a pod that has the job's labels and deadline, or why the job must start cold.
func (p *Pool) Claim(ctx context.Context, request Request) (*Pod, error) {
	warm, err := p.take(request)
	if err != nil {
		return nil, err
	}
	if err := p.patchClaimedPod(ctx, warm, request); err != nil {
		p.discard(ctx, warm)
		return nil, err
	}
	return warm, nil
}

func (p *Pool) take(request Request) (*Pod, error) {
	image := podstatus.Container(request.Generic, podstatus.Build).Image
	why := fmt.Errorf("no pods are kept for the image %s", image)
	for _, pool := range p.images {
		if !equality.Semantic.DeepEqual(pool.template.Pod, request.Generic) {
			if podstatus.Container(pool.template.Pod, podstatus.Build).Image == image {
				why = errors.New("its variables or its image's options change its pod")
			}
			continue
		}
		select {
		case offer := <-pool.offers:
			_, possible := request.deadline(offer.pod)
			if offer.taken <- possible; !possible {
				return nil, errTooShort
			}
			return offer.pod, nil
		default:
			return nil, errors.New("no warm pod is ready")
		}
	}
	return nil, why
}

// patchClaimedPod gives a pod what it would have had from the start. The answer shows whether it is still fit.
func (p *Pool) patchClaimedPod(ctx context.Context, warm *Pod, request Request) error {
	var patch struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     struct {
			Deadline *int64 `json:"activeDeadlineSeconds,omitempty"`
		} `json:"spec"`
	}
	patch.Metadata.Labels, patch.Metadata.Annotations = request.Meta.Labels, request.Meta.Annotations
	patch.Metadata.Labels[pod.WarmLabel] = "false"
	patch.Spec.Deadline, _ = request.deadline(warm)
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	patched, err := p.config.Client.Pods(warm.Pod.Namespace).Patch(ctx, warm.Pod.Name, types.MergePatchType, body, metav1.PatchOptions{})
	if err != nil {
		return fmt.Errorf("the warm pod could not be claimed: %w", err)
	}
	warm.Pod = cluster.Slim(patched)
	if _, possible := request.deadline(warm); !possible {
		return errTooShort
	}
	if err := unfit(cluster.PodUpdate{Pod: warm.Pod}); err != nil {
		return fmt.Errorf("the warm pod was lost: %w", err)
	}
	return nil
}
