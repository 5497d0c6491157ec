package pod

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/boot"
)

// warmth is what Build learnt about the pod that the pod itself does not show.
type warmth struct {
	judged bool
	// obstacle says why the job needs a pod of its own.
	obstacle string
	// Admission acts on labels and annotations, so those that are no part of
	// the job's identity must be there from the start.
	labels, annotations map[string]string
	// env is what patches gave the build container.
	env []corev1.EnvVar
}

// Generic returns the pod without the job's identity, variables and size. A started
// pod can serve any job whose Generic pod equals its own. The error says why
// this job cannot be served so. Objects that were read from JSON never can.
func (o *Objects) Generic() (*corev1.Pod, error) {
	switch {
	case !o.warmth.judged:
		return nil, errors.New("the job has already had a pod")
	case o.warmth.obstacle != "":
		return nil, errors.New(o.warmth.obstacle)
	case o.Size().MemoryLimit != o.ConfiguredSize().MemoryLimit:
		// A resize could come too late.
		return nil, errors.New("its history calls for a higher memory limit")
	}
	pod := o.Unsized().Pod
	pod.ObjectMeta = metav1.ObjectMeta{Namespace: pod.Namespace, Labels: maps.Clone(o.warmth.labels), Annotations: maps.Clone(o.warmth.annotations)}

	spec := &pod.Spec
	spec.ActiveDeadlineSeconds = nil
	findContainer(spec, BuildContainer).Env = o.warmth.env
	unmount(findContainer(spec, HelperContainer), planVolume)
	spec.Volumes = slices.DeleteFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == planVolume })
	spec.ImagePullSecrets = slices.DeleteFunc(spec.ImagePullSecrets, func(s corev1.LocalObjectReference) bool { return s.Name == o.Pod.Name })
	if len(spec.ImagePullSecrets) == 0 {
		spec.ImagePullSecrets = nil
	}
	return pod.DeepCopy(), nil
}

func (b *builder) judgeWarmth(patches []patch) {
	build := findContainer(&b.out.Pod.Spec, BuildContainer)
	if build == nil {
		return
	}
	jobs := make(map[string]string, len(b.spec.Build.Env))
	for _, v := range b.spec.Build.Env {
		jobs[v.Key] = escapeDollars(v.Value)
	}
	for _, v := range build.Env {
		value, isJobs := jobs[v.Name]
		if !b.isFromOwnSecret(v) && (!isJobs || v.Value != value || v.ValueFrom != nil) {
			b.out.warmth.env = append(b.out.warmth.env, v)
		}
	}
	b.out.warmth.judged, b.out.warmth.obstacle = true, b.obstacleToWarmth(build, patches)
}

// obstacleToWarmth finds what, besides the job's scripts, would read the job's
// variables or identity from the pod, or needs an object that is made with it.
func (b *builder) obstacleToWarmth(build *corev1.Container, patches []patch) string {
	patchHolds := func(text string) bool {
		return slices.ContainsFunc(patches, func(p patch) bool { return bytes.Contains(p.data, []byte(text)) })
	}
	hasHook := func(c *corev1.Container) bool { return c.Lifecycle != nil }
	switch {
	case len(b.spec.Services) > 0:
		return "its services start with the job's variables"
	case b.out.AgentOnStdin || b.out.HelperOnStdin || !slices.Equal(build.Command, verbatim(boot.BuildCommand(b.out.Dirs))):
		return "its entrypoint starts with the job's variables"
	case slices.ContainsFunc(allContainers(&b.out.Pod.Spec), hasHook):
		return "its lifecycle hooks run with the job's variables"
	case build.StartupProbe != nil || build.ReadinessProbe != nil || build.LivenessProbe != nil:
		return "its probes run with the job's variables"
	case patchHolds("$("):
		return "a pod_spec patch reads a variable with $(NAME)"
	case patchHolds(`"fieldRef"`):
		return "a pod_spec patch reads the pod's identity through the downward API"
	case b.spec.Variables.Get(dockerAuthVariable) != "":
		return "its images are pulled with " + dockerAuthVariable
	case b.out.Namespace != nil:
		return "it has a namespace of its own"
	case b.out.BearerToken != "":
		return "it brings its own token for the API server"
	case b.out.Budget != nil || len(b.out.Services) > 0:
		return "a disruption budget or a Service selects its pod"
	}
	return ""
}

// constants picks the entries that the config sets, with no variable in them.
func constants(final, configured map[string]string) map[string]string {
	picked := map[string]string{}
	for key, template := range configured {
		if value, set := final[key]; set && !strings.Contains(template, "$") && !inDomain(key, gitLabDomain) {
			picked[key] = value
		}
	}
	return picked
}
