package config

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	inRunner     = "[[runners]]\n"
	inKubernetes = "[[runners]]\n[runners.kubernetes]\n"
	inPatch      = "[[runners]]\nfeature_flags.FF_USE_ADVANCED_POD_SPEC_CONFIGURATION = true\n[[runners.kubernetes.pod_spec]]\n"
)

func TestErrors(t *testing.T) {
	for _, test := range [][2]string{
		{`concurrent = "4"`, `1:1: concurrent must be an integer, not a string: write it without quotes`},
		{inKubernetes + `  cpu_limit = 2`, `3:3: runners.kubernetes.cpu_limit must be a string, not an integer: put it in quotes`},
		{inKubernetes + `privileged = "true"`, `3:1: runners.kubernetes.privileged must be true or false, not a string: write it without quotes`},
		{inKubernetes + `cap_add = "NET_ADMIN"`, `3:1: runners.kubernetes.cap_add must be a list, not a string: put it in [ ]`},
		{inKubernetes + `allowed_users = ["1", 2]`, `3:23: each element of runners.kubernetes.allowed_users must be a string, not an integer: put it in quotes`},
		{inRunner + `[runners.kubernetes.pod_spec]`, `2:21: runners.kubernetes.pod_spec must be a list of tables, not a table: open each with [[runners.kubernetes.pod_spec]], in double brackets`},
		{inRunner + `[[runners.cache]]`, `2:11: runners.cache must be a table, not a list: open it with [runners.cache], in single brackets`},
		{inRunner + `prepare_timeout = "5 minutes"`, `2:1: runners.prepare_timeout must be a duration with its unit, such as "90s" or "1h30m"`},
		{inKubernetes + `node_selector = {kubernetes.io = "a"}`, `3:18: runners.kubernetes.node_selector.kubernetes must be a string, not a table: put a name that has dots in quotes`},
		{inKubernetes + `pod_labels.spot = true`, `3:12: runners.kubernetes.pod_labels.spot must be a string, not a boolean: put it in quotes`},
		{inKubernetes + "[runners.kubernetes.node_selector]\npoll_timeout = 600", `4:1: runners.kubernetes.node_selector.poll_timeout must be a string, not an integer: as a setting it belongs in [runners.kubernetes], above that table's own tables`},
		{inKubernetes + `container_lifecycle.pre_stop.tcp_socket.port = 70000`, `3:41: runners.kubernetes.container_lifecycle.pre_stop.tcp_socket.port is out of range`},
		{inKubernetes + "image = 'a'\nImage = 'b'", `4:1: runners.kubernetes.image is written both as "Image" and, on line 3, as "image": spell it the same way throughout`},
		{inRunner + "[Runners.kubernetes]", `2:2: runners is written both as "Runners" and, on line 1, as "runners": spell it the same way throughout`},
		{inRunner + "feature_flags = {FF_TIMESTAMPS = true, ff_timestamps = false}", `2:40: runners.feature_flags holds "FF_TIMESTAMPS" twice, in different letter case: keep one`},
		{"a = 1\na = 2.5", `2:1: cannot be read as TOML: "a" is already defined on line 1`},
	} {
		config, _, err := Parse("f", []byte(test[0]))
		assert.Nil(t, config)
		assert.EqualError(t, err, "f:"+test[1])
	}
}

func TestLabelsHaveGitLabsLimit(t *testing.T) {
	var labels string
	for i := range maxLabels {
		labels += fmt.Sprintf("labels.l%d = 'v'\n", i)
	}
	_, _, err := Parse("f", []byte(labels))
	require.NoError(t, err)
	_, _, err = Parse("f", []byte(labels+"labels.more = 'v'"))
	assert.EqualError(t, err, "f:1:1: labels has over 32 entries, the most that GitLab takes")
}

