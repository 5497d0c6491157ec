package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/common/planner"
	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
)

// Finding is the outcome of one check.
type Finding struct {
	Subject string
	// Problem, if any, names its cure.
	Problem error
	// Tolerable problems do not keep jobs from running.
	Tolerable bool
	// Optional ones are tolerable, and matter only to a job that asks for more than the config does.
	Optional bool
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
	for _, ability := range a.Optional {
		findings = append(findings, Finding{Subject: "right to " + ability.Name, Problem: a.Lack(ability), Tolerable: true, Optional: true})
	}
	findings = append(findings, e.examineSizing(ctx, a)...)
	findings = append(findings, e.examineWorkspaces(ctx, a)...)
	sample, err := SamplePod(ctx, e.runner, planner.Sample(nil, time.Hour))
	if err != nil {
		return append(findings, Finding{Subject: dryRunSubject, Problem: err})
	}
	findings = append(findings, Finding{Subject: "settings for pods", Problem: CheckEntry(ctx, e.runner)})
	if sample.objects.Namespace != nil {
		sample.Pod.Namespace = e.home // the job's own does not exist yet
	}
	return append(findings, e.jobsAccount(ctx, sample.Pod), e.dryRun(ctx, sample.Pod))
}

// jobsAccount fails if one job could read the Secrets that hold every other job's variables.
func (e *executor) jobsAccount(ctx context.Context, sample *corev1.Pod) Finding {
	account := pod.Account(sample)
	finding := Finding{Subject: fmt.Sprintf("the jobs' service account %s cannot read Secrets", account)}
	ctx, stop := context.WithTimeout(ctx, cluster.CallTimeout)
	defer stop()
	reads, err := true, error(nil) // as the runner's own can
	if account != cluster.OwnAccount(e.settings) {
		reads, err = e.client.ReadsSecrets(ctx, account)
	}
	switch {
	case err != nil:
		finding.Problem, finding.Tolerable = fmt.Errorf("not known: %w; grant create on localsubjectaccessreviews.authorization.k8s.io", err), true
	case reads:
		finding.Problem = errors.New("it can read Secrets, which hold the variables of all running jobs; name an account without that right in service_account")
	}
	return finding
}

const dryRunSubject = "dry run of a job's pod"

// dryRun has admission and quota judge the sample's pod.
func (e *executor) dryRun(ctx context.Context, sample *corev1.Pod) Finding {
	finding := Finding{Subject: dryRunSubject}
	ctx, stop := context.WithTimeout(ctx, cluster.CallTimeout)
	defer stop()
	_, err := e.client.Pods(sample.Namespace).Create(ctx, sample, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err == nil {
		return finding
	}
	cure := "change [runners.kubernetes] to suit; `gitlab-runner lint --pod` shows the pod"
	switch delay := podstatus.Delay(err); {
	case delay.Cause == podstatus.Quota:
		cure = "jobs will wait for room; raise the quota, or lower the pod's requests and limits"
	case delay.Cause != "":
		cure = "jobs will wait until that is fixed"
	case podstatus.RightRefused(err):
		cure = "grant that in the runner's Role"
	case apierrors.IsNotFound(err):
		cure = "create it, or correct its name in [runners.kubernetes]"
	}
	finding.Problem = fmt.Errorf("%w; %s", err, cure)
	return finding
}
