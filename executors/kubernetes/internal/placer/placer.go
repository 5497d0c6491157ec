// Package placer creates and deletes a job's pod, and what goes with it: its Secret
// unless the job's record serves as that, Services, a budget and a namespace.
package placer

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/jobstore"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
)

const (
	// LogsAnnotation names the folder in which the helper says what stage the job is in.
	LogsAnnotation    = "podrunner.dev/logs"
	availabilityPause = 5 * time.Second
)

// ErrNoPod means that the pod which was only to be found is not there.
var ErrNoPod = errors.New("the job has no pod")

// Placer makes objects in the name of one holder. Its errors are of type *podstatus.Problem.
type Placer struct {
	Client         *cluster.Client
	Settings       *config.Kubernetes
	Runner, Holder string
}

// Placed is what a job has, even after an error.
type Placed struct {
	Pod           *corev1.Pod
	OwnsNamespace bool
}

// Create makes whatever the job lacks. It may be repeated, but not after an Unclear error.
func (p Placer) Create(ctx context.Context, j jobstore.Job, selfStart bool) (placed Placed, err error) {
	objects := j.Objects.Named(j.Suffix)
	if placed.OwnsNamespace, err = p.createNamespace(ctx, j, objects.Namespace); err != nil {
		return placed, err
	}
	if err := p.checkDependencies(ctx, j, objects.Pod); err != nil {
		return placed, err
	}
	if !j.ServesPod() {
		secret, err := p.secret(j)
		if err == nil {
			_, err = p.Client.PutSecret(ctx, secret)
		}
		if err := cluster.Ignore(err, apierrors.IsAlreadyExists); err != nil {
			return placed, p.problem("creating the Secret of the job's pod", err)
		}
	}
	p.Mark(&objects.Pod.ObjectMeta, j)
	if j.Workspace != nil {
		objects.MountWorkspace(*j.Workspace)
	}
	if selfStart {
		offerSelfStart(objects.Pod, objects.Dirs)
	}
	created, err := p.Client.Pods(objects.Pod.Namespace).Create(ctx, objects.Pod, metav1.CreateOptions{})
	if err != nil {
		return placed, p.problem("creating the job's pod", err)
	}
	placed.Pod = cluster.Slim(created)
	return placed, p.createCompanions(ctx, j, objects, created.UID)
}

// Find is Create for a pod that must not be created.
func (p Placer) Find(ctx context.Context, j jobstore.Job) (Placed, error) {
	placed, name := Placed{OwnsNamespace: j.OwnsNamespace}, j.PodName()
	found, err := p.Client.GetPod(ctx, name.Namespace, name.Name)
	switch {
	case err != nil:
		return placed, p.problem("reading the job's pod", err)
	case found.Gone:
		return placed, ErrNoPod
	}
	placed.Pod = found.Pod
	return placed, p.createCompanions(ctx, j, j.Objects.Named(j.Suffix), found.Pod.UID)
}

// DryRun returns the job's pod as admission would leave it, and makes nothing.
func (p Placer) DryRun(ctx context.Context, j jobstore.Job) (*corev1.Pod, error) {
	manifest := j.Objects.Named(j.Suffix).Pod
	p.Mark(&manifest.ObjectMeta, j)
	admitted, err := p.Client.Pods(manifest.Namespace).Create(ctx, manifest, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return admitted, p.problem("a dry run of the job's pod", err)
}

// Mark gives a pod the labels and annotations of its job.
func (p Placer) Mark(meta *metav1.ObjectMeta, j jobstore.Job) {
	jobstore.Mark(meta, p.Runner, p.Holder, j.Ticket)
	meta.Annotations[LogsAnnotation], meta.Annotations[pod.HomeAnnotation] = j.Objects.Dirs.Logs, p.Settings.EffectiveNamespace()
}

func (p Placer) problem(doing string, err error) error {
	if err == nil {
		return nil
	}
	return podstatus.OfCall(doing, err, p.Settings)
}

func (p Placer) createNamespace(ctx context.Context, j jobstore.Job, namespace *corev1.Namespace) (owned bool, err error) {
	if namespace == nil {
		return false, nil
	}
	jobstore.Mark(&namespace.ObjectMeta, p.Runner, p.Holder, j.Ticket)
	_, err = p.Client.Namespaces().Create(ctx, namespace, metav1.CreateOptions{})
	if err == nil || apierrors.IsAlreadyExists(err) && j.OwnsNamespace {
		return true, nil
	}
	problem := podstatus.OfCall("creating the job's namespace", err, p.Settings)
	return j.OwnsNamespace || problem.Unclear, problem
}

// checkDependencies is resource_availability_check_max_attempts.
func (p Placer) checkDependencies(ctx context.Context, j jobstore.Job, manifest *corev1.Pod) error {
	attempts := p.Settings.ResourceAvailabilityCheckMaxAttempts
	check := func(resource, name string) error {
		if attempts <= 0 || name == "" || name == j.Pod {
			return nil
		}
		what := fmt.Sprintf("%s/%s in namespace %s", resource, name, manifest.Namespace)
		err := p.Client.RESTClient().Get().Namespace(manifest.Namespace).Resource(resource).Name(name).Do(ctx).Error()
		if !apierrors.IsNotFound(err) {
			return p.problem("looking for "+what, err)
		}
		return &podstatus.Problem{
			Failure: job.Failf(job.ConfigurationError, "there is no %s", what),
			Wait:    podstatus.Wait{Cause: podstatus.Dependency, For: what}, MaxTries: attempts, Pause: availabilityPause,
		}
	}
	if err := check("serviceaccounts", manifest.Spec.ServiceAccountName); err != nil {
		return err
	}
	for _, secret := range manifest.Spec.ImagePullSecrets {
		if err := check("secrets", secret.Name); err != nil {
			return err
		}
	}
	return nil
}

func (p Placer) secretMeta(j jobstore.Job) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: j.PodName().Namespace, Name: j.Pod,
		Labels:      map[string]string{pod.RunnerLabel: p.Runner, pod.HolderLabel: p.Holder},
		Annotations: map[string]string{pod.HomeAnnotation: p.Settings.EffectiveNamespace()},
	}
}

