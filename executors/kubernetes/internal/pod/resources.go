package pod

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
)

// WholePod stands for the pod among its containers' names.
const WholePod = "*"

// bound is one request or limit.
type bound struct {
	container string
	// key is its name in the config, from which its variable's follows.
	key                 string
	configured, ceiling string
}

func (b *builder) podResources() *corev1.ResourceRequirements {
	return unlessEmpty(b.resources(WholePod, "pod_", b.config.PodResources, nil))
}

// resources applies the job's overwrites, and then a service's own.
func (b *builder) resources(container, keyPrefix string, configured config.Resources, own job.Variables) (all corev1.ResourceRequirements) {
	for _, r := range []struct {
		name corev1.ResourceName
		config.Resource
	}{
		{corev1.ResourceCPU, configured.CPU},
		{corev1.ResourceMemory, configured.Memory},
		{corev1.ResourceEphemeralStorage, configured.EphemeralStorage},
	} {
		key := keyPrefix + strings.ReplaceAll(string(r.name), "-", "_")
		request := b.quantity(bound{container, key + "_request", r.Request, r.RequestOverwriteMaxAllowed}, own)
		limit := b.quantity(bound{container, key + "_limit", r.Limit, r.LimitOverwriteMaxAllowed}, own)
		if request != nil && limit != nil && request.Cmp(*limit) > 0 {
			b.failf("%s_request, %s, is above %[1]s_limit, %[3]s; raise the limit or lower the request", key, request, limit)
		}
		all.Requests, all.Limits = withQuantity(all.Requests, r.name, request), withQuantity(all.Limits, r.name, limit)
	}
	return all
}

func withQuantity(list corev1.ResourceList, name corev1.ResourceName, quantity *resource.Quantity) corev1.ResourceList {
	if quantity == nil {
		return list
	}
	if list == nil {
		list = corev1.ResourceList{}
	}
	list[name] = *quantity
	return list
}

func (b *builder) quantity(r bound, own job.Variables) *resource.Quantity {
	gate := gate{"KUBERNETES_" + strings.ToUpper(r.key), r.key + "_overwrite_max_allowed", r.ceiling}
	text := own.Get(gate.variable)
	if text == "" {
		text = b.spec.Variables.Get(gate.variable)
	}
	if text = b.secondPass(gate.variable, text); text != "" && b.isOpen(gate, gate.variable) {
		b.noteOwn(r.key)
		if strings.HasSuffix(r.key, "memory_limit") {
			b.out.OwnMemoryLimits = append(b.out.OwnMemoryLimits, r.container)
		}
		return b.overwrittenQuantity(gate, text)
	}
	if r.configured == "" {
		return nil
	}
	quantity, err := config.ParseQuantity(r.configured)
	if err != nil {
		b.failf("the runner's %s, %q, is %v", r.key, r.configured, err)
	}
	if quantity.IsZero() {
		return nil
	}
	return &quantity
}

// noteOwn keeps the job's history from changing what the job has set itself.
func (b *builder) noteOwn(key string) {
	switch own := &b.out.Sizing.Own; key {
	case "memory_request":
		own.MemoryRequest = true
	case "memory_limit":
		own.MemoryLimit = true
	case "cpu_request":
		own.CPURequest = true
	}
}

func (b *builder) overwrittenQuantity(g gate, text string) *resource.Quantity {
	ceiling, ceilingErr := config.ParseQuantity(g.setting)
	quantity, err := config.ParseQuantity(text)
	switch {
	case ceilingErr != nil:
		b.failf("the runner's %s, %q, is %v", g.key, g.setting, ceilingErr)
	case err != nil:
		b.failf("%s=%.50q is %v", g.variable, b.withoutSecrets(text), err)
	case quantity.Cmp(ceiling) > 0:
		b.failf("%s=%q is above the runner's %s, %s", g.variable, text, g.key, g.setting)
	case quantity.IsZero() && strings.HasSuffix(g.variable, "_LIMIT"):
		b.failf("%s=%q would mean no limit, and the runner's %s is %s", g.variable, text, g.key, g.setting)
	default:
		b.notef("Overwritten by the job: %s=%q", g.variable, text)
		return &quantity
	}
	return nil
}
