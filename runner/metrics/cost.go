package metrics

import (
	"fmt"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/podrunner/gitlab-runner/executors"
)

const (
	// maxProjects bounds the series: it counts the pairs of an entry and a project that have their own.
	maxProjects = 500
	// otherProjects is neither an id nor a path, since those have a slash.
	otherProjects = "other"
)

// costs counts by project.
type costs struct {
	requestedCPU, usedCPU, requestedMemory, usedMemory *prometheus.CounterVec

	mu    sync.Mutex
	named map[[3]string]bool
}

func newCosts(define definer) *costs {
	labels := perRunner("project")
	return &costs{
		requestedCPU:    define.counter("podrunner_requested_cpu_seconds_total", "Cores that jobs' pods requested, times seconds.", labels...),
		usedCPU:         define.counter("podrunner_used_cpu_seconds_total", "CPU time that jobs used.", labels...),
		requestedMemory: define.counter("podrunner_requested_memory_byte_seconds_total", "Memory that jobs' pods requested, times seconds.", labels...),
		usedMemory:      define.counter("podrunner_used_memory_byte_seconds_total", "Memory that jobs used, times seconds.", labels...),
		named:           map[[3]string]bool{},
	}
}

// Spent implements executors.Observer.
func (r *Runner) Spent(project string, cost executors.Cost) {
	c := r.all.costs
	labels := r.labels(c.label(r, fmt.Sprintf("%.255s", project)))
	// The figures come from the job's pod, and Prometheus' client panics on one below zero.
	c.requestedCPU.WithLabelValues(labels...).Add(max(cost.RequestedCPU, 0))
	c.usedCPU.WithLabelValues(labels...).Add(max(cost.UsedCPU, 0))
	c.requestedMemory.WithLabelValues(labels...).Add(max(cost.RequestedMemory, 0))
	c.usedMemory.WithLabelValues(labels...).Add(max(cost.UsedMemory, 0))
}

func (c *costs) label(r *Runner, project string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	pair := [...]string{r.short, r.name, project}
	if !c.named[pair] && len(c.named) >= maxProjects {
		return otherProjects
	}
	c.named[pair] = true
	return project
}
