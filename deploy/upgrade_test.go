//go:build controlplane && linux

package deploy_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/test/controlplane"
	"github.com/podrunner/gitlab-runner/test/programs"
)

func TestMain(m *testing.M) {
	controlplane.Isolate(programs.Helm, programs.Git)
	m.Run()
}

// firstChart is that of the first release, from git's history.
func firstChart(t *testing.T) string {
	dir := t.TempDir()
	output, err := exec.Command("sh", "-ec", `cd ..; "$0" archive 8976177 deploy/runner | tar x -C "$1"`, programs.Git.Path(t), dir).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return filepath.Join(dir, "deploy/runner")
}

func TestAnUpgradeKeepsTheNamespacesThatHaveJobs(t *testing.T) {
	t.Parallel()
	plane := controlplane.New(t, controlplane.Options{})
	ctx, core := t.Context(), plane.Client.CoreV1()
	home, err := plane.NewNamespace(ctx, "home")
	require.NoError(t, err)
	other, err := plane.NewNamespace(ctx, "other")
	require.NoError(t, err)
	_, err = core.ServiceAccounts("default").Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}, metav1.CreateOptions{})
	require.NoError(t, err)
	deployments := plane.Client.AppsV1().Deployments(home)

	run := func(values string, args ...string) string {
		cmd := exec.Command(programs.Helm.Path(t), append(args, "--namespace", home)...)
		cmd.Env, cmd.Stdin = []string{"HOME=" + t.TempDir(), "KUBECONFIG=" + plane.Kubeconfig}, strings.NewReader(values)
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
		return string(output)
	}
	// upgrade returns what the runner is told, once it has checked that the Roles are there and in the current namespace.
	upgrade := func(current, values string, flags ...string) (previous string) {
		run(values+"\nrbac: {create: true}", append([]string{"upgrade", "ci", "./runner", "--values=-"}, flags...)...)
		deployment, err := deployments.Get(ctx, "ci-gitlab-runner", metav1.GetOptions{})
		require.NoError(t, err)
		for _, variable := range deployment.Spec.Template.Spec.Containers[0].Env {
			if variable.Name == "PREVIOUS_NAMESPACES" {
				previous = variable.Value
			}
		}
		bindings, err := plane.Client.RbacV1().RoleBindings("").List(ctx, metav1.ListOptions{LabelSelector: "release=ci"})
		require.NoError(t, err)
		var granted []string
		for _, binding := range bindings.Items {
			granted = append(granted, binding.Namespace)
		}
		assert.ElementsMatch(t, strings.Fields(current+" "+strings.ReplaceAll(previous, ",", " ")), granted)
		return previous
	}
	rollOut := func() {
		deployment, err := deployments.Get(ctx, "ci-gitlab-runner", metav1.GetOptions{})
		require.NoError(t, err)
		deployment.Status = appsv1.DeploymentStatus{ObservedGeneration: deployment.Generation, Replicas: 1, UpdatedReplicas: 1}
		_, err = deployments.UpdateStatus(ctx, deployment, metav1.UpdateOptions{})
		require.NoError(t, err)
	}

	unnamed, named := withConfig("config", "[[runners]]"), withConfig("config", "[[runners]]\nkubernetes.namespace = '"+other+"'")
	run(unnamed+"rbac: {create: true}", "install", "ci", firstChart(t), "--values=-")
	assert.Equal(t, "default", upgrade(home, "", "--reuse-values"), "where the first release put jobs")
	assert.Contains(t, run("", "get", "hooks", "ci"), "drain --uninstall")
	assert.Equal(t, "default", upgrade(home, unnamed), "while the old pod may take jobs")

	record := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "record", Labels: map[string]string{"podrunner.dev/job": "1"}}}
	_, err = core.Secrets("default").Create(ctx, record, metav1.CreateOptions{})
	require.NoError(t, err)
	rollOut()
	assert.Equal(t, home+",default", upgrade(other, named), "the one that it leaves, and the one with a job")

	require.NoError(t, core.Secrets("default").Delete(ctx, record.Name, metav1.DeleteOptions{}))
	rollOut()
	assert.Empty(t, upgrade(other, named))
}
