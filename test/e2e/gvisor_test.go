//go:build e2e && linux

package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/test/cluster"
	"github.com/podrunner/gitlab-runner/test/gitlab"
	"github.com/podrunner/gitlab-runner/test/harness"
	"github.com/podrunner/gitlab-runner/test/images"
)

// gVisor gives each container a view of its own of a volume, and answers some system calls in its own way.
func TestAJobUnderGVisor(t *testing.T) {
	t.Parallel()
	harness.EachHelper(t, func(t *testing.T, helper harness.Helper) {
		s := harness.New(t, harness.Options{Helper: helper})
		s.Grant(append(harness.SmallestRole(), harness.Rule("", "services", "create get"))...) // for a service's ports
		s.Start(harness.Config{Kubernetes: fmt.Sprintf("runtime_class_name = %q", cluster.GVisor)})
		j := s.Queue(gitlab.JobSpec{
			Image: images.NonRoot, Checkout: true,
			Script: []string{
				"dmesg | grep -o 'Starting gVisor'", `echo "README of $(stat -c %u README): $(cat README)"`, `cat "$KEY"`,
				"echo named >/dev/stdout", "echo served | nc 127.0.0.1 8080", "sleep 600 &",
				gitlab.Mark("start") + " || :", // BusyBox's wget cannot read the answer under gVisor.
				"until [ -e out ]; do sleep 0.2; done", "exit 3",
			},
			AfterScript: []string{"echo after"},
			Variables:   job.Variables{{Key: "WORD", Value: "private"}, {Key: "KEY", Value: "a key\n", File: true}},
			Edit: func(p *job.Payload) {
				web := shellService("web", "sleep 2; exec nc -ll -p 8080 -e cat")
				web.Ports = []job.Port{{Number: 8080}}
				p.Services = []job.Image{web}
				p.Artifacts = []job.Artifact{{Paths: []string{"out"}, When: job.Always, Type: "archive", Format: "zip"}}
			},
		}).Reached(t, "start")

		code, output := shellIn(s, j, `echo "$WORD"; touch out`)
		require.Zero(t, code, output)
		assert.Equal(t, "private\n", output)
		assert.Equal(t, 3, j.Wait(t).ExitCode())
		harness.Printed(t, j, "Starting gVisor", "README of 1234: first", "a key", "named", "served", "after")
		assert.NotContains(t, j.Log(), "Going on without", "the service's port was not seen")
		assert.NotEmpty(t, j.Artifact("archive").Data)
		s.AwaitClean()
	})
}
