package pod

import (
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/version"
)

const helperRepository = "registry.gitlab.com/gitlab-org/gitlab-runner/gitlab-runner-helper"

var (
	imageTag = regexp.MustCompile(`^\w[\w.-]{0,127}$`)

	pullPolicies = map[string]corev1.PullPolicy{
		"always":         corev1.PullAlways,
		"if-not-present": corev1.PullIfNotPresent,
		"never":          corev1.PullNever,
	}
)

func (b *builder) checkAllowed(kind, image, key string, patterns []string) {
	matches := func(pattern string) bool {
		matched, err := doublestar.Match(pattern, image)
		return matched && err == nil
	}
	if len(patterns) > 0 && !slices.ContainsFunc(patterns, matches) {
		b.failf("the %s %.300q is not among the runner's %s, %q", kind, image, key, patterns)
	}
}

// isDefaultImage holds for the config's image, whether or not the job names it too.
func (b *builder) isDefaultImage(image string) bool {
	return !job.Refers(b.config.Image, b.spec.SetByJob) && image == strings.TrimSpace(b.expander.Expand(b.config.Image))
}

func (b *builder) helperImage(nodeSelector map[string]string) string {
	k := b.config
	if image := b.expander.Expand(k.HelperImage); image != "" {
		if job.Refers(k.HelperImage, b.spec.SetByJob) {
			b.checkAllowed("helper image, which the job's variables decide,", image, "allowed_images", k.AllowedImages)
		}
		return image
	}

	arch, flavor := nodeSelector[corev1.LabelArchStable], b.expander.Expand(k.HelperImageFlavor)
	if flavor == "alpine" {
		flavor = ""
	}
	switch {
	case arch == "" && k.HelperImageAutosetArchAndOS:
		arch = runtime.GOARCH
	case arch == "" && flavor != "":
		arch = "amd64"
	}
	// The version alone names an image for every architecture.
	parts := []string{flavor, strings.Replace(arch, "amd64", "x86_64", 1), "v" + version.GitLabRunner}
	tag := strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "-")
	if !imageTag.MatchString(tag) {
		b.failf("helper_image_flavor and the node's architecture give %.200q, which is not an image tag", tag)
	}
	return helperRepository + ":" + tag
}

// pullPolicies lists the policies to try, in order. None leaves it to the cluster.
func (b *builder) pullPolicies(image job.Image) (policies []corev1.PullPolicy) {
	configured := slices.DeleteFunc(slices.Clone([]string(b.config.PullPolicy)), func(name string) bool { return name == "" })
	wanted, allowed := image.PullPolicies, b.config.AllowedPullPolicies
	if len(wanted) == 0 {
		wanted = configured
	}
	if len(allowed) == 0 {
		allowed = configured
	}
	for _, name := range wanted {
		policy, known := pullPolicies[name]
		switch {
		case !known:
			b.failf("the pull policy %.50q is none of always, if-not-present and never", name)
			return nil
		case slices.Contains(allowed, name):
			policies = append(policies, policy)
		}
	}
	if len(policies) == 0 && len(wanted) > 0 {
		b.failf("the pull_policy %q of %s is not among the runner's allowed_pull_policies, %q", wanted, image.Name, allowed)
	}
	return policies
}

// pullPoliciesOrAlways is pullPolicies for the job's image and services. A node's copy of a
// private tag may be outdated, and it would start without any check of the job's login.
func (b *builder) pullPoliciesOrAlways(image job.Image) []corev1.PullPolicy {
	policies, allowed := b.pullPolicies(image), b.config.AllowedPullPolicies
	private := slices.ContainsFunc(b.jobsLogins, func(registry string) bool { return serves(registry, image.Name) })
	if len(policies) == 0 && private && !strings.Contains(image.Name, "@") && (len(allowed) == 0 || slices.Contains(allowed, "always")) {
		return []corev1.PullPolicy{corev1.PullAlways}
	}
	return policies
}

// firstPullPolicy keeps the others for Objects.WithNextPullPolicy. One may come
// twice: that is how a config asks for another try.
func (b *builder) firstPullPolicy(container string, policies []corev1.PullPolicy) corev1.PullPolicy {
	if len(policies) == 0 {
		return ""
	}
	if len(policies) > 1 {
		if b.out.SparePullPolicies == nil {
			b.out.SparePullPolicies = map[string][]corev1.PullPolicy{}
		}
		b.out.SparePullPolicies[container] = policies[1:]
	}
	return policies[0]
}
