package pod

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
)

// PatchedMounts gives planner.Input's function of that name. It leaves all problems for Build to report.
func PatchedMounts(runner *config.Runner) func(*job.Spec) []string {
	return func(spec *job.Spec) (paths []string) {
		files, _ := ReadFiles(runner)
		b := newBuilder(runner, spec, files)
		patches := b.patches()
		pod := b.unpatchedPod(patches)
		b.applyPatches(&pod.Spec, patches)
		helper := findContainer(&pod.Spec, HelperContainer)
		if helper == nil {
			return nil
		}
		for _, m := range helper.VolumeMounts {
			if mountLasts(&pod.Spec, m) {
				paths = append(paths, m.MountPath)
			}
		}
		return paths
	}
}

func mountLasts(spec *corev1.PodSpec, m corev1.VolumeMount) bool {
	return slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == m.Name && outlivesPod(v.VolumeSource) })
}
