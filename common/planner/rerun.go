package planner

import (
	"slices"
	"strconv"
	"strings"

	"github.com/podrunner/gitlab-runner/common/job"
)

const rerunVariable = "PODRUNNER_RERUN"

// maxReruns is 0 without consent, since a second run repeats all that the first has done.
func (p *planner) maxReruns() int {
	value := strings.ToLower(strings.TrimSpace(p.variables.final.Get(rerunVariable)))
	consents, err := strconv.ParseBool(value)
	if value != "" && err != nil {
		p.warnf("%s is neither true nor false, so it is off.", rerunVariable)
	}
	own := p.variables.setByJob[rerunVariable]
	// GitLab's own variable counts, whatever a later one of that name says.
	deploys := slices.ContainsFunc(p.Payload.Variables, func(v job.Variable) bool { return v.Key == "CI_ENVIRONMENT_NAME" && v.Value != "" })
	if !consents || deploys && !own {
		return 0
	}
	limit := max(p.Runner.Kubernetes.Rerun.Max, 0)
	if limit == 0 && own {
		p.warnf("%s is ignored: the runner's owner can allow it, with max in [runners.kubernetes.rerun].", rerunVariable)
	}
	return limit
}
