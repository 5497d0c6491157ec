package pod

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
)

const (
	gitLabDomain = "runner.gitlab.com"
	ownDomain    = "podrunner.dev"
	// maxStem leaves room in a DNS label for "-" and a suffix of 8.
	maxStem = 54
)

var (
	notInName  = regexp.MustCompile(`[^a-z0-9-]`)
	notInLabel = regexp.MustCompile(`[^A-Za-z0-9._-]`)
)

// NameStem starts the names of a job's objects. It needs no plan.
func NameStem(runner *config.Runner, ticket job.Ticket) string {
	name := fmt.Sprintf("runner-%s-project-%d-concurrent-%d", runner.ShortToken(), ticket.ProjectID, ticket.Slot.Project)
	return strings.TrimRight(cut(notInName.ReplaceAllString(strings.ToLower(name), ""), maxStem), "-")
}

func (b *builder) metadata() metav1.ObjectMeta {
	// GitLab Runner expands labels and annotations with the job's own variables alone.
	expander := job.NewExpander(b.spec.Payload.Variables)
	// Only what a reference yields is masked, or a job could alter the owner's text by masking it.
	expand := func(template string) string {
		return job.Expand(template, func(key string) string { return b.withoutSecrets(expander.Expand("${" + key + "}")) })
	}
	meta := metav1.ObjectMeta{Name: b.stem, Namespace: b.namespace(), Labels: b.labels(expand), Annotations: b.annotations(expand)}
	if err := expander.Err(); err != nil {
		b.failf("%v", err)
	}
	return meta
}

func (b *builder) namespace() string {
	if b.config.NamespacePerJob {
		return fmt.Sprintf("ci-job-%d", b.spec.Ticket.ID)
	}
	gate := gate{"KUBERNETES_NAMESPACE_OVERWRITE", "namespace_overwrite_allowed", b.config.NamespaceOverwriteAllowed}
	return b.overwrittenName(gate, b.config.EffectiveNamespace(), content.IsDNS1123Label)
}

func (b *builder) labels(expand func(string) string) map[string]string {
	payload := b.spec.Payload
	labels := map[string]string{
		"pod":                                         b.stem,
		"job.runner.gitlab.com/pod":                   b.stem,
		"project.runner.gitlab.com/id":                strconv.FormatInt(payload.Info.ProjectID, 10),
		"project.runner.gitlab.com/name":              payload.Info.ProjectName,
		"project.runner.gitlab.com/namespace":         payload.Variables.Get("CI_PROJECT_NAMESPACE"),
		"project.runner.gitlab.com/namespace-id":      payload.Variables.Get("CI_PROJECT_NAMESPACE_ID"),
		"project.runner.gitlab.com/root-namespace":    payload.Variables.Get("CI_PROJECT_ROOT_NAMESPACE"),
		"project.runner.gitlab.com/root-namespace-id": "",
		"manager.runner.gitlab.com/name":              b.runner.Name,
		"manager.runner.gitlab.com/id-short":          b.runner.ShortToken(),
	}
	if id := payload.Info.RootNamespaceID; id != 0 {
		labels["project.runner.gitlab.com/root-namespace-id"] = strconv.FormatInt(id, 10)
	}
	for _, key := range sortedKeys(b.config.PodLabels) {
		if !b.isReservedLabel(key) {
			labels[key] = expand(b.config.PodLabels[key])
		}
	}
	for key, value := range labels {
		labels[key] = labelValue(value)
	}
	b.out.warmth.labels = constants(labels, b.config.PodLabels)

	gate := gate{"KUBERNETES_POD_LABELS_", "pod_labels_overwrite_allowed", b.config.PodLabelsOverwriteAllowed}
	for _, o := range b.overwrittenPairs(gate) {
		value := labelValue(b.withoutSecrets(o.value))
		if o.key == "pod" {
			b.warnf("The label pod is reserved for the runner, so your value is ignored.")
		} else if !b.isReservedLabel(o.key) && b.passes(gate, o.variable, o.key+"="+value) {
			labels[o.key], b.out.warmth.labels[o.key] = value, value
		}
	}
	return labels
}

func (b *builder) annotations(expand func(string) string) map[string]string {
	payload := b.spec.Payload
	annotations := map[string]string{
		"job.runner.gitlab.com/id":         strconv.FormatInt(payload.ID, 10),
		"job.runner.gitlab.com/url":        fmt.Sprintf("%s/%s/-/jobs/%d", b.runner.WebURL(), b.spec.Ticket.Project, payload.ID),
		"job.runner.gitlab.com/sha":        payload.Git.SHA,
		"job.runner.gitlab.com/before_sha": payload.Git.BeforeSHA,
		"job.runner.gitlab.com/ref":        payload.Git.Ref,
		"job.runner.gitlab.com/name":       payload.Info.Name,
		"job.runner.gitlab.com/timeout":    b.spec.Ticket.Timeout.String(),
		"project.runner.gitlab.com/id":     strconv.FormatInt(payload.Info.ProjectID, 10),
	}
	for key, value := range b.config.PodAnnotations {
		annotations[key] = expand(value)
	}
	b.out.warmth.annotations = constants(annotations, b.config.PodAnnotations)

	gate := gate{"KUBERNETES_POD_ANNOTATIONS_", "pod_annotations_overwrite_allowed", b.config.PodAnnotationsOverwriteAllowed}
	for _, o := range b.overwrittenPairs(gate) {
		value := b.withoutSecrets(o.value)
		if inDomain(o.key, ownDomain) {
			b.warnf("The annotation %s is reserved for the runner, so your value is ignored.", o.key)
		} else if b.passes(gate, o.variable, o.key+"="+value) {
			annotations[o.key], b.out.warmth.annotations[o.key] = value, value
		}
	}
	return annotations
}

func (b *builder) isReservedLabel(key string) bool {
	reserved := inDomain(key, gitLabDomain) || inDomain(key, ownDomain)
	if reserved {
		b.warnf("The label %s is reserved for the runner, so your value is ignored.", key)
	}
	return reserved
}

func inDomain(key, domain string) bool {
	prefix, _, _ := strings.Cut(strings.ToLower(key), "/")
	return prefix == domain || strings.HasSuffix(prefix, "."+domain)
}

// withoutSecrets hides masked values: anyone who can list pods reads their metadata.
func (b *builder) withoutSecrets(text string) string {
	for _, secret := range b.spec.Masks {
		if len(secret) >= job.ShortestSecret {
			text = strings.ReplaceAll(text, secret, "[MASKED]")
		}
	}
	return text
}

func labelValue(text string) string {
	const edges = "-_."
	text = strings.Trim(notInLabel.ReplaceAllString(text, "_"), edges)
	return strings.TrimRight(cut(text, content.LabelValueMaxLength), edges)
}

func cut(text string, length int) string { return text[:min(len(text), length)] }
