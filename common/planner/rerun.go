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
	value, own, limit := strings.ToLower(strings.TrimSpace(p.variables.final.Get(rerunVariable))), p.variables.setByJob[rerunVariable], p.Runner.Kubernetes.Rerun.Max
	// GitLab's own variable counts, whatever a later one of that name says.
	deploys := slices.ContainsFunc(p.Payload.Variables, func(v job.Variable) bool { return v.Key == "CI_ENVIRONMENT_NAME" && v.Value != "" })
	switch consents, err := strconv.ParseBool(value); {
	case value != "" && err != nil:
		p.warnf("%s is neither true nor false, so it is off.", rerunVariable)
	case !consents || deploys && !own:
	case limit <= 0 && own:
		p.warnf("%s is ignored: the runner's owner can allow it, with max in [runners.kubernetes.rerun].", rerunVariable)
	default:
		return max(limit, 0)
	}
	return 0
}
