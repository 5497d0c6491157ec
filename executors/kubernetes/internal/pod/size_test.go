package pod

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/sizing"
)

func TestSizedObjects(t *testing.T) {
	build := corev1.Container{Name: BuildContainer, Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceMemory: *sizing.Memory(1000)}}}
	configured := &Objects{Pod: &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{build, {Name: HelperContainer}}}}, warmth: warmth{judged: true}}
	generic, err := configured.Generic()
	require.NoError(t, err)
	assert.Nil(t, configured.Sized(configured.Size()).Sizing.Configured)

	size := sizing.Resources{MemoryRequest: 100, MemoryLimit: 1000}
	smaller := configured.Sized(size)
	assert.Equal(t, size, smaller.Size())
	assert.False(t, smaller.Enlarged(), "the limit was the request")
	assert.Equal(t, configured, smaller.Unsized())
	same, err := smaller.Generic()
	require.NoError(t, err)
	assert.Equal(t, generic, same, "a warm pod serves")

	larger := configured.Sized(sizing.Resources{MemoryLimit: 2000})
	assert.True(t, larger.Enlarged())
	_, err = larger.Generic()
	assert.ErrorContains(t, err, "higher memory limit")
}

func TestMemoryLimitsFromVariablesAreNoted(t *testing.T) {
	objects := scene{
		kubernetes: "memory_limit_overwrite_max_allowed = '1Gi'\nservice_memory_limit_overwrite_max_allowed = '1Gi'",
		variables:  []string{"KUBERNETES_MEMORY_LIMIT=64Mi", "KUBERNETES_HELPER_MEMORY_LIMIT=64Mi"},
		services:   []job.Image{{Name: "a", Alias: "db", Variables: variables("KUBERNETES_SERVICE_MEMORY_LIMIT=64Mi")}, {Name: "b"}},
	}.build(t)
	assert.Equal(t, []string{BuildContainer, "db"}, objects.OwnMemoryLimits)
}
