package commands

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/planner"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/pod"
)

// podTrial is the making of a sample job's pod.
type podTrial struct {
	config.Trial
	objects  *pod.Objects
	warnings []string
}

func tryPod(c *cli.Context, runner *config.Runner, variables job.Variables) (trial podTrial) {
	// A runner with no default image is fine: its jobs name theirs.
	sampled := *runner
	sampled.Kubernetes.Image = cmp.Or(runner.Kubernetes.Image, "the-image-of-the-job")
	payload := planner.Sample(variables, c.Duration("timeout"))
	planned, err := planner.Build(c.Context, planner.Input{Runner: &sampled, Payload: payload, Taken: time.Now()})
	if trial.Pod = err; err != nil {
		return trial
	}
	// A patch that cannot be read is an error of Build and CheckPatches too.
	files, _ := pod.ReadFiles(&sampled)
	trial.Patches = pod.CheckPatches(&sampled, planned.Spec, files)
	if trial.objects, trial.Pod = pod.Build(&sampled, planned.Spec, files); trial.Pod == nil {
		trial.warnings = slices.Concat(planned.Warnings, trial.objects.Warnings)
	}
	return trial
}

func printPods(c *cli.Context, cfg *config.Config, variables job.Variables) error {
	separator := ""
	for _, runner := range cfg.Runners {
		if cmp.Or(runner.Executor, "kubernetes") != "kubernetes" || cmp.Or(c.String("name"), runner.Name) != runner.Name {
			continue
		}
		trial := tryPod(c, runner, variables)
		if trial.Pod != nil {
			return fmt.Errorf("%s gives the job no pod: %w", describeRunner(runner), trial.Pod)
		}
		for _, warning := range trial.warnings {
			logger(c).Warn(warning)
		}
		sample := trial.objects.Named("sample").Pod
		sample.APIVersion, sample.Kind = "v1", "Pod"
		hideSecrets(&sample.Spec)
		text, err := yaml.Marshal(sample)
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
