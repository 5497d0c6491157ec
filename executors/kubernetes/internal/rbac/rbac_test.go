package rbac

import (
	"context"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
)

func TestTheChartGrantsAndTheManualListsEveryRight(t *testing.T) {
	for path, row := range map[string]func(resource, verb string) string{
		"deploy/runner/templates/rbac.yaml": func(resource, verb string) string {
			return `resources: \[(.*, )?` + resource + `(, .*)?\], verbs: \[.*\b` + verb + `\b`
		},
		"docs/operate/security.md": func(resource, verb string) string {
			return "(?m)^\\|[^|]*`" + resource + "`[^|]*\\|[^|]*\\b" + verb + "\\b"
		},
	} {
		text, err := os.ReadFile("../../../../" + path)
		require.NoError(t, err)
		for _, ability := range abilities {
			if ability == MakeServices && strings.HasPrefix(path, "deploy/") {
				continue // The manual says how to add it.
			}
			for _, right := range ability.rights {
				assert.True(t, regexp.MustCompile(row(right.Resource, right.Verb)).Match(text), "%s lacks %s", path, right)
			}
		}
	}
}

func TestAccess(t *testing.T) {
	access, err := Ask(t.Context(), &config.Runner{Kubernetes: config.Kubernetes{Namespace: "ci"}}, func(context.Context, string, []cluster.Right) ([]cluster.Right, error) {
		return cluster.Rights("", "pods", "watch"), nil
	})
	require.NoError(t, err)
	assert.True(t, access.Can(RunJobs))
	assert.False(t, access.Can(MakeBudgets), "the config has no use for it")
	assert.False(t, access.Can(WatchPods))
	assert.ErrorContains(t, access.Lack(WatchPods), "may not watch pods in namespace ci, so pods are polled")
}

func TestRightsThatAJobCanCallForAreChecked(t *testing.T) {
	refuseAll := func(_ context.Context, _ string, asked []cluster.Right) ([]cluster.Right, error) { return asked, nil }
	access, err := Ask(t.Context(), &config.Runner{}, refuseAll)
	require.NoError(t, err)
	assert.Equal(t, []*Ability{Attach, MakeServices}, access.Optional)
	assert.ErrorContains(t, access.Lack(Attach), "create pods/attach")
	assert.ErrorContains(t, access.Lack(MakeServices), "create services")

	access, err = Ask(t.Context(), &config.Runner{Environment: []string{"FF_KUBERNETES_HONOR_ENTRYPOINT=true"}}, refuseAll)
	require.NoError(t, err)
	assert.Contains(t, access.Wanted, Attach)
}
