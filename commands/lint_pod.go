package commands

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/planner"
	"github.com/podrunner/gitlab-runner/executors/kubernetes"
)

func samplePod(c *cli.Context, runner *config.Runner, variables job.Variables) (kubernetes.Sample, error) {
	return kubernetes.SamplePod(c.Context, kubernetes.WithSampleImage(runner), planner.Sample(variables, c.Duration("timeout")))
}

func printPods(c *cli.Context, cfg *config.Config, variables job.Variables) error {
	separator := ""
	for _, runner := range cfg.Runners {
		if cmp.Or(runner.Executor, "kubernetes") != "kubernetes" || cmp.Or(c.String("name"), runner.Name) != runner.Name {
			continue
		}
		sample, err := samplePod(c, runner, variables)
		if err != nil {
			return fmt.Errorf("no pod can be built for %s: %w", describeRunner(runner), err)
		}
		for _, warning := range sample.Warnings {
			logger(c).Warn(warning)
		}
		sample.Pod.APIVersion, sample.Pod.Kind = "v1", "Pod"
		hideSecrets(&sample.Pod.Spec)
		text, err := yaml.Marshal(sample.Pod)
		if err != nil {
			return err
		}
		fmt.Fprintf(c.App.Writer, "%s%s", separator, text)
		separator = "---\n"
	}
	if separator == "" {
		return errors.New("no runner with the kubernetes executor matches: 'gitlab-runner list' shows the runners")
	}
	return nil
}

var (
	secretName  = regexp.MustCompile(`(?i)token|passw|secret|credential|auth|(^|_)(key|pass|pwd)($|_)`)
	urlPassword = regexp.MustCompile(`://[^/\s]*@`)
)

// hideSecrets is for the variables that a patch writes into the pod. The
// config's other variables are in the job's Secret.
func hideSecrets(spec *corev1.PodSpec) {
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		for i, v := range container.Env {
			ours := v.Name == "CI_RUNNER_SHORT_TOKEN" || strings.HasPrefix(v.Name, "FF_")
			if v.Value != "" && !ours && (secretName.MatchString(v.Name) || urlPassword.MatchString(v.Value)) {
				container.Env[i].Value = "[MASKED]"
			}
		}
	}
}
