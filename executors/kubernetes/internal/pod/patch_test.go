package pod

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/config"
)

func patched(entries string) scene { return scene{kubernetes: entries, variables: []string{patchesOn}} }

func TestPatchesNeedTheirFlag(t *testing.T) {
	objects := scene{kubernetes: patchEntry("merge", "hostname: a")}.build(t)
	assert.Empty(t, objects.Pod.Spec.Hostname)
	assert.Contains(t, objects.warned(), "FF_USE_ADVANCED_POD_SPEC_CONFIGURATION is off, from the default")
}

func TestPatchesApplyInOrderAndAreNotExpanded(t *testing.T) {
	objects := patched(patchEntry("merge", "hostname: first\nsubdomain: $CI_JOB_ID") + patchEntry("", "") +
		patchEntry("json", `{"op": "replace", "path": "/hostname", "value": "second"}`)).build(t)

	assert.Equal(t, []string{"second", "$CI_JOB_ID"}, []string{objects.Pod.Spec.Hostname, objects.Pod.Spec.Subdomain})
	assert.Empty(t, objects.Warnings)
}

func TestPatchesSeeGitLabRunnersPositions(t *testing.T) {
	objects := patched(`volumes.empty_dir = [{name = "own", mount_path = "/own"}]` + patchEntry("json", `
- {op: test, path: /volumes/1/name, value: repo}
- {op: add, path: /containers/0/volumeMounts/2/readOnly, value: true}
- {op: add, path: /affinity/nodeAffinity, value: {}}`)).build(t)

	assert.Equal(t, corev1.VolumeMount{Name: "own", MountPath: "/own", ReadOnly: true}, objects.container(BuildContainer).VolumeMounts[1])
	assert.NotNil(t, objects.Pod.Spec.Affinity.NodeAffinity)
}

func TestReplaceSetsAFieldThatIsUnset(t *testing.T) {
	objects := patched(patchEntry("json", `
- {op: replace, path: /terminationGracePeriodSeconds, value: 60}
- {op: replace, path: /containers/1/imagePullPolicy, value: Never}
- {op: replace, path: /volumes/0, value: {name: repo, emptyDir: {medium: Memory}}}`)).build(t)

	assert.Equal(t, new(int64(60)), objects.Pod.Spec.TerminationGracePeriodSeconds)
	assert.Equal(t, corev1.PullNever, objects.container(HelperContainer).ImagePullPolicy)
	assert.Equal(t, corev1.StorageMediumMemory, objects.Pod.Spec.Volumes[0].EmptyDir.Medium)
	assert.Equal(t, scriptsVolume, objects.Pod.Spec.Volumes[1].Name)
}

func TestPatchForAContainerThatIsNotThereWarns(t *testing.T) {
	s := patched(patchEntry("strategic", "containers: [{name: biuld, workingDir: /}]"))
	assert.Contains(t, s.build(t).toldOperator(), `no container of that name, and the patch gives it no image: "biuld"`)
	runner, spec := s.plan(t)
	assert.ErrorIs(t, CheckPatches(runner, spec, Files{})[0], errNoImage)
}

func TestPatchReplacesAPrivateVariable(t *testing.T) {
	s := patched(patchEntry("strategic", "containers: [{name: build, env: [{name: PROXY, value: patched}]}]"))
	s.runner = `environment = ["PROXY=private"]`
	assert.Equal(t, []corev1.EnvVar{{Name: "PROXY", Value: "patched"}}, envOf(s.build(t).container(BuildContainer), "PROXY"))
}

func TestInitContainersExistOnlyWhenAddressed(t *testing.T) {
	byIndex := patchEntry("json", `[{"op": "add", "path": "/initContainers/0/workingDir", "value": "/"}]`)
	for _, c := range []struct {
		scene
		want []string
	}{
		{patched(patchEntry("strategic", "initContainers: [{name: own, image: a}]")), []string{"own"}},
		{patched(patchEntry("json", `[{"op": "add", "path": "/initContainers/-", "value": {"name": "own"}}]`)), []string{"own"}},
		{patched(patchEntry("strategic", "initContainers: [{name: init-permissions}]")), []string{initPermissions}},
		{patched(byIndex), []string{initPermissions}},
		{scene{kubernetes: byIndex, variables: []string{patchesOn, "FF_DISABLE_UMASK_FOR_KUBERNETES_EXECUTOR=1"}}, []string{initCollector, initPermissions}},
		{scene{kubernetes: `pod_annotations."container.apparmor.security.beta.kubernetes.io/init-permissions" = "unconfined"`}, []string{initPermissions}},
	} {
		assert.Equal(t, c.want, containerNames(c.build(t).Pod.Spec.InitContainers), c.kubernetes)
	}
}

