package pod

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/job"
)

func TestFileVariablesGetAVolumeBesideALastingOne(t *testing.T) {
	volume := func(kind, mountPath string) string {
		return "[[runners.kubernetes.volumes." + kind + "]]\nname = 'v'\nmount_path = '" + mountPath + "'"
	}
	for toml, want := range map[string]string{
		volume("pvc", "/builds"):             "/temp-podrunner",
		volume("host_path", "/builds/group"): "/temp-podrunner",
		volume("pvc", "/builds-cache"):       "",
		volume("empty_dir", "/builds"):       "",
		patchEntry("strategic", "volumes: [{name: repo, emptyDir: null, hostPath: {path: /b}}]"): "/temp-podrunner",
	} {
		objects := scene{kubernetes: toml, variables: []string{patchesOn}}.build(t)
		assert.Equal(t, want, objects.TempVolume, toml)
		for _, c := range objects.Pod.Spec.Containers {
			assert.Equal(t, want != "", slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == tempVolume && m.MountPath == want }), toml)
		}
	}
}

func TestAServiceSeesSecretFilesOnlyIfItIsGivenOne(t *testing.T) {
	plain, given := job.Image{Name: "redis", Alias: "plain"}, job.Image{Name: "nginx", Alias: "given", Variables: job.Variables{{Key: "KEY", Value: "$KEY"}}}
	secret := job.Variable{Key: "KEY", Value: "a secret", File: true}
	for name, c := range map[string]struct {
		kubernetes string
		services   []job.Image
		variables  job.Variables
		mounting   []string // none if the files stay in the builds directory
	}{
		"one of each":         {"", []job.Image{plain, given}, job.Variables{secret}, []string{"build", "helper", "given"}},
		"through the job":     {"", []job.Image{plain}, job.Variables{secret, {Key: "PATH_OF_KEY", Value: "$KEY", Public: true}}, nil},
		"no secret file":      {"", []job.Image{plain}, job.Variables{{Key: "KEY", Value: "text", File: true, Public: true}}, nil},
		"a public file too":   {"", []job.Image{plain}, job.Variables{secret, {Key: "CA", Value: "text", File: true, Public: true}}, []string{"build", "helper"}},
		"no service":          {"", nil, job.Variables{secret}, nil},
		"beside Docker":       {"", []job.Image{plain, {Name: "docker:dind"}}, job.Variables{secret}, nil},
		"privileged services": {"privileged = true", []job.Image{plain}, job.Variables{secret}, nil},
	} {
		objects := scene{kubernetes: c.kubernetes, services: c.services, edit: func(p *job.Payload) { p.Variables = append(p.Variables, c.variables...) }}.build(t)
		var mounting []string
		for _, container := range objects.Pod.Spec.Containers {
			if slices.ContainsFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == tempVolume }) {
				mounting = append(mounting, container.Name)
			}
		}
		assert.Equal(t, c.mounting, mounting, name)
		assert.Equal(t, c.mounting != nil, objects.TempVolume != "", name)
	}
}
