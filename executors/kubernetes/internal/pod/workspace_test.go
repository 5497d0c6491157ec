package pod

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/job"
)

func fetching(kubernetes string, variables ...string) scene {
	return scene{kubernetes: "workspaces.size = '1Gi'\n" + kubernetes, variables: append(variables, "GIT_STRATEGY=fetch", patchesOn)}
}

func TestAPodWithAWorkspace(t *testing.T) {
	s := fetching("")
	s.services = []job.Image{{Name: "redis"}}
	objects := s.build(t)
	require.True(t, objects.WantsWorkspace())
	assert.NotEmpty(t, objects.TempVolume)
	assert.True(t, objects.RunsBeforeHelper())
	assert.False(t, fetching("").build(t).RunsBeforeHelper())
	named := objects.Named("x")
	named.MountWorkspace(Workspace{Claim: "claim", Use: "use"})

	builds := corev1.VolumeMount{Name: WorkspaceVolume, MountPath: "/builds", SubPath: "builds"}
	for _, c := range named.Pod.Spec.Containers {
		want := []corev1.VolumeMount{builds}
		if c.Name == HelperContainer {
			want = append(want, corev1.VolumeMount{Name: WorkspaceVolume, MountPath: "/logs-podrunner/workspace"})
		}
		var got []corev1.VolumeMount
		for _, m := range c.VolumeMounts {
			if m.Name == WorkspaceVolume || m.Name == repoVolume {
				got = append(got, m)
			}
		}
		assert.Equal(t, want, got, c.Name)
	}
	source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "claim"}}
	assert.Contains(t, named.Pod.Spec.Volumes, corev1.Volume{Name: WorkspaceVolume, VolumeSource: source})
	assert.Equal(t, "use", named.Pod.Labels[WorkspaceLabel])
	assert.Equal(t, s.build(t).Pod, objects.Pod, "a later pod has none")
}

func TestANonRootHelperCanWriteItsWorkspace(t *testing.T) {
	for toml, want := range map[string]*int64{
		"":                                     nil,
		"pod_security_context.run_as_user = 0": nil,
		"build_container_security_context.run_as_user = 7":            nil,
		"pod_security_context = {run_as_user = 7, fs_group = 9}":      new(int64(9)),
		"pod_security_context = {run_as_user = 7, run_as_group = 8}":  new(int64(8)),
		"helper_container_security_context.run_as_user = 7":           new(int64(7)),
		"pod_security_context.run_as_non_root = true":                 new(int64(nobody)),
		patchEntry("strategic", "securityContext: {runAsUser: 1000}"): new(int64(1000)),
	} {
		named := fetching(toml).build(t).Named("x")
		named.MountWorkspace(Workspace{})
		assert.Equal(t, want, named.Pod.Spec.SecurityContext.FSGroup, toml)
		assert.Equal(t, corev1.FSGroupChangeOnRootMismatch, *named.Pod.Spec.SecurityContext.FSGroupChangePolicy, toml)
	}
}

func TestWhatKeepsAPodFromAWorkspace(t *testing.T) {
	for toml, want := range map[string]string{
		"volumes.pvc = [{name = 'own', mount_path = '/builds'}]":                                                       "mounts the volume own in builds_dir",
		"volumes.secret = [{name = 'own', mount_path = '/builds/group/keys'}]":                                         "mounts the volume own in builds_dir",
		"volumes.empty_dir = [{name = 'repo', mount_path = '/builds', medium = 'Memory'}]":                             "a volume of its own",
		patchEntry("strategic", "volumes: [{name: repo, emptyDir: null, hostPath: {path: /b}}]"):                       "a volume of its own",
		"volumes.pvc = [{name = 'own', mount_path = '/data'}]\npod_security_context.run_as_user = 7":                   "needs fs_group",
		"volumes.pvc = [{name = 'own', mount_path = '/data'}]\npod_security_context = {run_as_user = 7, fs_group = 7}": "",
		"namespace_per_job = true":                                     "namespace_per_job",
		"namespace_overwrite_allowed = '.*'":                           "has chosen another",
		"volumes.pvc = [{name = 'own', mount_path = '/builds-cache'}]": "",
	} {
		objects := fetching(toml, "KUBERNETES_NAMESPACE_OVERWRITE=team").build(t)
		assert.Equal(t, want == "", objects.WantsWorkspace(), toml)
		assert.Contains(t, objects.Workspace.Refusal, want, toml)
		assert.Equal(t, want != "" && want != "has chosen another", strings.Contains(objects.toldOperator(), "no workspace"), toml)
	}
}

func TestAWorkspaceFitsPodsOfTheSameNodesAndUser(t *testing.T) {
	fit := func(toml string) string { return fetching(toml).build(t).WorkspaceFit() }
	assert.Equal(t, fit(""), fit("memory_limit = '1Gi'\nimage = 'other'"))
	for _, toml := range []string{"node_selector = {pool = 'gpu'}", "node_tolerations = {spot = 'NoSchedule'}", "pod_security_context.run_as_user = 7"} {
		assert.NotEqual(t, fit(""), fit(toml), toml)
	}
}

func TestAJobThatFindsNoWorkspaceFitsAWarmPod(t *testing.T) {
	s := fetching("warm_pool.size = 1")
	jobs, err := s.build(t).Generic()
	require.NoError(t, err)
	s.variables = nil
	template, err := s.build(t).Generic()
	require.NoError(t, err)
	assert.Equal(t, template, jobs)
	assert.Empty(t, fetching("", "PODRUNNER_WORKSPACE=false").build(t).TempVolume)
}
