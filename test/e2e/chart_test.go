//go:build e2e && linux

package e2e

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/test/cluster"
	"github.com/podrunner/gitlab-runner/test/gitlab"
	"github.com/podrunner/gitlab-runner/test/harness"
	"github.com/podrunner/gitlab-runner/test/programs"
)

// A chartEnv is a namespace for the runner itself, apart from the Env's, in which its jobs run.
type chartEnv struct {
	*harness.Env
	t         *testing.T
	namespace string
}

func newChartEnv(t *testing.T, options harness.Options) chartEnv {
	s := harness.New(t, options)
	namespace, err := s.Cluster.NewNamespace(t.Context(), "chart")
	require.NoError(t, err)
	site := chartEnv{Env: s, t: t, namespace: namespace}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(site.kubectl("get", "events"), site.kubectl("logs", "--selector=app", "--all-containers", "--ignore-errors", "--tail=60"))
		}
		assert.NoError(t, s.Client.CoreV1().Namespaces().Delete(context.WithoutCancel(t.Context()), namespace, metav1.DeleteOptions{}))
	})
	site.kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
	return site
}

func (c chartEnv) flags() []string {
	return []string{"--kubeconfig", c.Cluster.Kubeconfig, "--namespace", c.namespace}
}

func (c chartEnv) kubectl(args ...string) string {
	c.t.Helper()
	return harness.RunProgram(c.t, "", programs.Kubectl.Path(c.t), append(c.flags(), args...)...)
}

func (c chartEnv) helm(values string, args ...string) string {
	c.t.Helper()
	return harness.RunProgram(c.t, values, programs.Helm.Path(c.t), append(c.flags(), args...)...)
}

// release installs or upgrades the chart, and returns the one pod that is left once it has rolled out.
func (c chartEnv) release(values string) (notes string, pod corev1.Pod) {
	c.t.Helper()
	notes = c.helm(values, "upgrade", "--install", "ci", "deploy/runner", "--values=-")
	c.kubectl("rollout", "status", "deployment/ci-gitlab-runner", "--timeout", harness.Patience.String())
	harness.Await(c.t, "the last release's pod to go", func() bool {
		pods, err := c.Client.CoreV1().Pods(c.namespace).List(c.t.Context(), metav1.ListOptions{})
		require.NoError(c.t, err)
		pod = pods.Items[0]
		return len(pods.Items) == 1
	})
	return notes, pod
}

func TestChart(t *testing.T) {
	// Built before the test turns parallel, as it takes every core.
	runnerImage, helperImage := harness.BuildImage(t, "podrunner", "gitlab-runner"), harness.BuildImage(t, "podrunner-helper", "podrunner-helper")
	t.Parallel()
	t.Run("an upgrade fails no job", func(t *testing.T) {
		t.Parallel()
		checkUpgrade(t, runnerImage, helperImage)
	})
	t.Run("a bad config, another namespace, a new token and an uninstall fail none", func(t *testing.T) {
		t.Parallel()
		checkOperations(t, runnerImage, helperImage)
	})
	t.Run("the image serves GitLab's chart", func(t *testing.T) {
		t.Parallel()
		checkImageInGitLabsChart(t, runnerImage)
	})
}

