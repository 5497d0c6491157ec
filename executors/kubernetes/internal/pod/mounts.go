package pod

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/wire"
)

// dirs hold nothing of the job, so that a pod can start ahead of it, and are
// names that no image is likely to use.
func dirs(k *config.Kubernetes) wire.Dirs {
	return wire.Dirs{
		Scripts: path.Join("/", k.ScriptsBaseDir, "scripts-podrunner"),
		Logs:    path.Join("/", k.LogsBaseDir, "logs-podrunner"),
		Plan:    path.Join("/", k.ScriptsBaseDir, "plan-podrunner"),
	}
}

func (b *builder) mount(v volume) corev1.VolumeMount {
	b.checkProjectVariables("sub_path", v.SubPath)
	mount := corev1.VolumeMount{
		Name:             v.Name,
		MountPath:        b.expandPath(v, "mount_path", v.MountPath),
		SubPath:          b.expandPath(v, "sub_path", v.SubPath),
		ReadOnly:         v.ReadOnly,
		MountPropagation: unlessEmpty(corev1.MountPropagationMode(v.propagation)),
	}
	for _, dir := range []string{b.out.Dirs.Scripts, b.out.Dirs.Logs, b.out.Dirs.Plan} {
		if strings.HasPrefix(path.Join("/", mount.MountPath)+"/", dir+"/") {
			b.failf("the volume %s cannot be mounted at %.200q: %s is the runner's", v.Name, mount.MountPath, dir)
		}
	}
	return mount
}

// expandPath keeps a job's variables from leading a path up, or from emptying
// its last part: either would hand the job a folder that holds other jobs' too.
func (b *builder) expandPath(v volume, key, template string) string {
	expanded := b.expander.Expand(template)
	if !job.Refers(template, b.spec.SetByJob) {
		return expanded
	}
	if slices.Contains(strings.Split(expanded, "/"), "..") || depth(expanded) < depth(template) {
		b.failf("the job's variables turn the %s %q of the volume %s into %.200q; they may not be empty or hold \"..\"",
			key, template, v.Name, b.withoutSecrets(expanded))
	}
	return expanded
}

// projectVariables are those by which a config gives each project a claim or a folder of its own.
var projectVariables = []string{
	"CI_PROJECT_ID", "CI_PROJECT_PATH", "CI_PROJECT_PATH_SLUG", "CI_PROJECT_NAMESPACE", "CI_PROJECT_NAMESPACE_ID",
	"CI_PROJECT_NAMESPACE_SLUG", "CI_PROJECT_ROOT_NAMESPACE", "CI_COMMIT_REF_PROTECTED",
}

// checkProjectVariables keeps a job from taking another project's files by redefining
// one of those. GitLab then sends both its own value and the job's.
func (b *builder) checkProjectVariables(key, template string) {
	if !job.Refers(template, b.spec.SetByJob) {
		return
	}
	sent := b.spec.Payload.Variables
	for _, name := range projectVariables {
		carriers := map[string]bool{name: true}
		for _, assignment := range b.runner.Environment {
			if variable, value, _ := strings.Cut(assignment, "="); job.Refers(value, carriers) {
				carriers[variable] = true
			}
		}
		last := sent.Get(name)
		if job.Refers(template, carriers) && slices.ContainsFunc(sent, func(v job.Variable) bool { return v.Key == name && v.Value != last }) {
			b.failf("the job redefines %s, which picks the %s %q of one of the runner's volumes; give that variable another name", name, key, template)
		}
	}
}

func depth(p string) int {
	return len(strings.FieldsFunc(path.Clean("/"+p), func(r rune) bool { return r == '/' }))
}

// isolateHelper runs after the patches, which count mounts as GitLab Runner has
// them. The job then cannot write its own result, nor a service read its secrets.
func (b *builder) isolateHelper(spec *corev1.PodSpec) {
	build, helper := findContainer(spec, BuildContainer), findContainer(spec, HelperContainer)
	if build == nil || helper == nil {
		b.failf("the pod_spec patches leave no containers named %s and %s; a merge patch replaces the whole list, so use a strategic one", BuildContainer, HelperContainer)
		return
	}
	unmount(build, logsVolume)
	for i := range build.VolumeMounts {
		if build.VolumeMounts[i].Name == scriptsVolume {
			build.VolumeMounts[i].ReadOnly = true
		}
	}
	for _, name := range b.out.ServiceContainers {
		if c := findContainer(spec, name); c != nil {
			unmount(c, scriptsVolume, logsVolume)
		}
	}

	// A job's hooks run in the helper, so it sees no more of the Secret than the plan.
	// The volume is not optional: the kubelet then pulls no image before it has the Secret's logins.
	helper.VolumeMounts = append(helper.VolumeMounts, corev1.VolumeMount{Name: planVolume, MountPath: b.out.Dirs.Plan, ReadOnly: true})
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: planVolume, VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{
		SecretName:  b.stem,
		Items:       []corev1.KeyToPath{{Key: wire.PlanFile, Path: wire.PlanFile}, {Key: wire.StartFile, Path: wire.StartFile}},
		DefaultMode: new(int32(0o444)),
	}}})
}

func unmount(c *corev1.Container, volumes ...string) {
	c.VolumeMounts = slices.DeleteFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return slices.Contains(volumes, m.Name) })
}

// HelperMounts gives the paths at which the helper has a volume that the build container lacks.
func HelperMounts(pod *corev1.Pod) (paths []string) {
	build := findContainer(&pod.Spec, BuildContainer)
	for _, m := range findContainer(&pod.Spec, HelperContainer).VolumeMounts {
		if !slices.ContainsFunc(build.VolumeMounts, func(other corev1.VolumeMount) bool { return other.Name == m.Name }) {
			paths = append(paths, path.Join("/", m.MountPath))
		}
	}
	return paths
}

// ScriptsDir is where the build container of a job's pod has Dirs.Scripts.
func ScriptsDir(pod *corev1.Pod) string {
	if build := findContainer(&pod.Spec, BuildContainer); build != nil {
		for _, mount := range build.VolumeMounts {
			if mount.Name == scriptsVolume {
				return mount.MountPath
			}
		}
	}
	return ""
}
