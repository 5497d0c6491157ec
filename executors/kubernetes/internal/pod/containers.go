package pod

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/boot"
	"github.com/podrunner/gitlab-runner/featureflags"
)

// GitLab Runner's init containers. Here they have no work, and cost a second.
const (
	initPermissions = "init-permissions"
	initCollector   = "init-build-uid-gid-collector"
)

// role is what sets one container apart from the others.
type role struct {
	name          string
	image         job.Image
	command, args []string
	env           []job.Env
	pullPolicies  []corev1.PullPolicy
	resources     corev1.ResourceRequirements
	security      config.SecurityContext
	isInit        bool
}

func (b *builder) containers(roles []role, mounts []corev1.VolumeMount) (containers []corev1.Container) {
	for _, r := range roles {
		c := corev1.Container{
			Name:            r.name,
			Image:           r.image.Name,
			ImagePullPolicy: b.firstPullPolicy(r.name, r.pullPolicies),
			Command:         r.command,
			Args:            r.args,
			Env:             b.env(r.env),
			Ports:           containerPorts(r.image),
			Resources:       r.resources,
			SecurityContext: b.securityContext(r),
			VolumeMounts:    mounts,
		}
		if !r.isInit {
			c.Stdin, c.Lifecycle = true, unlessEmpty(b.config.ContainerLifecycle)
		}
		if r.name == BuildContainer || r.name == HelperContainer {
			// If one dies at its start, its status then says why, with no right to read logs.
			c.TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
		}
		containers = append(containers, *c.DeepCopy())
	}
	return containers
}

func (b *builder) buildRole() role {
	build := b.spec.Build
	if !b.isDefaultImage(build.Image.Name) {
		b.checkAllowed("image", build.Image.Name, "allowed_images", b.config.AllowedImages)
	}
	r := role{
		name:         BuildContainer,
		image:        build.Image,
		command:      verbatim(boot.BuildCommand(b.out.Dirs)),
		env:          build.Env,
		pullPolicies: b.pullPoliciesOrAlways(build.Image),
		resources:    b.resources(BuildContainer, "", b.config.BuildResources, nil),
		security:     b.config.BuildContainerSecurityContext,
	}
	entrypoint := build.Image.Entrypoint
	switch honoured := b.spec.Flags.On(featureflags.KubernetesHonorEntrypoint); {
	case isCleared(entrypoint):
	case honoured:
		r.command, r.args, b.out.AgentOnStdin = entrypoint, r.command, true
	case len(entrypoint) > 0:
		b.warnf("image:entrypoint is not used, as %s is off.", featureflags.KubernetesHonorEntrypoint)
	}
	return r
}

func (b *builder) helperRole(nodeSelector map[string]string) role {
	r := role{
		name:         HelperContainer,
		image:        job.Image{Name: b.helperImage(nodeSelector)},
		command:      verbatim(boot.HelperCommand(b.out.Dirs)),
		pullPolicies: b.pullPolicies(b.spec.Build.Image),
		resources:    b.resources(HelperContainer, "helper_", b.config.HelperResources, nil),
		security:     b.config.HelperContainerSecurityContext,
	}
	if b.spec.Flags.On(featureflags.KubernetesHonorEntrypoint) {
		r.command, r.args, r.env, b.out.HelperOnStdin = nil, r.command, b.spec.Build.Env, true
	}
	return r
}

// initRoles returns the init containers without which a patch or an AppArmor
// annotation would make the pod invalid.
func (b *builder) initRoles(helper role, patches []patch, annotations map[string]string) (roles []role) {
	byIndex := slices.ContainsFunc(patches, patch.indexesInitContainers)
	for _, name := range []string{initCollector, initPermissions} {
		_, annotated := annotations[corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix+name]
		named := slices.ContainsFunc(patches, func(p patch) bool { return p.namesInitContainer(name) })
		// In GitLab Runner that flag is off by default.
		const flag = featureflags.DisableUmaskForKubernetesExecutor
		hasIndex := name == initPermissions || b.spec.Flags.On(flag) && b.spec.Flags.Chosen(flag)
		if annotated || named || byIndex && hasIndex {
			r := helper
			r.args, r.env = nil, nil
			r.name, r.command, r.security, r.isInit = name, boot.IdleCommand(), b.config.InitPermissionsContainerSecurityContext, true
			roles = append(roles, r)
		}
	}
	return roles
}

// isCleared recognises `entrypoint: [""]`.
func isCleared(entrypoint []string) bool { return len(entrypoint) == 1 && entrypoint[0] == "" }

// verbatim keeps the kubelet from reading $$ and $(NAME) in a command.
func verbatim(words []string) (escaped []string) {
	for _, word := range words {
		escaped = append(escaped, escapeDollars(word))
	}
	return escaped
}

func escapeDollars(text string) string { return strings.ReplaceAll(text, "$", "$$") }
