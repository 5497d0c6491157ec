package pod

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/job"
)

// addTempVolume gives file variables a place of their own, if the builds directory may outlive the pod
// or shows them to a service that has no use for them. It runs after the patches, which may have changed the volumes.
func (b *builder) addTempVolume(spec *corev1.PodSpec) {
	holdsBuilds := func(m corev1.VolumeMount) bool {
		return !m.ReadOnly && strings.HasPrefix(path.Join("/", m.MountPath)+"/", strings.TrimSuffix(b.spec.BuildsDir, "/")+"/")
	}
	lasts := func(m corev1.VolumeMount) bool { return holdsBuilds(m) && mountLasts(spec, m) }
	helper, excluded := findContainer(spec, HelperContainer), b.servicesKeptFromFiles(spec)
	// A job that finds no free workspace may take a warm pod, so all jobs that could must have the same volumes.
	likeWarmPods := b.out.Workspace != nil && b.config.WarmPool.Size > 0 && len(b.spec.Services) == 0
	if helper == nil || len(excluded) == 0 && !b.out.WantsWorkspace() && !likeWarmPods && !slices.ContainsFunc(helper.VolumeMounts, lasts) {
		return
	}
	b.out.TempVolume = path.Join("/", b.config.ScriptsBaseDir, "temp-podrunner")
	for _, c := range allContainers(spec) {
		isOurs := c.Name == HelperContainer || c.Name == BuildContainer
		if isOurs || slices.ContainsFunc(c.VolumeMounts, holdsBuilds) && !slices.Contains(excluded, c.Name) {
			c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: tempVolume, MountPath: b.out.TempVolume})
		}
	}
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: tempVolume, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
}

func outlivesPod(v corev1.VolumeSource) bool {
	return v.EmptyDir == nil && v.Ephemeral == nil && v.Secret == nil && v.ConfigMap == nil && v.Projected == nil && v.DownwardAPI == nil
}

// servicesKeptFromFiles names the containers that must not see the job's secret files.
func (b *builder) servicesKeptFromFiles(spec *corev1.PodSpec) (names []string) {
	files := map[string]bool{}
	hasSecret := false
	for _, v := range b.spec.Variables {
		if v.File {
			files[v.Key], hasSecret = true, hasSecret || !v.Public
		}
	}
	for i, name := range b.out.ServiceContainers {
		// An engine's own containers mount the builds directory, where a link to another volume would lead nowhere.
		if c := findContainer(spec, name); !hasSecret || c != nil && runsContainers(c) {
			return nil
		}
		if !namesAFile(b.spec.Services[i], files) {
			names = append(names, name)
		}
	}
	return names
}

func runsContainers(c *corev1.Container) bool {
	privileged := c.SecurityContext != nil && c.SecurityContext.Privileged != nil && *c.SecurityContext.Privileged
	return privileged || strings.Contains(c.Image, "dind") || strings.Contains(c.Image, "podman")
}

// namesAFile reports whether the service is given the path of a file variable, other than in that variable itself.
func namesAFile(service job.Container, files map[string]bool) bool {
	texts := slices.Concat(service.Image.Entrypoint, service.Image.Command)
	for _, v := range service.Image.Variables {
		texts = append(texts, v.Value)
	}
	for _, v := range service.Env {
		if !files[v.Key] {
			texts = append(texts, v.Value)
		}
	}
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, ".tmp/") })
}
