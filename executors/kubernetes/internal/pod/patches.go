package pod

import (
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/featureflags"
)

const patchesFlag = featureflags.UseAdvancedPodSpecConfiguration

// CheckPatches tries the runner's patches on that job's pod, whether or not
// their flag is on. It returns one error, or nil, for each pod_spec entry.
func CheckPatches(runner *config.Runner, spec *job.Spec, files Files) []error {
	patches, errs := parsePatches(runner.Kubernetes.PodSpec, files)
	pod := newBuilder(runner, spec, files).unpatchedPod(patches)
	for _, p := range patches {
		errs[p.index] = p.apply(&pod.Spec)
	}
	return errs
}

func parsePatches(entries []config.PodSpecPatch, files Files) (usable []patch, errs []error) {
	for i, entry := range entries {
		p, err := parsePatch(i, entry, files)
		if errs = append(errs, err); err == nil && p.data != nil {
			usable = append(usable, p)
		}
	}
	return usable, errs
}

func (b *builder) patches() []patch {
	entries := b.config.PodSpec
	if len(entries) > 0 && !b.spec.Flags.On(patchesFlag) {
		b.warnf("The runner's pod_spec patches are not applied: %s is off, from %s.", patchesFlag, b.spec.Flags.Source(patchesFlag))
		return nil
	}
	patches, errs := parsePatches(entries, b.files)
	for i, err := range errs {
		b.reportPatch(i, err)
	}
	return patches
}

func (b *builder) applyPatches(spec *corev1.PodSpec, patches []patch) {
	if len(patches) == 0 {
		return
	}
	before := spec.DeepCopy()
	for _, p := range patches {
		b.reportPatch(p.index, p.apply(spec))
	}
	for _, c := range allContainers(spec) {
		b.preferPatchedValues(c)
		if old := findContainer(before, c.Name); old != nil && old.ImagePullPolicy != c.ImagePullPolicy {
			delete(b.out.SparePullPolicies, c.Name)
		}
	}
}

func (b *builder) reportPatch(index int, err error) {
	switch name := b.config.PodSpec[index].Name; {
	case errors.Is(err, errUnknownField):
		b.tellOperator("Part of the runner's pod_spec patch %d (%q) has no effect: %v.", index+1, name, err)
	case errors.Is(err, errNoImage):
		b.tellOperator("The cluster may refuse the runner's pod_spec patch %d (%q): %v.", index+1, name, err)
	case err != nil:
		b.failf("the runner's pod_spec patch %d (%q) cannot be applied: %.500v", index+1, name, err)
	}
}
