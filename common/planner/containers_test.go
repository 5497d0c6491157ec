package planner

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
)

func TestAJobsPathHidesNoContainersCommand(t *testing.T) {
	for path, servicesGetIt := range map[string]bool{"/opt/bin": true, "$PATH:/opt/bin": false, "/opt/bin:${PATH}": false} {
		in := input(t, "", public("PATH", path))
		in.Payload.Services = []job.Image{{Name: "db"}}
		out := planned(t, in)
		assert.Empty(t, envOf(out.Spec.Build, "PATH"), path)
		assert.Equal(t, servicesGetIt, len(envOf(out.Spec.Services[0], "PATH")) == 1, path)
		assert.Equal(t, !servicesGetIt, job.OwnPath.MatchString(out.Plan.Variables.Get("PATH")), path)
	}
}

func TestEachServiceIsAwaitedInOneWay(t *testing.T) {
	in := input(t, "")
	in.Payload.Services = []job.Image{
		{Name: "postgres:17", Alias: "db, sql", Variables: job.Variables{public(plan.PortVariable, "5432")}, Ports: []job.Port{{Number: 1}}},
		{Name: "nginx", Alias: "web", Ports: []job.Port{{Number: 80}}},
		{Name: "dind"},
	}
	p := planned(t, in).Plan
	assert.Equal(t, []plan.ServicePort{{Service: "db", Port: 5432}}, p.ServicePorts)
	assert.Equal(t, []plan.Service{{Name: "web", Ports: []int{80}}, {Name: "dind"}}, p.OtherServices)
}
