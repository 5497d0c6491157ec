package kubernetes

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/planner"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
)

// Sample is what a runner makes of a made-up job.
type Sample struct {
	Pod      *corev1.Pod
	Warnings []string
	// Patches has an error or nil for each pod_spec entry, even if there is no Pod.
	Patches []error

	objects *pod.Objects
}

// SamplePod builds the pod of a job from planner.Sample, with no call to the cluster.
func SamplePod(ctx context.Context, runner *config.Runner, payload *job.Payload) (Sample, error) {
	planned, err := planner.Build(ctx, planner.Input{Runner: runner, Payload: payload, Taken: time.Now(), PatchedMounts: pod.PatchedMounts(runner)})
	if err != nil {
		return Sample{}, err
	}
	// A patch that cannot be read is an error of Build and CheckPatches too.
	files, unreadable := pod.ReadFiles(runner)
	sample := Sample{Patches: pod.CheckPatches(runner, planned.Spec, files)}
	if sample.objects, err = pod.Build(runner, planned.Spec, files); err != nil {
		return sample, err
	}
	sample.Pod, sample.Warnings = sample.objects.Named("sample").Pod, slices.Concat(planned.Warnings, sample.objects.Warnings, sample.objects.ForOperator)
	return sample, unreadable
}
