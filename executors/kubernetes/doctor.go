package kubernetes

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/common/planner"
	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
)

// Finding is the outcome of one check.
type Finding struct {
	Subject string
	// Problem, if any, names its cure.
	Problem error
	// Tolerable problems do not keep jobs from running.
	Tolerable bool
}

// Examine checks that the cluster would run a sample job. It changes nothing.
func Examine(ctx context.Context, options executors.Options) []Finding {
	e, err := newExecutor(options)
	if err != nil {
		return []Finding{{Subject: "executor", Problem: err}}
	}
	a, err := e.askAccess(ctx)
	findings := []Finding{{Subject: "cluster " + e.client.Host(), Problem: err}}
	if err != nil {
		return findings
	}
	for _, ability := range a.Wanted {
		findings = append(findings, Finding{Subject: "right to " + ability.Name, Problem: a.Lack(ability), Tolerable: !ability.Vital})
	}
	return append(findings, e.dryRun(ctx))
}

// dryRun has admission and quota judge the sample's pod.
func (e *executor) dryRun(ctx context.Context) Finding {
	finding := Finding{Subject: "dry run of a job's pod"}
	sample, err := SamplePod(ctx, e.runner, planner.Sample(nil, time.Hour))
	if err != nil {
		finding.Problem = err
		return finding
	}
	pod := sample.Pod
	if sample.objects.Namespace != nil {
		pod.Namespace = e.home // the job's own does not exist yet
	}
	ctx, stop := context.WithTimeout(ctx, cluster.CallTimeout)
	defer stop()
	if _, err = e.client.Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}); err == nil {
		return finding
	}
	cure := "change [runners.kubernetes] to suit; `gitlab-runner lint --pod` shows the pod"
	switch delay := podstatus.Delay(err); {
	case delay.Cause == podstatus.Quota:
		cure = "jobs will wait for room; raise the quota, or lower the pod's requests and limits"
	case delay.Cause != "":
		cure = "jobs will wait until that is mended"
	case podstatus.RightRefused(err):
		cure = "grant that in the runner's Role"
	case apierrors.IsNotFound(err):
		cure = "create it, or correct its name in [runners.kubernetes]"
	}
	finding.Problem = fmt.Errorf("%w; %s", err, cure)
	return finding
}
