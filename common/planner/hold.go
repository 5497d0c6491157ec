package planner

import (
	"strings"
	"time"
)

const holdVariable = "PODRUNNER_HOLD"

// hold is how long the job's pod stays after a failure.
func (p *planner) hold() time.Duration {
	value, limit := strings.ToLower(strings.TrimSpace(p.variables.final.Get(holdVariable))), p.Runner.Kubernetes.HoldOnFailureMax
	switch wanted, err := time.ParseDuration(value); {
	case value == "" || err == nil && wanted == 0:
	case err != nil || wanted < 0:
		p.warnf("%s is ignored: give it a duration with a unit, such as 10m.", holdVariable)
	case limit <= 0:
		p.warnf("%s is ignored: the runner's owner can allow it, with hold_on_failure_max in [runners.kubernetes].", holdVariable)
	case p.dirs.shared:
		p.warnf("%s is ignored: builds_dir is on a volume that outlives the pod, and the next job needs this folder.", holdVariable)
	default:
		return min(wanted, limit)
	}
	return 0
}