func (p Placer) secret(j jobstore.Job) (*corev1.Secret, error) {
	data, err := j.PodData()
	return &corev1.Secret{ObjectMeta: p.secretMeta(j), Type: corev1.SecretTypeDockerConfigJson, Data: data}, err
}

// MarkClaimed gives a warm pod an empty Secret that goes with it. In a rollout, a replica of the
// first release would take a pod with no Secret for a leftover. The job does not depend on it.
func (p Placer) MarkClaimed(ctx context.Context, j jobstore.Job) {
	ctx, stop := context.WithTimeout(ctx, cluster.CallTimeout)
	defer stop()
	mark := &corev1.Secret{ObjectMeta: p.secretMeta(j)}
	mark.OwnerReferences = owner(j.Pod, j.PodUID)
	_, _ = p.Client.PutSecret(ctx, mark)
}

// BindSecret has the pod's own Secret go with the pod, and say whether that may start by itself.
func (p Placer) BindSecret(ctx context.Context, j jobstore.Job) error {
	secret, err := p.secret(j)
	if err == nil {
		secret.OwnerReferences = owner(j.Pod, j.PodUID)
		_, err = p.Client.Secrets(secret.Namespace).Update(ctx, secret, metav1.UpdateOptions{})
	}
	return p.problem("binding a Secret to the job's pod", err)
}

// createCompanions makes the objects that go with the pod by themselves.
func (p Placer) createCompanions(ctx context.Context, j jobstore.Job, objects *pod.Objects, uid types.UID) error {
	for _, service := range objects.Services {
		jobstore.Mark(&service.ObjectMeta, p.Runner, p.Holder, j.Ticket)
		service.OwnerReferences = owner(j.Pod, uid)
		_, err := p.Client.Services(objects.Pod.Namespace).Create(ctx, service, metav1.CreateOptions{})
		if err := cluster.Ignore(err, apierrors.IsAlreadyExists); err != nil {
			return p.companionProblem("creating the Service "+service.Name, err)
		}
	}
	if budget := objects.Budget; budget != nil {
		jobstore.Mark(&budget.ObjectMeta, p.Runner, p.Holder, j.Ticket)
		budget.OwnerReferences = owner(j.Pod, uid)
		_, err := p.Client.Policy.PodDisruptionBudgets(objects.Pod.Namespace).Create(ctx, budget, metav1.CreateOptions{})
		if err := cluster.Ignore(err, apierrors.IsAlreadyExists); err != nil {
			return p.companionProblem("creating the pod's disruption budget", err)
		}
	}
	return nil
}

// companionProblem keeps the next try from creating the pod again.
func (p Placer) companionProblem(doing string, err error) error {
	problem := podstatus.OfCall(doing, err, p.Settings)
	problem.Unclear = true
	return problem
}

func owner(name string, uid types.UID) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: name, UID: uid}}
}

// Delete removes a pod and then its own Secret, if it has one: the kubelet looks for the Secret of a pod that lives.
func (p Placer) Delete(ctx context.Context, name types.NamespacedName, hasSecret bool, graceSeconds int64) error {
	err := p.Client.Delete(ctx, cluster.Pods, name.Namespace, name.Name, metav1.DeleteOptions{GracePeriodSeconds: &graceSeconds})
	if err = cluster.Ignore(err, apierrors.IsNotFound); err == nil && hasSecret {
		err = p.Client.Delete(ctx, cluster.Secrets, name.Namespace, name.Name, metav1.DeleteOptions{})
	}
	return p.problem("deleting the pod "+name.Name, cluster.Ignore(err, apierrors.IsNotFound))
}

// DeleteNamespace is for one that the job owns.
func (p Placer) DeleteNamespace(ctx context.Context, name string) error {
	err := p.Client.Namespaces().Delete(ctx, name, metav1.DeleteOptions{})
	return p.problem("deleting the namespace "+name, cluster.Ignore(cluster.Ignore(err, apierrors.IsNotFound), apierrors.IsConflict))
}

// Grace is that of a pod whose job is over. It is short, since our containers exit when told.
func Grace(settings *config.Kubernetes) int64 {
	if configured := settings.CleanupGracePeriodSeconds; configured != nil {
		return *configured
	}
	return 1
}