// checkOperations follows one release from its install to its removal, with a job running at each step.
func checkOperations(t *testing.T, runnerImage, helperImage string) {
	site := newChartEnv(t, harness.Options{})
	first, second := site.Namespace, site.TeamNamespace()
	values := func(namespace, token, more string) string {
		return fmt.Sprintf(`
image: %s
gitlabUrl: %s
runnerRegistrationToken: %s
concurrent: "4"
checkInterval: 1
rbac: {create: true}
preEntrypointScript: |
  echo 'environment = ["FROM_SCRIPT=yes"]' >/tmp/line
  sed -i '/^\[\[runners/r /tmp/line' ~/.gitlab-runner/config.toml
runners:
  jobNamespace: %s
  config: |
    [[runners]]
      [runners.kubernetes]
        image = "alpine"
        helper_image = %q
        warm_pool.size = 1
        %s
`, runnerImage, site.GitLab.URL, token, namespace, helperImage, more)
	}
	gated := func() (*gitlab.Job, func()) {
		gate, open := site.Gate()
		return site.Script(gitlab.Mark("start"), gate, `echo "script: $FROM_SCRIPT"`).Reached(t, "start"), open
	}
	class, _ := site.OfferDisks(1)
	site.release(values(first, gitlab.RunnerToken, fmt.Sprintf(`workspaces = {storage_class = %q, size = "1Gi"}`, class)))
	assert.Contains(t, site.Queue(gitlab.JobSpec{Checkout: true, Script: []string{"true"}}).Wait(t).Log(), "Using workspace")
	moved, finishMoved := gated()

	site.helm(values(second, gitlab.RunnerToken, `memory_limit = "2GB"`), "upgrade", "ci", "deploy/runner", "--values=-")
	harness.Await(t, "the new pod to refuse its config", func() bool {
		return strings.Contains(site.kubectl("logs", "--selector=app", "--ignore-errors", "--tail=-1"), "Taking no jobs, as the config would fail them")
	})
	assert.Equal(t, "success", site.Script("true").Wait(t).Outcome(), "by the old pod")

	_, pod := site.release(values(second, gitlab.RunnerToken, ""))
	assert.Contains(t, site.kubectl("exec", pod.Name, "--", "gitlab-runner", "jobs"), fmt.Sprint(moved.ID))
	finishMoved()
	assert.Equal(t, "success", moved.Wait(t).Outcome())
	harness.Printed(t, moved, "script: yes")

	const nextToken = "glrt-the-next-token"
	site.GitLab.SetToken(1, nextToken)
	site.helm(values(second, nextToken, ""), "upgrade", "ci", "deploy/runner", "--values=-", "--set=runners.previousNamespaces={"+first+"}")
	// A change of the pod has the kubelet renew its volumes at once.
	renewals := 0
	last := site.Script(gitlab.Mark("start"), "sleep 12")
	harness.Await(t, "a job under the new token", func() bool {
		renewals++
		site.kubectl("annotate", "pod", pod.Name, "--overwrite", fmt.Sprint("renewals=", renewals))
		return last.Status() != "pending"
	})
	assert.Equal(t, pod.Name+" 0", site.kubectl("get", "pods", "--output=jsonpath={.items[*].metadata.name} {..containerStatuses[*].restartCount}"))

	assert.Len(t, site.Claims(), 1, "it outlasts its setting")
	site.helm("", "uninstall", "ci")
	assert.Equal(t, "success", last.Outcome())
	harness.Await(t, "the workspace to go", func() bool { return len(site.Claims()) == 0 })
	for _, namespace := range []string{first, second} {
		site.AwaitEmpty(namespace)
		assert.NotContains(t, site.kubectl("get", "leases,secrets", "--namespace", namespace), "podrunner")
	}
}

