package kubernetes

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/diagnosis"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
	"github.com/podrunner/gitlab-runner/featureflags"
)

func (e *executor) Prepare(spec *job.Spec, p *plan.Plan) (executors.Run, error) {
	objects, err := e.build(spec)
	if err != nil {
		return nil, err
	}
	p.Resources = buildResources(objects.Pod)
	encoded, err := p.Encode()
	if err != nil {
		return nil, err
	}
	return e.newRun(record{
		Version: recordVersion, Ticket: spec.Ticket, Objects: objects, Hooks: len(p.Sources.Before)+len(p.Sources.After) > 0,
		Timestamps: p.Log.Timestamps, ServiceLogs: spec.ServiceLogs, PodEvents: spec.Flags.On(featureflags.PrintPodEvents),
	}, encoded, new(p.Log)) // a pointer into the plan would keep all of it
}

func (e *executor) build(spec *job.Spec) (*pod.Objects, error) {
	files, err := pod.ReadFiles(e.runner)
	if err != nil {
		return nil, err
	}
	return pod.Build(e.runner, spec, files)
}

func buildResources(p *corev1.Pod) plan.Resources {
	of := func(list corev1.ResourceList, name corev1.ResourceName) string {
		if quantity, ok := list[name]; ok {
			return quantity.String()
		}
		return ""
	}
	resources := diagnosis.Container(p, diagnosis.Build).Resources
	return plan.Resources{
		CPURequest: of(resources.Requests, corev1.ResourceCPU), CPULimit: of(resources.Limits, corev1.ResourceCPU),
		MemoryRequest: of(resources.Requests, corev1.ResourceMemory), MemoryLimit: of(resources.Limits, corev1.ResourceMemory),
	}
}
