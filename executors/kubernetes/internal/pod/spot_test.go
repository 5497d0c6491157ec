package pod

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/config"
)

func TestNotice(t *testing.T) {
	long := scene{kubernetes: "pod_termination_grace_period_seconds = 600"}.build(t).Pod
	assert.Equal(t, 10*time.Minute, Notice(long, &config.Kubernetes{}))
	assert.Equal(t, 2*time.Minute, Notice(long, &config.Kubernetes{Notice: 2 * time.Minute}))
	assert.Equal(t, 30*time.Second, Notice(scene{}.build(t).Pod, &config.Kubernetes{Notice: 2 * time.Minute}))
}

func TestForRerun(t *testing.T) {
	s := scene{variables: []string{"KUBERNETES_NODE_SELECTOR_1=gpu=yes"}, kubernetes: `
		node_selector = { capacity = "spot", gke-spot = "true", "kubernetes.io/arch" = "arm64" }
		node_selector_overwrite_allowed = ".*"
		rerun = { node_selector = { capacity = "on-demand" }, node_tolerations = { dear = "NoSchedule" } }`}
	runner, _ := s.plan(t)
	first, rerun := s.build(t), &runner.Kubernetes
	third := first.ForRerun(rerun, 50*time.Second).ForRerun(rerun, 39500*time.Millisecond).Pod.Spec
	assert.EqualValues(t, 41, *third.ActiveDeadlineSeconds)
	assert.Equal(t, map[string]string{"capacity": "on-demand", "gpu": "yes", "kubernetes.io/arch": "arm64"}, third.NodeSelector)
	assert.Equal(t, []corev1.Toleration{{Key: "dear", Operator: "Exists", Effect: "NoSchedule"}}, third.Tolerations)
	assert.Equal(t, "spot", first.Pod.Spec.NodeSelector["capacity"])
	rerun.Rerun.NodeSelector = nil
	assert.Equal(t, first.Pod.Spec.NodeSelector, first.ForRerun(rerun, time.Minute).Pod.Spec.NodeSelector)

	off := scene{variables: []string{"FF_USE_POD_ACTIVE_DEADLINE_SECONDS=false"}}.build(t)
	assert.Nil(t, off.ForRerun(&config.Kubernetes{}, time.Minute).Pod.Spec.ActiveDeadlineSeconds)
}
