package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/planner"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/rbac"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/workspaces"
)

// examineWorkspaces is the part of Examine that the rights do not show. Jobs run whatever it finds.
func (e *executor) examineWorkspaces(ctx context.Context, access rbac.Access) []Finding {
	if !access.Can(rbac.KeepWorkspaces) {
		return nil
	}
	ctx, stop := context.WithTimeout(ctx, cluster.CallTimeout)
	defer stop()
	findings := []Finding{{Subject: "dry run of a pod with a workspace", Problem: e.tryWorkspacePod(ctx), Tolerable: true}}
	// Admission fills in the default class.
	claim, err := e.client.PersistentVolumeClaims(e.home).Create(ctx, workspaces.Manifest(e.settings.Workspaces, e.home, "doctor", 0),
		metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		err = fmt.Errorf("%w; no new workspace is made until the namespace's quota and limits allow it, or size is changed to suit", err)
	}
	findings = append(findings, Finding{Subject: "dry run of a workspace's claim", Problem: err, Tolerable: true})
	class := e.settings.Workspaces.StorageClass
	if err == nil && claim.Spec.StorageClassName != nil {
		class = *claim.Spec.StorageClassName
	}
	if err == nil || class != "" {
		findings = append(findings, e.examineClass(ctx, class))
	}
	return findings
}

func (e *executor) tryWorkspacePod(ctx context.Context) error {
	runner := *e.runner
	runner.Kubernetes.Workspaces.Projects = nil
	sample, err := SamplePod(ctx, &runner, planner.Sample(job.Variables{{Key: "GIT_STRATEGY", Value: "fetch", Public: true}}, time.Hour))
	if err != nil {
		return err
	}
	if refusal := sample.objects.Workspace.Refusal; refusal != "" {
		return fmt.Errorf("a plain job gets none, since %s; change that, or remove [runners.kubernetes.workspaces]", refusal)
	}
	objects := sample.objects.Named("sample")
	objects.MountWorkspace(pod.Workspace{Claim: "sample", Use: "sample"})
	return e.dryRun(ctx, objects.Pod).Problem
}

// examineClass needs a cluster-wide right that the runner does not, so it can do without.
func (e *executor) examineClass(ctx context.Context, name string) Finding {
	if name == "" {
		return Finding{Subject: "the workspaces' storage class", Problem: errors.New("the cluster has no default class; name one in storage_class")}
	}
	finding := Finding{Subject: "the workspaces' storage class " + name, Tolerable: true}
	class, err := e.client.Storage.StorageClasses().Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		finding.Problem, finding.Tolerable = errors.New("there is no such class; `kubectl get storageclass` lists them"), false
	case apierrors.IsForbidden(err) && e.hasBoundClaim(ctx, name):
		finding.Subject += ", which the runner may not read, has bound a claim in this namespace"
	case apierrors.IsForbidden(err):
		finding.Problem = fmt.Errorf("not checked: the runner may not read classes, and no claim in this namespace has a volume of it yet; try `kubectl get storageclass %s`", name)
	case err != nil:
		finding.Problem = err
	case class.VolumeBindingMode == nil || *class.VolumeBindingMode != storagev1.VolumeBindingWaitForFirstConsumer:
		finding.Problem = errors.New("it binds a claim before its pod has a node, perhaps in a zone with no room; prefer a class with volumeBindingMode: WaitForFirstConsumer")
	case class.ReclaimPolicy != nil && *class.ReclaimPolicy != corev1.PersistentVolumeReclaimDelete:
		finding.Problem = errors.New("it keeps the disks of deleted claims, which max does not count; prefer a class with reclaimPolicy: Delete")
	}
	return finding
}

func (e *executor) hasBoundClaim(ctx context.Context, class string) bool {
	claims, _ := e.client.ListClaims(ctx, e.home, "") // An error shows none.
	return slices.ContainsFunc(claims, func(c corev1.PersistentVolumeClaim) bool {
		return c.Status.Phase == corev1.ClaimBound && c.Spec.StorageClassName != nil && *c.Spec.StorageClassName == class
	})
}
