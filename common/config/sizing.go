package config

import (
	"fmt"

	"github.com/podrunner/gitlab-runner/common/config/internal/tomldoc"
)

// Sizing is [runners.kubernetes.sizing].
type Sizing struct {
	Apply     bool   `toml:"apply" doc:"Takes the requests of build from the job's history, and raises its memory limit when that is too small. Without it, gitlab-runner usage only advises."`
	MinMemory string `toml:"min_memory" default:"64Mi" check:"quantity" doc:"The smallest memory request that sizing chooses."`
	MaxMemory string `toml:"max_memory" default:"16Gi, or memory_request if that is more" check:"quantity" doc:"The largest memory request or limit that sizing chooses."`
	MinCPU    string `toml:"min_cpu" default:"50m" check:"quantity" doc:"The smallest CPU request that sizing chooses."`
	MaxCPU    string `toml:"max_cpu" default:"8, or cpu_request if that is more" check:"quantity" doc:"The largest CPU request that sizing chooses."`
}

// Check refuses a bound that cannot be read, if pods would get its default in its place.
func (s Sizing) Check() error {
	for _, bound := range [][2]string{{"min_memory", s.MinMemory}, {"max_memory", s.MaxMemory}, {"min_cpu", s.MinCPU}, {"max_cpu", s.MaxCPU}} {
		if _, err := ParseQuantity(bound[1]); err != nil && bound[1] != "" && s.Apply {
			return fmt.Errorf("the runner's sizing.%s, %q, is %w", bound[0], shorten(bound[1]), err)
		}
	}
	return nil
}

func (d *decoder) checkSizing(table *tomldoc.Node) {
	for _, resource := range []string{"memory", "cpu"} {
		least, most := table.Child("min_"+resource), table.Child("max_"+resource)
		lower, lowerErr := ParseQuantity(least.Text())
		upper, upperErr := ParseQuantity(most.Text())
		if lowerErr == nil && upperErr == nil && !upper.IsZero() && lower.Cmp(upper) > 0 {
			d.warn(least, "runners.kubernetes.sizing.%s (%s) is above %s (%s), which is used instead: lower the one or raise the other",
				least.Name, least.Text(), most.Name, most.Text())
		}
	}
}
