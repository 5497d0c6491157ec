package pod

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
)

func TestHelperMounts(t *testing.T) {
	shared := corev1.VolumeMount{Name: "repo", MountPath: "/builds"}
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{
		{Name: BuildContainer, VolumeMounts: []corev1.VolumeMount{shared}},
		{Name: HelperContainer, VolumeMounts: []corev1.VolumeMount{shared, {Name: "keys", MountPath: "root/.ssh/"}}},
	}}}
	assert.Equal(t, []string{"/root/.ssh"}, HelperMounts(pod))
}
