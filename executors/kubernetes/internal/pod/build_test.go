package pod

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"pgregory.net/rapid"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/boot"
)

func TestWhatIsUnsetIsAbsent(t *testing.T) {
	objects := scene{kubernetes: `
		namespace = ""
		cpu_limit = "0"
		pull_policy = ""
		[runners.kubernetes.affinity]
		[runners.kubernetes.dns_config]
		[runners.kubernetes.pod_security_context]
		[runners.kubernetes.container_lifecycle]
		[runners.kubernetes.node_selector]
		[runners.kubernetes.volumes]`}.build(t)
	objects.container(BuildContainer).Env = nil

	emptyDir := corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
	security := &corev1.SecurityContext{Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"NET_RAW"}}}
	assert.Equal(t, corev1.PodSpec{
		RestartPolicy: corev1.RestartPolicyNever, DNSPolicy: corev1.DNSClusterFirst, ActiveDeadlineSeconds: new(int64(61)),
		Containers: []corev1.Container{
			{
				Name: "build", Image: "alpine", Command: verbatim(boot.BuildCommand(objects.Dirs)), Stdin: true, SecurityContext: security,
				TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
				VolumeMounts:             []corev1.VolumeMount{{Name: "scripts", MountPath: "/scripts-podrunner", ReadOnly: true}, {Name: "repo", MountPath: "/builds"}},
			},
			{
				Name: "helper", Image: helperRepository + ":v19.3.0", Command: verbatim(boot.HelperCommand(objects.Dirs)), Stdin: true, SecurityContext: security,
				TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
				VolumeMounts: []corev1.VolumeMount{
					{Name: "scripts", MountPath: "/scripts-podrunner"}, {Name: "logs", MountPath: "/logs-podrunner"},
					{Name: "repo", MountPath: "/builds"}, {Name: "podrunner-plan", MountPath: "/plan-podrunner", ReadOnly: true},
				},
			},
		},
		Volumes: []corev1.Volume{
			{Name: "repo", VolumeSource: emptyDir}, {Name: "scripts", VolumeSource: emptyDir}, {Name: "logs", VolumeSource: emptyDir},
			{Name: "podrunner-plan", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{
				SecretName: stem, Items: []corev1.KeyToPath{{Key: "plan", Path: "plan"}, {Key: "start", Path: "start"}},
				DefaultMode: new(int32(0o444)),
			}}},
		},
	}, objects.Pod.Spec)
	assert.Equal(t, "default", objects.Pod.Namespace)
	assert.Equal(t, map[string][]byte{".dockerconfigjson": []byte(`{"auths":{}}`)}, objects.SecretData)
	assert.True(t, objects.Namespace == nil && objects.Budget == nil && objects.Services == nil && objects.Warnings == nil)
}

func TestDeadline(t *testing.T) {
	const flag = "FF_USE_POD_ACTIVE_DEADLINE_SECONDS"
	on, off := []string{flag + "=true"}, []string{flag + "=false"}
	environmentOff := `environment = ["` + flag + `=false"]`
	for _, c := range []struct {
		scene
		want *int64
		note string
	}{
		{scene{}, new(int64(61)), "activeDeadlineSeconds=61, the job's timeout + 1 (" + flag + " is on, from the default)"},
		{scene{variables: off}, nil, "none (" + flag + " is off, from the job's variables)"},
		{scene{runner: environmentOff}, nil, "is off, from the runner's environment"},
		{scene{runner: environmentOff, variables: on}, new(int64(61)), "is on, from the job's variables"},
		{scene{runner: "feature_flags." + flag + " = true", variables: off}, new(int64(61)), "is on, from [runners.feature_flags]"},
		{scene{runner: "feature_flags." + flag + " = false", variables: on}, nil, "is off, from [runners.feature_flags]"},
		{scene{runner: environmentOff, variables: []string{flag + "=maybe"}}, new(int64(61)), "is on, from the default"},
		{scene{edit: func(p *job.Payload) { p.Runner.TimeoutSeconds = 0 }}, new(int64(7201)), "activeDeadlineSeconds=7201"},
		{scene{variables: []string{"CI_JOB_TIMEOUT=9999"}}, new(int64(61)), "activeDeadlineSeconds=61"},
		{scene{kubernetes: patchEntry("merge", "activeDeadlineSeconds: 9"), variables: []string{patchesOn}}, new(int64(9)), "=9, from a pod_spec patch"},
		{scene{kubernetes: patchEntry("merge", "activeDeadlineSeconds: null"), variables: []string{patchesOn}}, nil, "none, as a pod_spec patch"},
	} {
		objects := c.build(t)
		assert.Equal(t, c.want, objects.Pod.Spec.ActiveDeadlineSeconds, c.note)
		require.Len(t, objects.Notes, 1)
		assert.Contains(t, objects.Notes[0], c.note)
	}
}

