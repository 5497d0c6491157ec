package pod

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/job"
)

func TestCapabilities(t *testing.T) {
	type list = []corev1.Capability
	const own = "\nbuild_container_security_context.capabilities."
	for toml, want := range map[string]*corev1.Capabilities{
		`cap_add = ["NET_RAW"]`:                                {Add: list{"NET_RAW"}},
		"cap_add = [\"KILL\", \"BPF\"]\ncap_drop = [\"KILL\"]": {Add: list{"BPF"}, Drop: list{"KILL", "NET_RAW"}},
		`cap_add = ["BPF"]` + own + `drop = ["ALL"]`:           {Add: list{"BPF"}, Drop: list{"ALL"}},
		`cap_add = ["BPF"]` + own + `add = ["KILL"]`:           {Add: list{"KILL"}, Drop: list{"NET_RAW"}},
		own + `drop = []`:                                      nil,
	} {
		assert.Equal(t, want, scene{kubernetes: toml}.build(t).container(BuildContainer).SecurityContext.Capabilities, toml)
	}
}

func TestRunnerWideSettingsReachEveryContainer(t *testing.T) {
	objects := scene{
		kubernetes: "privileged = true\nallow_privilege_escalation = false" + patchEntry("strategic", "initContainers: [{name: init-permissions}]"),
		variables:  []string{patchesOn},
		services:   []job.Image{{Name: "db"}},
	}.build(t)

	for _, name := range []string{initPermissions, BuildContainer, HelperContainer, "svc-0"} {
		assert.Equal(t, &corev1.SecurityContext{
			Privileged: new(true), AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"NET_RAW"}},
		}, objects.container(name).SecurityContext, name)
	}
}

func TestRequestedUser(t *testing.T) {
	id := func(n int64) *int64 { return &n }
	for _, c := range []struct {
		toml        string
		request     job.User
		user, group *int64
		warning     string
	}{
		{"", "1000:2000", id(1000), id(2000), ""},
		{"", "$CI_JOB_ID", id(1), nil, ""},
		{"", "00:+0", nil, nil, "not among the runner's allowed_groups"},
		{"", "4294967296:-1", nil, nil, "must be a number"},
		{"", "root", nil, nil, "must be a number"},
		{`allowed_users = ["0"]`, "0:0", id(0), nil, "The group 0"},
		{`allowed_users = ["5"]`, "6:7", nil, id(7), "not among the runner's allowed_users"},
		{`pod_security_context.run_as_user = 5`, "6:7", nil, id(7), "the runner sets run_as_user = 5"},
		{`pod_security_context.run_as_user = 5`, "5", nil, nil, ""},
		{`build_container_security_context.run_as_group = 5`, "6:7", id(6), id(5), "the runner sets run_as_group = 5"},
	} {
		s := scene{kubernetes: c.toml}
		s.image.Options.Kubernetes.User = c.request
		objects := s.build(t)

		got := objects.container(BuildContainer).SecurityContext
		assert.Equal(t, []*int64{c.user, c.group}, []*int64{got.RunAsUser, got.RunAsGroup}, c.request)
		assert.Nil(t, objects.container(HelperContainer).SecurityContext.RunAsUser)
		assert.Equal(t, c.warning != "", objects.Warnings != nil, c.request)
		assert.Contains(t, objects.warned(), c.warning)
	}
}

func TestNoPodRunsWithoutItsProfile(t *testing.T) {
	for toml, want := range map[string]string{
		`pod_security_context.seccomp_profile.type = "Localhost"`:                    `seccomp_profile of type "Localhost" cannot be applied`,
		`pod_security_context.app_armor_profile.localhost_profile = "ci"`:            `app_armor_profile of type "" cannot be applied`,
		`build_container_security_context.app_armor_profile.type = "Strict"`:         `app_armor_profile of type "Strict" cannot be applied`,
		`helper_container_security_context.seccomp_profile.type = "runtime/default"`: `use RuntimeDefault`,
	} {
		scene{kubernetes: toml}.isRefused(t, want)
	}
}

func TestHarmlessMistakesInASecurityContextPass(t *testing.T) {
	objects := scene{kubernetes: `
		pod_security_context.app_armor_profile = {type = "runtimedefault", localhost_profile = "unused"}
		build_container_security_context.proc_mount = "some"`}.build(t)

	assert.Equal(t, &corev1.PodSecurityContext{AppArmorProfile: &corev1.AppArmorProfile{Type: "RuntimeDefault"}}, objects.Pod.Spec.SecurityContext)
	assert.Nil(t, objects.container(BuildContainer).SecurityContext.ProcMount)
	assert.Len(t, objects.ForOperator, 1)
}
