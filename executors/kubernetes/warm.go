package kubernetes

import (
	"context"
	"encoding/json"
	"math"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/diagnosis"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
)

// claimWarmPod returns nil if the job must start cold.
func (r *run) claimWarmPod() *placement {
	if r.pool == nil {
		return nil
	}
	var warm *warmPod
	generic, err := r.record.Objects.Generic()
	if err == nil {
		warm, err = r.pool.claim(generic)
	}
	r.observer.WarmPool(err == nil)
	if err != nil {
		r.log.Debugf("The job starts cold: %v", err)
		return nil
	}
	r.record.WarmSince = warm.born
	p := newPlacement(warm.pod.Namespace, warm.pod.Name, warm.drop)
	p.pod.Store(warm.pod)
	p.connection.Store(warm.connection)
	p.bound = true
	p.started.Set()
	if deadline := r.warmDeadline(); deadline != nil {
		r.voice.say("The pod was started ahead of the job, so its age is added: activeDeadlineSeconds is %d", *deadline)
	}
	return p
}

// warmDeadline adds the pod's age, because the kubelet counts from the pod's start.
func (r *run) warmDeadline() *int64 {
	cold := r.record.Objects.Pod.Spec.ActiveDeadlineSeconds
	if cold == nil {
		return nil
	}
	age := max(r.record.Ticket.Taken.Sub(r.record.WarmSince), 0)
	return new(*cold + int64(math.Ceil(age.Seconds())))
}

// dressWarmPod gives a claimed pod what it would have had from the start.
func (r *run) dressWarmPod(ctx context.Context, p *placement, objects *pod.Objects) error {
	p.secret = nil
	var dress struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     struct {
			Deadline *int64 `json:"activeDeadlineSeconds,omitempty"`
		} `json:"spec"`
	}
	dress.Metadata.Labels, dress.Metadata.Annotations = r.labels(objects.Pod.Labels), r.annotations(objects.Pod.Annotations)
	dress.Metadata.Labels[warmLabel] = "false"
	dress.Spec.Deadline = r.warmDeadline()
	patch, err := json.Marshal(dress)
	if err != nil {
		return err
	}
	return r.patiently(ctx, "claiming a warm pod", func(ctx context.Context) error {
		_, err := r.client.Pods(p.namespace).Patch(ctx, p.name, types.MergePatchType, patch, metav1.PatchOptions{})
		if apierrors.IsNotFound(err) {
			return &loss{Failure: diagnosis.Lost(nil, r.record.Ticket.Timeout)}
		}
		return err
	})
}