func checkUpgrade(t *testing.T, runnerImage, helperImage string) {
	site := newChartEnv(t, harness.Options{GitLab: gitlab.Options{TLS: true, TokenLifetime: time.Hour}})
	for name, data := range map[string]map[string]string{
		"token":     {"runner-token": gitlab.RunnerToken + "\n"},
		"authority": {cluster.NodeIP + ".crt": string(site.GitLab.CA)},
		"cache":     {"accesskey": "key", "secretkey": `it's "$secret"`, "gcs-private-key": `two\nlines`},
	} {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: data}
		_, err := site.Client.CoreV1().Secrets(site.namespace).Create(t.Context(), secret, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	values := fmt.Sprintf(`
image: %s
gitlabUrl: %s
certsSecretName: authority
checkInterval: 1
unregisterRunners: true
terminationGracePeriodSeconds: 3600
rbac: {create: true}
runners:
  secret: token
  cache: {secretName: cache}
  config: |
    [[runners]]
      [runners.kubernetes]
        namespace = %q
        image = "alpine"
`, runnerImage, site.GitLab.URL, site.Namespace)

	notes, first := site.release(values)
	assert.Contains(t, notes, "no effect in this chart: unregisterRunners")
	role, err := site.Client.RbacV1().Roles(site.Namespace).Get(t.Context(), "ci-gitlab-runner", metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, harness.SmallestRole(), role.Rules, "the Role that all other tests run under")
	written, _, err := config.Parse("config.toml", []byte(site.kubectl("exec", first.Name, "-c", "runner", "--", "sh", "-c", `cat "$CONFIG_FILE"`)))
	require.NoError(t, err)
	assert.Empty(t, written.Runners[0].FeatureFlags, "tokens rotate")
	cache := written.Runners[0].Cache
	assert.Equal(t, []string{"key", `it's "$secret"`, "two\nlines"}, []string{cache.S3.AccessKey, cache.S3.SecretKey, cache.GCS.PrivateKey})

	gate, open := site.Gate()
	counting := site.Queue(gitlab.JobSpec{Checkout: true, Script: []string{
		"cat README",
		"{ " + gate + " && touch opened; } &",
		`i=0; until [ -e opened ]; do i=$((i+1)); echo "tick $i"; sleep 0.2; done; echo "counted $i"`,
	}})
	site.AwaitLog(counting, "tick 1\n")
	assert.EqualValues(t, 601, *site.Pod(counting).Spec.ActiveDeadlineSeconds)

	// The next pod is given a token that GitLab has ended.
	site.kubectl("exec", first.Name, "--", "sh", "-c", "gitlab-runner reset-token --all-runners | grep -q 'new token'")
	require.NotEqual(t, gitlab.RunnerToken, site.GitLab.Runners()[0].Token)

	// Were the stop a drain, the old pod would stay for as long as the gate is shut.
	_, second := site.release(values + fmt.Sprintf("        helper_image = %q\n", helperImage))
	require.NotEqual(t, first.Name, second.Name)
	open()

	assert.Equal(t, "success", counting.Wait(t).Outcome())
	ticks := slices.DeleteFunc(counting.Lines(), func(line string) bool { return !strings.HasPrefix(line, "tick ") })
	for i, tick := range ticks {
		require.Equal(t, fmt.Sprint("tick ", i+1), tick)
	}
	harness.Printed(t, counting, "first", fmt.Sprint("counted ", len(ticks)))
	assert.Zero(t, site.GitLab.Calls(gitlab.Unregister)+site.GitLab.Calls(gitlab.UnregisterManager))

	later := site.Script("sleep 1")
	assert.Equal(t, helperImage, site.Pod(later).Spec.Containers[1].Image)
	assert.Equal(t, "success", later.Wait(t).Outcome())
	site.AwaitClean(slices.DeleteFunc(site.Leftovers(), func(name string) bool { return !strings.HasPrefix(name, "secrets/podrunner-tokens-") })...)
	site.kubectl("exec", second.Name, "-c", "runner", "--", "gitlab-runner", "doctor")
}

// checkImageInGitLabsChart starts and probes the image by the paths that GitLab's chart names, and stops it as the kubelet does.
func checkImageInGitLabsChart(t *testing.T, image string) {
	site := newChartEnv(t, harness.Options{})
	harness.RunProgram(t, fmt.Sprintf(`
apiVersion: v1
kind: Pod
metadata: {name: theirs, labels: {app: theirs}}
spec:
  terminationGracePeriodSeconds: 3600
  securityContext: {runAsUser: 100, fsGroup: 65533, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
  volumes: [{name: config, emptyDir: {}}]
  containers:
    - name: runner
      image: %s
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      volumeMounts: [{name: config, mountPath: /home/gitlab-runner/.gitlab-runner}]
      env:
        - {name: CI_SERVER_URL, value: %q}
        - {name: CI_SERVER_TOKEN, value: %q}
        - {name: RUNNER_EXECUTOR, value: kubernetes}
      command:
        - /usr/bin/dumb-init
        - --
        - /bin/bash
        - -ec
        - /entrypoint register --non-interactive; exec /entrypoint run --user=gitlab-runner --working-directory=/home/gitlab-runner
      readinessProbe: {exec: {command: [/usr/bin/pgrep, "gitlab.*runner"]}, periodSeconds: 1, timeoutSeconds: 30}
      lifecycle: {preStop: {exec: {command: [/entrypoint, unregister, --all-runners]}}}
`, image, site.GitLab.URL, gitlab.RunnerToken), programs.Kubectl.Path(t), append(site.flags(), "create", "--filename=-")...)
	site.kubectl("wait", "pod/theirs", "--for=condition=Ready", "--timeout", harness.Patience.String())
	harness.Await(t, "the runner to start", func() bool { return strings.Contains(site.kubectl("logs", "theirs"), "Podrunner starts") })
	assert.Regexp(t, "is (alive|valid)", site.kubectl("exec", "theirs", "--", "gitlab-runner", "verify", "--url="+site.GitLab.URL))

	log, err := site.Client.CoreV1().Pods(site.namespace).GetLogs("theirs", &corev1.PodLogOptions{Follow: true}).Stream(t.Context())
	require.NoError(t, err)
	defer log.Close()
	site.kubectl("delete", "pod/theirs", "--timeout", harness.Patience.String())
	text, err := io.ReadAll(log)
	require.NoError(t, err)
	assert.Contains(t, string(text), "SIGQUIT")
	assert.Equal(t, 1, site.GitLab.Calls(gitlab.UnregisterManager))
}
