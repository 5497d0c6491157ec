package config

import (
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/podrunner/gitlab-runner/common/config/internal/tomldoc"
)

// minWorkspaceSize catches a size that lacks its unit, or has m for M.
const minWorkspaceSize = 1_000_000

// Workspaces is [runners.kubernetes.workspaces].
type Workspaces struct {
	StorageClass string        `toml:"storage_class" default:"the cluster's default class" doc:"The storage class of the workspaces' PersistentVolumeClaims."`
	Size         string        `toml:"size" doc:"The size of each workspace, such as 50Gi. Without it there are no workspaces."`
	Max          *int          `toml:"max" default:"10" max:"1000" doc:"How many workspaces all replicas keep together, up to 1000. 0 keeps none."`
	IdleTimeout  time.Duration `toml:"idle_timeout" default:"72h" doc:"How long a workspace stays when no job uses it."`
	Wait         time.Duration `toml:"wait" default:"1m" doc:"How long a job waits for its workspace to bind and attach, before it runs without one."`
	Projects     []string      `toml:"projects" check:"glob" default:"all" doc:"Patterns for the paths of the projects whose jobs get one. * stops at a slash, and ** does not."`
}

// Enabled reports whether jobs get workspaces.
func (w Workspaces) Enabled() bool {
	_, valid := w.Quantity()
	return valid && w.EffectiveMax() > 0
}

// Quantity is size, if that is valid.
func (w Workspaces) Quantity() (size resource.Quantity, valid bool) {
	size, err := ParseQuantity(w.Size)
	return size, err == nil && size.CmpInt64(minWorkspaceSize) >= 0
}

// EffectiveMax is max or its default.
func (w Workspaces) EffectiveMax() int { return setOr(w.Max, 10) }

// EffectiveIdleTimeout is idle_timeout or its default.
func (w Workspaces) EffectiveIdleTimeout() time.Duration {
	return positiveOr(w.IdleTimeout, 72*time.Hour)
}

// EffectiveWait is wait or its default.
func (w Workspaces) EffectiveWait() time.Duration { return positiveOr(w.Wait, time.Minute) }

func (d *decoder) checkWorkspaces(table *tomldoc.Node, w *Workspaces) {
	const path = "runners.kubernetes.workspaces"
	switch _, valid := w.Quantity(); {
	case w.EffectiveMax() < 0:
		d.warn(table.Child("max"), "%s.max is negative, so no job gets a workspace: give it a number from 0 to 1000", path)
	case w.Size == "" && len(table.Children) > 0 && w.EffectiveMax() > 0:
		d.warn(table, `[%s] has no size, so no job gets a workspace: add one, such as size = "50Gi"`, path)
	case w.Size != "" && !valid:
		d.warn(table.Child("size"), `%s.size is %q, so no job gets a workspace: give it a size of 1M or more, such as "50Gi"`, path, shorten(w.Size))
	}
	if w.StorageClass != "" && len(validation.IsDNS1123Subdomain(w.StorageClass)) > 0 {
		d.warn(table.Child("storage_class"), "%s.storage_class is %q, which no class can be named: `kubectl get storageclass` lists them", path, shorten(w.StorageClass))
	}
}
