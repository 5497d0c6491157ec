package planner

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/podrunner/gitlab-runner/common/config"
)

func TestHold(t *testing.T) {
	for _, test := range []struct {
		wish        string
		limit, want time.Duration
		warning     string
	}{
		{"", time.Hour, 0, ""},
		{"0", 0, 0, ""},
		{" 10M ", time.Hour, 10 * time.Minute, ""},
		{"2h", time.Hour, time.Hour, ""},
		{"10", time.Hour, 0, "such as 10m"},
		{"-1m", time.Hour, 0, "such as 10m"},
		{"10m", 0, 0, "hold_on_failure_max"},
	} {
		in := input(t, "", public(holdVariable, test.wish))
		in.Runner.Kubernetes.HoldOnFailureMax = test.limit
		out := planned(t, in)
		assert.Equal(t, test.want, out.Spec.Ticket.Hold, test)
		assert.Equal(t, test.want > 0, out.Plan.MayHold, test)
		assert.Equal(t, test.warning != "", len(out.Warnings) > 0, test)
		assert.Contains(t, strings.Join(out.Warnings, ""), test.warning)
	}
}

func TestAFolderThatTheNextJobNeedsIsNotHeld(t *testing.T) {
	in := input(t, "", public(holdVariable, "10m"))
	in.Runner.Kubernetes.HoldOnFailureMax = time.Hour
	in.Runner.Kubernetes.Volumes.PVC = []config.PVCVolume{{Mount: config.Mount{Name: "builds", MountPath: "/builds"}}}
	out := planned(t, in)
	assert.Zero(t, out.Spec.Ticket.Hold)
	assert.Contains(t, strings.Join(out.Warnings, ""), "the next job needs this folder")
}
