package kubernetes

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/planner"
)

// WithSampleImage gives an image to a runner that leaves it to its jobs.
func WithSampleImage(runner *config.Runner) *config.Runner {
	sampled := *runner
	sampled.Kubernetes.Image = cmp.Or(runner.Kubernetes.Image, "the-image-of-the-job")
	return &sampled
}

// CheckEntry says why an entry must take no jobs, if so: it would fail all of them, or all of one kind. It makes no call.
func CheckEntry(ctx context.Context, runner *config.Runner) error {
	if err := runner.Kubernetes.Sizing.Check(); err != nil {
		return err
	}
	if checkPods(ctx, runner, nil) == nil {
		return nil
	}
	return checkPods(ctx, runner, expectedVariables(runner))
}

func checkPods(ctx context.Context, runner *config.Runner, variables job.Variables) error {
	runner = WithSampleImage(runner)
	k := &runner.Kubernetes
	sample, err := SamplePod(ctx, runner, planner.Sample(variables, time.Hour))
	if err != nil {
		return err
	}
	if faults := refusals(sample.Pod); len(faults) > 0 {
		return fmt.Errorf("the cluster would refuse the pod, which `gitlab-runner lint --pod` shows: %w", faults.ToAggregate())
	}
	if faults := refusals(sample.objects.ForRerun(k, time.Hour).Pod); len(faults) > 0 && k.Rerun.Max > 0 {
		return fmt.Errorf("the cluster would refuse the pod of a rerun, so correct [runners.kubernetes.rerun]: %w", faults.ToAggregate())
	}
	// allowed_services does not govern the config's own. Patches are left out, since they may count on the containers' positions.
	k.Services, k.PodSpec = []config.Service{{Name: "the-image-of-a-service"}}, nil
	_, err = SamplePod(ctx, runner, planner.Sample(variables, time.Hour))
	return err
}

var reference = regexp.MustCompile(`\$\{?(\w+)`)

// expectedVariables are those that the settings refer to and leave to the jobs. Their value serves as a name and as a number.
func expectedVariables(runner *config.Runner) (variables job.Variables) {
	text, _ := json.Marshal(runner.Kubernetes) // It holds only plain values.
	for _, match := range reference.FindAllStringSubmatch(string(text)+strings.Join(runner.Environment, " "), -1) {
		if _, set := runner.LookupEnvironment(match[1]); !set {
			variables = append(variables, job.Variable{Key: match[1], Value: "1", Public: true})
		}
	}
	return variables
}

var taintEffects = []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute, ""}

// refusals are the faults in a config's own text that every API server finds.
func refusals(pod *corev1.Pod) field.ErrorList {
	metadata, spec := field.NewPath("metadata"), field.NewPath("spec")
	faults := slices.Concat(
		metavalidation.ValidateLabels(pod.Labels, metadata.Child("labels")),
		apivalidation.ValidateAnnotations(pod.Annotations, metadata.Child("annotations")),
		metavalidation.ValidateLabels(pod.Spec.NodeSelector, spec.Child("nodeSelector")),
	)
	for i, toleration := range pod.Spec.Tolerations {
		path := spec.Child("tolerations").Index(i)
		if toleration.Key != "" {
			faults = append(faults, metavalidation.ValidateLabels(map[string]string{toleration.Key: toleration.Value}, path)...)
		}
		if !slices.Contains(taintEffects, toleration.Effect) {
			faults = append(faults, field.NotSupported(path.Child("effect"), toleration.Effect, taintEffects))
		}
	}
	for i, volume := range pod.Spec.Volumes {
		for _, fault := range validation.IsDNS1123Label(volume.Name) {
			faults = append(faults, field.Invalid(spec.Child("volumes").Index(i).Child("name"), volume.Name, fault))
		}
	}
	// The faults of maps come in no order.
	slices.SortFunc(faults, func(a, b *field.Error) int { return strings.Compare(a.Error(), b.Error()) })
	return faults
}
