package pod

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/sizing"
)

// Sizing is what the job's history may change of the build container, and what it has.
type Sizing struct {
	// Protected means that the job's ref is.
	Protected bool       `json:"protected,omitempty"`
	Own       sizing.Own `json:"own,omitzero"`
	// MaxMemory is how far the memory limit may be raised, or 0.
	MaxMemory int64 `json:"max_memory,omitempty"`
	// Configured is what the container would have without its history. It is nil if it has just that.
	Configured *corev1.ResourceRequirements `json:"configured,omitempty"`
}

// Amounts reads a container's resources.
func Amounts(r corev1.ResourceRequirements) sizing.Resources {
	return sizing.Resources{
		MemoryRequest: r.Requests.Memory().Value(), MemoryLimit: r.Limits.Memory().Value(),
		CPURequest: r.Requests.Cpu().MilliValue(), CPULimit: r.Limits.Cpu().MilliValue(),
	}
}

// Size is what the build container is to have.
func (o *Objects) Size() sizing.Resources {
	return Amounts(findContainer(&o.Pod.Spec, BuildContainer).Resources)
}

// ConfiguredSize is what the config and the job's variables give it.
func (o *Objects) ConfiguredSize() sizing.Resources {
	if o.Sizing.Configured == nil {
		return o.Size()
	}
	return Amounts(*o.Sizing.Configured)
}

// Sized returns a copy in which the build container has these requests and this memory limit.
func (o *Objects) Sized(size sizing.Resources) *Objects {
	sized := o.Unsized()
	before := sized.Size()
	if size == before {
		return sized
	}
	r := &findContainer(&sized.Pod.Spec, BuildContainer).Resources
	sized.Sizing.Configured = r.DeepCopy()
	if size.MemoryRequest != before.MemoryRequest {
		r.Requests = withQuantity(r.Requests, corev1.ResourceMemory, sizing.Memory(size.MemoryRequest))
	}
	if size.CPURequest != before.CPURequest {
		r.Requests = withQuantity(r.Requests, corev1.ResourceCPU, sizing.CPU(size.CPURequest))
	}
	if size.MemoryLimit != before.MemoryLimit {
		r.Limits = withQuantity(r.Limits, corev1.ResourceMemory, sizing.Memory(size.MemoryLimit))
	}
	return sized
}

// Unsized returns a copy in which the build container has its ConfiguredSize.
func (o *Objects) Unsized() *Objects {
	unsized := o.deepCopy()
	if configured := o.Sizing.Configured; configured != nil {
		findContainer(&unsized.Pod.Spec, BuildContainer).Resources, unsized.Sizing.Configured = *configured.DeepCopy(), nil
	}
	return unsized
}

// Enlarged reports that history has given the pod a larger request than the config, which no node may have room for.
func (o *Objects) Enlarged() bool {
	if o.Sizing.Configured == nil {
		return false
	}
	// Kubernetes takes a limit for the request that is not set.
	reserved := func(r sizing.Resources) (memory, cpu int64) {
		return cmp.Or(r.MemoryRequest, r.MemoryLimit), cmp.Or(r.CPURequest, r.CPULimit)
	}
	memory, cpu := reserved(o.Size())
	configuredMemory, configuredCPU := reserved(o.ConfiguredSize())
	return memory > configuredMemory || cpu > configuredCPU
}
