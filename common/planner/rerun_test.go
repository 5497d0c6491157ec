package planner

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/podrunner/gitlab-runner/common/job"
)

func TestOnlyAJobThatConsentsMayRunAgain(t *testing.T) {
	yes, deploys := public(rerunVariable, "True"), public("CI_ENVIRONMENT_NAME", "production")
	for name, test := range map[string]struct {
		byOperator bool
		variables  job.Variables
		max, want  int
		warns      bool
	}{
		"nobody's consent":             {max: 2},
		"the job's":                    {variables: job.Variables{yes}, max: 2, want: 2},
		"the operator's":               {byOperator: true, max: 2, want: 2},
		"which a job can take back":    {byOperator: true, variables: job.Variables{public(rerunVariable, "false")}, max: 2},
		"and which a deployment lacks": {byOperator: true, variables: job.Variables{deploys, public(deploys.Key, "")}, max: 2},
		"a deployment's own":           {variables: job.Variables{deploys, yes}, max: 2, want: 2},
		"not allowed":                  {variables: job.Variables{yes}, warns: true},
		"not understood":               {variables: job.Variables{public(rerunVariable, "sure")}, max: 2, warns: true},
	} {
		in := input(t, "", test.variables...)
		if in.Runner.Kubernetes.Rerun.Max = test.max; test.byOperator {
			in.Runner.Environment = []string{rerunVariable + "=true"}
		}
		out := planned(t, in)
		assert.Equal(t, test.want, out.Spec.Ticket.MaxReruns, name)
		assert.Equal(t, test.want > 0, out.Plan.MayRerun, name)
		assert.Equal(t, test.warns, len(out.Warnings) > 0, name)
	}
}
