//go:build controlplane && linux

package deploy_test

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/test/programs"
)

func TestAlertsWithSeveralReplicas(t *testing.T) {
	t.Parallel()
	output, err := exec.Command(programs.Promtool.Path(t), "test", "rules", "testdata/alerts.yaml").CombinedOutput()
	require.NoError(t, err, "%s", output)
}