func TestEntrypoint(t *testing.T) {
	honour := []string{"FF_KUBERNETES_HONOR_ENTRYPOINT=true"}
	agent := verbatim(boot.BuildCommand(dirs(&config.Kubernetes{})))
	for name, c := range map[string]struct {
		scene
		command, args []string
		warning       string
	}{
		"the job's, flag off": {scene{image: job.Image{Entrypoint: []string{"/init"}}}, agent, nil, "image:entrypoint is not used"},
		"cleared, flag off":   {scene{image: job.Image{Entrypoint: []string{""}}}, agent, nil, ""},
		"the image's":         {scene{variables: honour}, nil, agent, ""},
		"the job's":           {scene{variables: honour, image: job.Image{Entrypoint: []string{"/init"}}}, []string{"/init"}, agent, ""},
		"cleared":             {scene{variables: honour, image: job.Image{Entrypoint: []string{""}}}, agent, nil, ""},
	} {
		t.Run(name, func(t *testing.T) {
			objects := c.build(t)
			assert.Equal(t, c.command, objects.container(BuildContainer).Command)
			assert.Equal(t, c.args, objects.container(BuildContainer).Args)
			assert.Equal(t, c.args != nil, objects.AgentOnStdin)
			assert.Equal(t, c.warning != "", objects.Warnings != nil)
			assert.Contains(t, objects.warned(), c.warning)
		})
	}
}

func TestTheHelpersEntrypoint(t *testing.T) {
	objects := scene{variables: []string{"FF_KUBERNETES_HONOR_ENTRYPOINT=true"}}.build(t)
	helper := objects.container(HelperContainer)
	assert.Empty(t, helper.Command)
	assert.Equal(t, verbatim(boot.HelperCommand(objects.Dirs)), helper.Args)
	assert.Equal(t, objects.container(BuildContainer).Env, helper.Env)
	assert.True(t, objects.HelperOnStdin)
}

func TestProblemsComeTogether(t *testing.T) {
	s := scene{kubernetes: `memory_limit = "lots"` + "\n" + `node_selector."kubernetes.io/os" = "windows"`}
	s.isRefused(t, "Windows nodes are not supported")
	s.isRefused(t, `the runner's memory_limit, "lots", is not a quantity`)
}

func TestTheJobsAddressHoldsNoLogin(t *testing.T) {
	runner, spec := scene{}.plan(t)
	runner.URL = "https://proxy:hunter2@gitlab.example.com/ci/"
	objects, err := Build(runner, spec, Files{})
	assert.NoError(t, err)
	assert.Equal(t, "https://gitlab.example.com/"+spec.Ticket.Project+"/-/jobs/1", objects.Pod.Annotations["job.runner.gitlab.com/url"])
}

func TestUnknownDNSPolicyWarns(t *testing.T) {
	objects := scene{kubernetes: `dns_policy = "elsewhere"`}.build(t)
	assert.Equal(t, corev1.DNSClusterFirst, objects.Pod.Spec.DNSPolicy)
	assert.Contains(t, objects.toldOperator(), `dns_policy "elsewhere"`)
}

func TestAnyNameIsValid(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		runner := &config.Runner{Token: rapid.String().Draw(t, "token")}
		ticket := job.Ticket{ProjectID: rapid.Int64Min(0).Draw(t, "project"), Slot: job.Slot{Project: rapid.IntMin(0).Draw(t, "slot")}}
		require.Empty(t, content.IsDNS1123Label(NameStem(runner, ticket)+"-12345678"))
	})
}

func FuzzLabelValue(f *testing.F) {
	f.Add("-feature/é_")
	f.Add(strings.Repeat("a", 62) + "/b")
	f.Fuzz(func(t *testing.T, text string) {
		value := labelValue(text)
		assert.Empty(t, content.IsLabelValue(value))
		if len(content.IsLabelValue(text)) == 0 {
			assert.Equal(t, text, value)
		}
	})
}

func TestAPodOutlastsItsNodeForNodeTimeout(t *testing.T) {
	assert.Empty(t, scene{}.build(t).Pod.Spec.Tolerations)
	tolerations := scene{kubernetes: `node_timeout = "20m"`}.build(t).Pod.Spec.Tolerations
	require.Len(t, tolerations, 2)
	assert.Equal(t, corev1.Toleration{Key: corev1.TaintNodeUnreachable, Operator: "Exists", Effect: "NoExecute", TolerationSeconds: new(int64(1200))}, tolerations[1])
}
