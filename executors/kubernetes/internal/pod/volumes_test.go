package pod

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/job"
)

func TestVolumeAtBuildsDirReplacesRepo(t *testing.T) {
	objects := scene{kubernetes: `
		volumes.host_path = [{name = "node", mount_path = "/srv/$CI_JOB_ID"}]
		volumes.pvc = [{name = "repo", mount_path = "/builds/", sub_path = "a"}, {name = "repo", mount_path = "/cache", sub_path = "b"}]
		volumes.empty_dir = [{name = "tmp", mount_path = "/tmp", size_limit = "big"}]`}.build(t)

	assert.Equal(t, []corev1.Volume{
		{Name: "node", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/srv/$CI_JOB_ID"}}},
		{Name: "repo", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "repo"}}},
		{Name: "tmp", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
		{Name: "scripts", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
	}, objects.Pod.Spec.Volumes[:4])
	assert.Equal(t, []corev1.VolumeMount{
		{Name: "node", MountPath: "/srv/1"},
		{Name: "repo", MountPath: "/builds/", SubPath: "a"},
		{Name: "repo", MountPath: "/cache", SubPath: "b"},
		{Name: "tmp", MountPath: "/tmp"},
		{Name: tempVolume, MountPath: "/temp-podrunner"},
	}, objects.container(BuildContainer).VolumeMounts[1:])
	assert.Contains(t, objects.toldOperator(), "The volume tmp has no size limit")
}

func TestVolumesAreRefused(t *testing.T) {
	for _, c := range []struct{ claim, value, want string }{
		{`name = "a", mount_path = "/data/$V"`, "../etc", `may not be empty or hold ".."`},
		{`name = "a", mount_path = "/data", sub_path = "jobs/$V"`, "x/../..", `may not be empty or hold ".."`},
		{`name = "a", mount_path = "/data", sub_path = "$V"`, "", `may not be empty`},
		{`name = "a", mount_path = "/data", sub_path = "jobs/$V"`, "./", `may not be empty`},
		{`name = "a", mount_path = "$V"`, "/logs-podrunner/result", "/logs-podrunner is the runner's"},
		{`name = "$V", mount_path = "/data"`, "logs", `the volume name "logs" is taken`},
		{`name = "$V", mount_path = "/data"`, "repo", `the volume name "repo" is taken`},
		{`name = "$V", mount_path = "/data"`, "podrunner-plan", `the volume name "podrunner-plan" is taken`},
		{`name = "$V", mount_path = "/data"`, "certs", `two of the runner's volumes are named "certs"`},
	} {
		toml := `volumes.secret = [{name = "certs", mount_path = "/certs"}]` + "\nvolumes.pvc = [{" + c.claim + "}]"
		scene{kubernetes: toml, variables: []string{"V=" + c.value}}.isRefused(t, c.want)
	}
}

func TestAJobCannotTakeAnotherProjectsVolume(t *testing.T) {
	redefining := func(assignment, claim string) scene {
		return scene{
			runner: `environment = ["FOLDER=ci/$CI_PROJECT_PATH"]`, kubernetes: `volumes.pvc = [{mount_path = "/data", ` + claim + "}]",
			edit: func(p *job.Payload) { p.Variables = append(p.Variables, variables(assignment)...) },
		}
	}
	redefining("CI_PROJECT_ID=2", `name = "cache-${CI_PROJECT_ID}"`).isRefused(t, "redefines CI_PROJECT_ID, which picks the name")
	redefining("CI_PROJECT_PATH=other/app", `name = "a", sub_path = "$CI_PROJECT_PATH"`).isRefused(t, "which picks the sub_path")
	redefining("CI_PROJECT_PATH=other/app", `name = "a", sub_path = "$FOLDER"`).isRefused(t, "redefines CI_PROJECT_PATH")

	redefining("CI_PROJECT_PATH=other/app", `name = "cache-$CI_PROJECT_ID"`).build(t)
	redefining("CI_PROJECT_ID=1", `name = "cache-$CI_PROJECT_ID"`).build(t)
	// This is `lint --pod --var`.
	scene{kubernetes: `volumes.pvc = [{mount_path = "/data", name = "cache-$CI_PROJECT_ID"}]`, variables: []string{"CI_PROJECT_ID=2"}}.build(t)
}
