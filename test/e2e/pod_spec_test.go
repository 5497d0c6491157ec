//go:build e2e && linux

package e2e

import (
	"fmt"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/test/gitlab"
	"github.com/podrunner/gitlab-runner/test/harness"
	"github.com/podrunner/gitlab-runner/test/images"
)

func TestPodIsRestrictedReadOnlyAndOfAnyUser(t *testing.T) {
	t.Parallel()
	harness.EachHelper(t, func(t *testing.T, helper harness.Helper) {
		s := harness.New(t, harness.Options{Helper: helper})
		namespaces := s.Client.CoreV1().Namespaces()
		namespace, err := namespaces.Get(t.Context(), s.Namespace, metav1.GetOptions{})
		require.NoError(t, err)
		metav1.SetMetaDataLabel(&namespace.ObjectMeta, "pod-security.kubernetes.io/enforce", "restricted")
		_, err = namespaces.Update(t.Context(), namespace, metav1.UpdateOptions{})
		require.NoError(t, err)

		// As OpenShift gives it: a uid with no name and no home.
		config := `pod_security_context = {run_as_non_root = true, run_as_user = 1000670000, seccomp_profile.type = "RuntimeDefault"}` + "\n"
		for _, container := range []string{"build", "helper", "service"} {
			config += container + `_container_security_context = {allow_privilege_escalation = false, read_only_root_filesystem = true, capabilities.drop = ["ALL"]}` + "\n"
		}
		s.Start(harness.Config{Kubernetes: config})
		j := s.Queue(gitlab.JobSpec{
			Checkout:  true,
			Variables: job.Variables{{Key: "FILE", Value: "in a file\n", File: true}},
			Script:    []string{`cat README "$FILE"`, "echo more >> README", `echo "uid $(id -u)"`, "touch /tmp/a 2>/dev/null || echo read-only"},
			Edit: func(p *job.Payload) {
				p.Services = []job.Image{{Name: images.Alpine, Command: []string{"sleep", "600"}}}
				p.Artifacts = []job.Artifact{{Paths: []string{"README"}, Type: "archive", Format: "zip"}}
			},
		}).Wait(t)

		assert.Equal(t, "success", j.Outcome())
		harness.Printed(t, j, "first", "in a file", "uid 1000670000", "read-only")
		assert.NotEmpty(t, j.Artifact("archive").Data)
	})
}

func TestPodPatchesAndOverwrites(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	s.Start(harness.Config{
		Runner: `environment = ["FF_USE_ADVANCED_POD_SPEC_CONFIGURATION=true"]`,
		Kubernetes: `
memory_limit_overwrite_max_allowed = "256Mi"
pod_labels_overwrite_allowed = "^team="
volumes.empty_dir = [{name = "shared", mount_path = "/shared/$CI_PROJECT_NAME"}]
[[runners.kubernetes.pod_spec]]
patch = '''
initContainers:
- {name: init-permissions, command: [sh, -c, "echo from init > /shared/app/note"]}
containers:
- name: build
  env:
  - {name: LIMIT, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}
  - {name: TEAM, valueFrom: {fieldRef: {fieldPath: "metadata.labels['team']"}}}'''
[[runners.kubernetes.pod_spec]]
patch_type = "merge"
patch = "hostname: merged"
[[runners.kubernetes.pod_spec]]
patch_type = "json"
patch = '[{"op": "add", "path": "/containers/0/env/-", "value": {"name": "BY_INDEX", "value": "yes"}}]'`,
	})
	overwrite := func(memory string) *gitlab.Job {
		return s.Queue(gitlab.JobSpec{
			Script: []string{gitlab.Mark("start"), `echo "$LIMIT $TEAM $(hostname) $BY_INDEX $(cat /shared/app/note)"`},
			Variables: job.Variables{
				{Key: "KUBERNETES_MEMORY_LIMIT", Value: memory, Public: true},
				{Key: "KUBERNETES_POD_LABELS_1", Value: "team=$CI_PROJECT_NAMESPACE", Public: true},
			},
		})
	}
	within, above := overwrite("200Mi"), overwrite("1Gi")

	harness.Printed(t, within.Wait(t), "200 group merged yes from init")
	assert.Equal(t, "runner_configuration_error", above.Wait(t).Outcome())
	assert.Contains(t, above.Log(), `KUBERNETES_MEMORY_LIMIT="1Gi" is above the runner's memory_limit_overwrite_max_allowed, 256Mi`)
	assert.Empty(t, above.Marks())
}

func TestPodHonoursEntrypoints(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	s.Start(harness.Config{Runner: "feature_flags.FF_KUBERNETES_HONOR_ENTRYPOINT = true"})
	withEntrypoint := func(script string) string {
		image, err := images.Derive(t.Context(), images.Alpine, images.Additions{
			Configure: func(c *v1.Config) { c.Entrypoint = []string{"/bin/sh", "-c", script, "entrypoint"} },
		})
		require.NoError(t, err)
		return image
	}
	script := []string{`echo "set by $SET_BY"`}

	jobs := map[string]*gitlab.Job{
		"a wrapper in app": s.Queue(gitlab.JobSpec{Script: script, Image: withEntrypoint(`export SET_BY="a wrapper in $CI_PROJECT_NAME"; exec "$@"`)}),
		"a shell":          s.Queue(gitlab.JobSpec{Script: script, Image: withEntrypoint(`export SET_BY="a shell"; exec sh`)}),
		"the job": s.Queue(gitlab.JobSpec{Script: script, Image: images.Entrypoint, Edit: func(p *job.Payload) {
			p.Image.Entrypoint = []string{"env", "SET_BY=the job"}
		}}),
	}

	for who, j := range jobs {
		assert.Equal(t, "success", j.Wait(t).Outcome(), who)
		harness.Printed(t, j, fmt.Sprint("set by ", who))
	}
}