func TestBadPatches(t *testing.T) {
	for want, entry := range map[string]string{
		"yaml: line 1":                  patchEntry("merge", "a: ["),
		`set patch_type = "json"`:       patchEntry("strategic", "[{op: add}]"),
		"none of strategic, merge and":  patchEntry("other", "a: b"),
		"hostname of type string":       patchEntry("merge", "hostname: [a]"),
		"/containers/7":                 patchEntry("json", `[{"op": "remove", "path": "/containers/7"}]`),
		"a container with no name":      patchEntry("json", `[{"op": "add", "path": "/containers/7/image", "value": "a"}]`),
		"/volumes/7":                    patchEntry("json", `[{"op": "replace", "path": "/volumes/7", "value": {}}]`),
		"exceeding the limit":           patchEntry("json", "["+strings.Repeat(`{"op": "copy", "from": "/containers", "path": "/containers/-"},`, 24)+"]"),
		"both patch and patch_path":     patchEntry("merge", "a: b") + `patch_path = "a"`,
		"does not contain declared mer": patchEntry("strategic", "containers: [{image: a}]"),
	} {
		patched(entry).isRefused(t, `the runner's pod_spec patch 1 ("p") cannot be applied`)
		patched(entry).isRefused(t, want)

		runner, spec := scene{kubernetes: patchEntry("merge", "hostname: a") + entry}.plan(t)
		errs := CheckPatches(runner, spec, Files{})
		require.Len(t, errs, 2)
		assert.NoError(t, errs[0])
		assert.ErrorContains(t, errs[1], want)
	}
	patched(patchEntry("merge", "containers: [{name: build}]")).isRefused(t, "use a strategic one")
}

func TestUnknownFieldInAPatchWarns(t *testing.T) {
	objects := patched(patchEntry("strategic", "hostname: a\nhostnme: b")).build(t)
	assert.Equal(t, "a", objects.Pod.Spec.Hostname)
	assert.Contains(t, objects.toldOperator(), `no such field: "hostnme"`)
}

func TestPatchFiles(t *testing.T) {
	path := filepath.Join(t.TempDir(), "patch.yaml")
	s := patched("pod_spec = [{patch_path = '" + path + "'}]")
	runner, _ := s.plan(t)

	var err error
	s.files, err = ReadFiles(runner)
	require.NoError(t, err, "the runner itself has patches off")
	s.isRefused(t, "no such file")
	runner.Environment = []string{patchesOn}
	_, err = ReadFiles(runner)
	require.ErrorContains(t, err, path)

	require.NoError(t, os.WriteFile(path, make([]byte, maxFileSize+1), 0o600))
	_, err = ReadFiles(runner)
	require.ErrorContains(t, err, "larger than 1 MiB")

	require.NoError(t, os.WriteFile(path, []byte("\ufeffhostname: a\r\n"), 0o600))
	s.files, err = ReadFiles(runner)
	require.NoError(t, err)
	assert.Equal(t, "a", s.build(t).Pod.Spec.Hostname)
}

func FuzzPatch(f *testing.F) {
	f.Add(uint8(0), "containers: [{name: build, $patch: delete}]")
	f.Add(uint8(1), `{"volumes": null}`)
	f.Add(uint8(2), `[{"op": "move", "from": "/containers/0", "path": "/initContainers/0"}]`)
	runner, spec := patched("").plan(f)
	f.Fuzz(func(t *testing.T, kind uint8, text string) {
		runner.Kubernetes.PodSpec = []config.PodSpecPatch{{Patch: text, PatchType: []string{strategicPatch, mergePatch, jsonPatch}[kind%3]}}
		objects, err := Build(runner, spec, Files{})
		if problem := CheckPatches(runner, spec, Files{})[0]; problem != nil && !errors.Is(problem, errUnknownField) && !errors.Is(problem, errNoImage) {
			require.Error(t, err)
		}
		if err == nil {
			require.Contains(t, objects.container(HelperContainer).VolumeMounts, corev1.VolumeMount{Name: planVolume, MountPath: objects.Dirs.Plan, ReadOnly: true})
		}
	})
}
