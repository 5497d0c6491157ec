package sizing

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podrunner/gitlab-runner/common/config"
)

const (
	// MinRuns is how many successful runs a job needs before its requests follow them.
	MinRuns       = 3
	marginPercent = 15
	mebibyte      = 1 << 20
)

// Resources are those of the build container. A zero is not set.
type Resources struct{ MemoryRequest, MemoryLimit, CPURequest, CPULimit int64 }

// Own says which of them the job has set itself.
type Own struct {
	MemoryRequest bool `json:"memory_request,omitempty"`
	MemoryLimit   bool `json:"memory_limit,omitempty"`
	CPURequest    bool `json:"cpu_request,omitempty"`
}

// Bounds hold all that sizing chooses.
type Bounds struct{ MinMemory, MaxMemory, MinCPU, MaxCPU int64 }

// BoundsOf reads the config. A maximum that is not set is never below the config's own request.
func BoundsOf(k *config.Kubernetes) Bounds {
	const most = 1 << 50 // so that no product overflows
	milli := func(text string) int64 {
		quantity, _ := config.ParseQuantity(text) // loading the config has warned of a bad one
		return int64(min(quantity.AsApproximateFloat64(), most)*1000 + 0.5)
	}
	s, build := k.Sizing, k.BuildResources
	b := Bounds{MinMemory: cmp.Or(milli(s.MinMemory)/1000, 64*mebibyte), MinCPU: cmp.Or(milli(s.MinCPU), 50)}
	b.MaxMemory = cmp.Or(milli(s.MaxMemory)/1000, max(16<<30, milli(build.Memory.Request)/1000, b.MinMemory))
	b.MaxCPU = cmp.Or(milli(s.MaxCPU), max(8000, milli(build.CPU.Request), b.MinCPU))
	return b
}

// Advice is what a job's recent runs show.
type Advice struct {
	Successes                 int
	PeakMemory, CPU           int64
	MemoryRequest, CPURequest int64
}

// Advise ignores the runs on unprotected refs when the job's ref is protected, because anyone who can push controls those runs.
func (r Record) Advise(protected bool, bounds Bounds) (a Advice) {
	for _, run := range r.series(protected).Recent {
		a.PeakMemory, a.CPU = max(a.PeakMemory, run.Memory), max(a.CPU, run.CPU)
		if !run.Failed {
			a.Successes++
		}
	}
	withMargin := func(use, unit, least, most int64) int64 {
		units := (min(use, most)*(100+marginPercent)/100 + unit - 1) / unit
		return min(max(units*unit, least), most)
	}
	if a.Successes > 0 {
		a.MemoryRequest = withMargin(a.PeakMemory, mebibyte, bounds.MinMemory, bounds.MaxMemory)
		a.CPURequest = withMargin(a.CPU, 10, bounds.MinCPU, bounds.MaxCPU)
	}
	return a
}

func (r Record) series(protected bool) Series {
	if protected {
		return r.Protected
	}
	both := slices.MaxFunc([]Series{r.Protected, r.Unprotected}, func(a, b Series) int { return cmp.Compare(a.KilledAt, b.KilledAt) })
	both.Recent = slices.Concat(r.Protected.Recent, r.Unprotected.Recent)
	return both
}

// KilledAt is the highest memory limit at which a run that counts for this ref was killed, or 0.
func (r Record) KilledAt(protected bool) int64 { return r.series(protected).KilledAt }

// Choose returns the resources of the next run, given those that it would have without sizing, and a line that says why.
func (r Record) Choose(protected bool, given Resources, own Own, bounds Bounds) (Resources, string) {
	chosen, advice, series := given, r.Advise(protected, bounds), r.series(protected)
	var says []string
	sayf := func(format string, args ...any) { says = append(says, fmt.Sprintf(format, args...)) }
	learnt := advice.Successes >= MinRuns
	switch {
	case !learnt && protected:
		sayf("the requests are not sized yet, after %d of %d successful runs on protected refs", advice.Successes, MinRuns)
	case !learnt:
		sayf("the requests are not sized yet, after %d of %d successful runs", advice.Successes, MinRuns)
	case own.MemoryRequest:
		sayf("the memory request is the job's own")
	default:
		if chosen.MemoryRequest = advice.MemoryRequest; own.MemoryLimit {
			chosen.MemoryRequest = min(chosen.MemoryRequest, given.MemoryLimit)
		}
		sayf("memory request %s, for a peak of %s in the last %d runs", Memory(chosen.MemoryRequest), Memory(RoundUp(advice.PeakMemory)), advice.Successes)
	}
	switch {
	case !learnt:
	case own.CPURequest:
		sayf("the CPU request is the job's own")
	default:
		chosen.CPURequest = min(advice.CPURequest, cmp.Or(given.CPULimit, advice.CPURequest))
		sayf("CPU request %s, for a use of %s", CPU(chosen.CPURequest), CPU(advice.CPU))
	}

	switch doubled := Doubled(series.KilledAt, bounds.MaxMemory); {
	case own.MemoryLimit || given.MemoryLimit == 0:
	case doubled > given.MemoryLimit && doubled >= chosen.MemoryRequest:
		if chosen.MemoryLimit = doubled; !learnt && !own.MemoryRequest && given.MemoryRequest == given.MemoryLimit && given.MemoryRequest > 0 {
			chosen.MemoryRequest = doubled // the pod keeps its QoS class
		}
		sayf("memory limit %s, since a run was killed for memory at %s", Memory(doubled), Memory(series.KilledAt))
	case chosen.MemoryRequest > given.MemoryLimit:
		chosen.MemoryLimit = chosen.MemoryRequest
		sayf("memory limit %s, to hold the request", Memory(chosen.MemoryLimit))
	}
	return chosen, "Sizing: " + strings.Join(says, "; ")
}

// Doubled returns twice the limit, up to the maximum. So it is lower than the limit if the maximum is.
func Doubled(limit, maxMemory int64) int64 { return min(2*min(limit, maxMemory), maxMemory) }

// RoundUp gives whole mebibytes.
func RoundUp(bytes int64) int64 { return (bytes + mebibyte - 1) / mebibyte * mebibyte }

// Memory spells an amount as Kubernetes does.
func Memory(bytes int64) *resource.Quantity { return resource.NewQuantity(bytes, resource.BinarySI) }

// CPU spells an amount as Kubernetes does.
func CPU(milli int64) *resource.Quantity { return resource.NewMilliQuantity(milli, resource.DecimalSI) }
