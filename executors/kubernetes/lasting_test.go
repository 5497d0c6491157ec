package kubernetes

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/planner"
)

func TestAPatchsLastingVolumeGivesTheJobASlot(t *testing.T) {
	for patch, want := range map[string]string{
		"volumes: [{name: repo, emptyDir: null, hostPath: {path: /b}}]":                                                      "/builds/AbCdEfGhI/0/group/project",
		"volumes: [{name: repo, emptyDir: null, ephemeral: {}}]":                                                             "/builds/group/project",
		"{volumes: [{name: v, nfs: {}}], containers: [{name: helper, volumeMounts: [{name: v, mountPath: /builds/group}]}]}": "/builds/group/project",
	} {
		cfg, _, err := config.Parse("config.toml", []byte(`[[runners]]
			url = "https://gitlab.example.com"
			token = "glrt-AbCdEfGhIjKl"
			executor = "kubernetes"
			feature_flags.FF_USE_ADVANCED_POD_SPEC_CONFIGURATION = true
			kubernetes.image = "alpine"
			kubernetes.pod_spec = [{patch = "`+patch+`"}]`))
		require.NoError(t, err)
		sample, err := SamplePod(t.Context(), cfg.Runners[0], planner.Sample(nil, time.Hour))
		require.NoError(t, err)
		assert.Contains(t, sample.Pod.Spec.Containers[0].Env, corev1.EnvVar{Name: "CI_PROJECT_DIR", Value: want}, patch)
	}
}