func TestSyntaxErrorsNameTheCureAndNoSecret(t *testing.T) {
	for text, cure := range map[string]string{
		`token = glrt-hunter2`:        "if the value of token is text, put it in quotes",
		`token = “hunter2”`:           "curly quotes",
		"token =\u00a0'hunter2'":      "invisible character",
		`privileged = True`:           "in lower case",
		`image = {{ .Values.image }}`: "must be rendered first",
		"token = 'hunter2\xe9'":       "save the file as UTF-8",
		"# caf\xe9":                   "save the file as UTF-8",
		"a\x00=\x001\x00":             "save the file as UTF-8",
		"a = 1\rb = 2\n":              "lone carriage return",
	} {
		_, _, err := Parse("f", []byte(text))
		require.ErrorContains(t, err, cure)
		assert.Regexp(t, `^f:1:\d+: cannot be read as TOML: `, err.Error())
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestWarnings(t *testing.T) {
	for _, test := range [][2]string{
		{`concurent = 1`, `1:1: unknown top-level key "concurent" is ignored: did you mean "concurrent"?`},
		{inKubernetes + `serviceAccount = "a"`, `3:1: unknown key "serviceAccount" in [runners.kubernetes] is ignored: did you mean "service_account"?`},
		{inKubernetes + `executor = "kubernetes"`, `3:1: unknown key "executor" in [runners.kubernetes] is ignored: it belongs in [[runners]]`},
		{inKubernetes + `concurrent = 2`, `3:1: unknown key "concurrent" in [runners.kubernetes] is ignored: it belongs at the top of the file, above every table`},
		{inKubernetes + `cpus = "2"`, `3:1: unknown key "cpus" in [runners.kubernetes] is ignored: it was replaced by "cpu_limit"`},
		{inKubernetes + `pod_ephemeral_storage_limit = "1Gi"`, `3:1: unknown key "pod_ephemeral_storage_limit"`},
		{inRunner + "[runners.zebra.stripes]\na = 1\nb = 2", `2:10: unknown key "zebra" in [[runners]] is ignored`},
		{inRunner + `feature_flags.FF_TIMESTAMP = true`, `2:15: unknown feature flag "FF_TIMESTAMP" is ignored: did you mean "FF_TIMESTAMPS"?`},
		{inRunner + `feature_flags.FF_USE_JOB_ROUTER = true`, `2:15: FF_USE_JOB_ROUTER is not supported. The runner asks GitLab itself for jobs.`},
		{inRunner + `environment = ["FF_DISABLE_AUTOMATIC_TOKEN_ROTATION=1"]`, `2:16: FF_DISABLE_AUTOMATIC_TOKEN_ROTATION has no effect in environment`},
		{inKubernetes + `autoscaler.policy = [{idle_count = 1}]`, `3:1: runners.kubernetes.autoscaler is not supported. No placeholder pods are made.`},
		{inRunner + `monitoring.job_queuing_durations = [{threshold = "1m"}]`, `2:1: runners.monitoring is not supported.`},
		{inRunner + `experimental.boot_verify.enabled = true`, `2:1: runners.experimental is not supported.`},
		{`experimental.usage_logger.enabled = true`, `1:1: experimental is not supported.`},
		{inRunner + `shell = "pwsh"`, `2:1: runners.shell "pwsh" is not supported. No job is taken until it is bash or sh`},
		{inKubernetes + `node_selector."kubernetes.io/os" = "windows"`, `3:15: Windows nodes are not supported`},
		{`concurrent = 0`, `1:1: concurrent must be at least 1, which is used instead`},
		{inRunner + `url = "gitlab.com"`, `2:1: runners.url must be an address such as "https://gitlab.example.com"`},
		{inRunner + `environment = ["hunter2"]`, `2:16: runners.environment has an entry that is ignored: write it as NAME=value`},
		{inRunner + `prepare_timeout = 300`, `2:1: runners.prepare_timeout is a bare number, which means 300 nanoseconds: write "300s" for seconds`},
		{inKubernetes + `memory_limit = "2GB"`, `3:1: runners.kubernetes.memory_limit is "2GB", which is not a quantity such as "500m", "2" or "512Mi"`},
		{inKubernetes + "cpu_request = '1e999999999'\ncpu_limit = '1'", `3:1: runners.kubernetes.cpu_request is "1e999999999", which is not a quantity`},
		{inKubernetes + "helper_cpu_limit = '500m'\nhelper_cpu_request = '1'", `4:1: runners.kubernetes.helper_cpu_request (1) is above helper_cpu_limit (500m)`},
		{inKubernetes + `namespace_overwrite_allowed = "*"`, `3:1: runners.kubernetes.namespace_overwrite_allowed is not a regular expression`},
		{inKubernetes + `allowed_images = ["a/[b"]`, `3:19: runners.kubernetes.allowed_images holds "a/[b", which matches nothing`},
		{inKubernetes + `pull_policy = "IfNotPresent"`, `3:1: runners.kubernetes.pull_policy is "IfNotPresent", but must be one of: always, if-not-present, never`},
		{inKubernetes + `node_selector = "a=b"`, `3:1: runners.kubernetes.node_selector must be a table, not a string, and is ignored`},
		{inKubernetes + `node_selector = {"a=b" = "c"}`, `3:18: runners.kubernetes.node_selector has "a=b", which is no label`},
		{inKubernetes + `node_tolerations = {gpu = "true"}`, `3:21: runners.kubernetes.node_tolerations gives "gpu" the effect "true"`},
		{inKubernetes + `node_tolerations = {"a=b:NoSchedule" = ""}`, `3:21: runners.kubernetes.node_tolerations has "a=b:NoSchedule", which is no taint's key or key=value`},
		{inKubernetes + `pod_labels = {"a b" = "c"}`, `3:15: runners.kubernetes.pod_labels has "a b", which is no label`},
		{inKubernetes + `pod_annotations = {"a/b/c" = "d"}`, `3:20: runners.kubernetes.pod_annotations has "a/b/c", which is no annotation`},
		{inKubernetes + "[runners.kubernetes.pod_annotations]\ncpu_request = '1'", `4:1: "cpu_request" is taken as an entry of [runners.kubernetes.pod_annotations]: as a setting it belongs in [runners.kubernetes]`},
		{inKubernetes + `volumes.empty_dir = [{name = "a_b", mount_path = "/a"}]`, `3:23: runners.kubernetes.volumes.empty_dir.name is "a_b", so Kubernetes refuses the pod`},
		{inKubernetes + `workspaces = {storage_class = "fast"}`, `3:1: [runners.kubernetes.workspaces] has no size, so no job gets a workspace`},
		{inKubernetes + `workspaces = {size = "50"}`, `3:15: runners.kubernetes.workspaces.size is "50", so no job gets a workspace`},
		{inKubernetes + `workspaces = {size = "50GB"}`, `3:15: runners.kubernetes.workspaces.size is "50GB", so no job gets a workspace`},
		{inKubernetes + `workspaces = {max = -1, size = "1Gi"}`, `3:15: runners.kubernetes.workspaces.max is negative`},
		{inKubernetes + `workspaces = {max = 5000, size = "1Gi"}`, `3:15: runners.kubernetes.workspaces.max is over its limit, and 1000 is used instead`},
		{inKubernetes + `workspaces = {storage_class = "Fast SSD", size = "1Gi"}`, `3:15: runners.kubernetes.workspaces.storage_class is "Fast SSD", which no class can be named`},
		{inKubernetes + `namespace = "CI"`, `3:1: runners.kubernetes.namespace is "CI", so Kubernetes refuses the pod`},
		{inRunner + `request_concurrency = 1_000_000`, `2:1: runners.request_concurrency is over its limit, and 1000 is used instead`},
		{inKubernetes + `volumes.pvc = [{name = "a"}]`, `3:16: [[runners.kubernetes.volumes.pvc]] needs mount_path`},
		{inKubernetes + `services = [{alias = "db"}]`, `3:13: [[runners.kubernetes.services]] is ignored: put its image in name`},
		{inKubernetes + `pod_security_context.seccomp_profile.type = "Localhost"`, `3:22: [runners.kubernetes.pod_security_context.seccomp_profile] makes every job fail: the type Localhost needs localhost_profile`},
		{inKubernetes + `pod_spec = [{patch = "hostname: a"}]`, `3:1: the pod_spec patches are ignored while FF_USE_ADVANCED_POD_SPEC_CONFIGURATION is off`},
		{inPatch + `name = "p"`, `3:22: the pod_spec patch "p" changes nothing`},
		{inPatch + "patch = 'a'\npatch_path = 'b'", `3:22: the pod_spec patch has both patch and patch_path`},
		{inPatch + `patch = "a: [b"`, `4:1: the pod_spec patch is neither YAML nor JSON`},
		{inPatch + `patch = "[{op: add}]"`, `4:1: the pod_spec patch must hold fields of a pod's spec`},
		{inPatch + `patch = "hostNetwork: 3"`, `4:1: the pod_spec patch does not fit a pod's spec`},
		{inPatch + `patch = "containers: [{name: build, imagee: a}]"`, `4:1: the pod_spec patch has an unknown field "containers[0].imagee"`},
	} {
		config, warnings, err := Parse("f", []byte(test[0]))
		require.NoError(t, err, test[0])
		assert.NotNil(t, config)
		if assert.Len(t, warnings, 1, test[0]) {
			assert.Contains(t, warnings[0].String(), "f:"+test[1])
		}
	}
}

func TestNoWarnings(t *testing.T) {
	for _, text := range []string{
		"",
		"user = 'runner'\nsentry_dsn = ''\n[session_server]\nsession_timeout = 1800",
		inRunner + "[runners.docker]\nimage = 1\n[[runners.docker.services]]\n[runners.machine]\nIdleCount = 1",
		inRunner + "feature_flags = {FF_NETWORK_PER_BUILD = true, FF_USE_FASTZIP = false, FF_CONCRETE = false}",
		inKubernetes + "pull_policy = ''\ndns_policy = ''\ncpu_limit = ''\n[runners.kubernetes.autoscaler]\nmax_pause_pods = 0",
		inKubernetes + "cpu_request = '1000m'\ncpu_limit = '1'",
		inPatch + `patch = "containers: [{name: a, $patch: delete}]"`,
		inKubernetes + `pod_labels = {image = "a b", cpu_limit = "$KUBERNETES_CPU_LIMIT"}` + "\n" + `pod_annotations."Example.com/A" = "b c"`,
		inKubernetes + `node_tolerations = {"" = "", "a=" = "NoExecute"}` + "\n" + `volumes.pvc = [{name = "cache-$CI_CONCURRENT_ID", mount_path = "/a"}]`,
		inPatch + `patch_path = "comes-later.yaml"`,
		inRunner + "environment = ['FF_USE_ADVANCED_POD_SPEC_CONFIGURATION=true']\nkubernetes.pod_spec = [{patch = '[]', patch_type = 'json'}]",
	} {
		_, warnings, err := Parse("f", []byte(text))
		require.NoError(t, err, text)
		assert.Empty(t, warnings, text)
	}
}

func TestAFloodOfWarningsIsCutAndHidesNoError(t *testing.T) {
	var text strings.Builder
	for i := range 2 * maxProblems {
		fmt.Fprintf(&text, "key%d = 1\n", i)
	}
	_, warnings, err := Parse("f", []byte(text.String()+"concurrent = true"))
	assert.ErrorContains(t, err, "concurrent must be an integer")
	require.Len(t, warnings, maxProblems+1)
	assert.Contains(t, warnings[maxProblems].Message, "the rest are not listed")
}

func TestLintPlacesEveryProblemInOneRun(t *testing.T) {
	path := writeConfig(t, `concurrent = "1"
[[runners]]
  executor = "docker"
[[runners]]
  name = "incomplete"
  token = "a"
[[runners]]
  name = "patched"
  feature_flags.FF_USE_ADVANCED_POD_SPEC_CONFIGURATION = true
  [[runners.kubernetes.pod_spec]]
    patch_path = "/nowhere.yaml"
  [[runners.kubernetes.pod_spec]]
    patch = "hostname: a"
[[runners]]
  name = "template"
`)
	config, problems, err := Lint(path, func(runner *Runner) PodCheck {
		if runner.Name == "incomplete" {
			return PodCheck{}
		}
		failure := errors.New("it fails")
		return PodCheck{Patches: []error{failure, failure}, Pod: failure}
	})
	require.NoError(t, err)
	assert.Nil(t, config)
	var lines []string
	for _, problem := range problems {
		lines = append(lines, strings.TrimPrefix(problem.String(), path))
	}
	assert.Equal(t, []string{
		`:1:1: concurrent must be an integer, not a string: write it without quotes`,
		`:3:3: the executor "docker" is not supported. This entry takes no jobs: only kubernetes does`,
		`:4:3: [[runners]] needs url, the address of GitLab`,
		`:4:3: [[runners]] needs executor = "kubernetes"`,
		`:11:5: the pod_spec patch cannot be read: open /nowhere.yaml: no such file or directory`,
		`:13:5: the pod_spec patch cannot be applied: it fails`,
		`:14:3: a job would get no pod: it fails`,
	}, lines)
}
