package kubernetes

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/boot"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/diagnosis"
)

// The annotations by which a job's pod and Secret describe it.
const (
	nameAnnotation     = "podrunner.dev/job-name"
	projectAnnotation  = "podrunner.dev/project"
	takenAnnotation    = "podrunner.dev/taken"
	deadlineAnnotation = "podrunner.dev/deadline"
	logsAnnotation     = "podrunner.dev/logs"
)

const parallelQuestions = 16

// annotations adds ours to those that the config and the job asked for.
func (r *run) annotations(theirs map[string]string) map[string]string {
	ticket, all := r.record.Ticket, map[string]string{}
	maps.Copy(all, theirs)
	all[nameAnnotation], all[projectAnnotation] = ticket.Name, ticket.Project
	all[takenAnnotation] = ticket.Taken.UTC().Format(time.RFC3339)
	all[deadlineAnnotation] = ticket.Deadline().UTC().Format(time.RFC3339)
	all[logsAnnotation] = r.record.Objects.Dirs.Logs
	return all
}

// Job is a running job, as the cluster shows it.
type Job struct {
	ID        int64     `json:"id"`
	Name      string    `json:"name"`
	Project   string    `json:"project"`
	Stage     string    `json:"stage"`
	Namespace string    `json:"namespace"`
	Pod       string    `json:"pod"`
	Node      string    `json:"node"`
	Taken     time.Time `json:"taken"`
	Deadline  time.Time `json:"deadline"`
}

// Jobs lists the jobs that any Podrunner has where these settings put theirs.
func Jobs(ctx context.Context, settings *config.Kubernetes) ([]Job, error) {
	client, err := cluster.Connect(settings)
	if err != nil {
		return nil, err
	}
	listing, stop := context.WithTimeout(ctx, cluster.CallTimeout)
	defer stop()
	namespace, ofJobs := settings.EffectiveNamespace(), metav1.ListOptions{LabelSelector: jobLabel}
	if settings.NamespacePerJob || settings.NamespaceOverwriteAllowed != "" {
		namespace = metav1.NamespaceAll
	}
	pods, err := client.Pods(namespace).List(listing, ofJobs)
	if apierrors.IsForbidden(err) && namespace == metav1.NamespaceAll && !settings.NamespacePerJob {
		namespace = settings.EffectiveNamespace()
		pods, err = client.Pods(namespace).List(listing, ofJobs)
	}
	if err != nil {
		return nil, fmt.Errorf("listing the jobs' pods at %s: %w", client.Host(), err)
	}
	secrets, err := client.Metadata.Resource(secretsResource).Namespace(namespace).List(listing, ofJobs)
	if apierrors.IsForbidden(err) {
		secrets, err = &metav1.PartialObjectMetadataList{}, nil // only jobs that wait for their pod are missed
	}
	if err != nil {
		return nil, fmt.Errorf("listing the jobs' Secrets at %s: %w", client.Host(), err)
	}

	jobs := make([]Job, len(pods.Items))
	var questions errgroup.Group
	questions.SetLimit(parallelQuestions)
	for i, pod := range pods.Items {
		questions.Go(func() error {
			jobs[i] = describe(pod.ObjectMeta, stageOf(ctx, client, &pod))
			jobs[i].Pod, jobs[i].Node = pod.Name, pod.Spec.NodeName
			return nil
		})
	}
	_ = questions.Wait()
	for _, secret := range secrets.Items {
		if !slices.ContainsFunc(jobs, func(j Job) bool { return j.Pod == secret.Name }) {
			jobs = append(jobs, describe(secret.ObjectMeta, "waiting"))
		}
	}
	slices.SortFunc(jobs, func(a, b Job) int { return cmp.Compare(a.ID, b.ID) })
	return jobs, nil
}

func describe(meta metav1.ObjectMeta, stage string) Job {
	job := Job{Name: meta.Annotations[nameAnnotation], Project: meta.Annotations[projectAnnotation], Stage: stage, Namespace: meta.Namespace}
	job.ID, _ = strconv.ParseInt(meta.Labels[jobLabel], 10, 64)
	job.Taken, _ = time.Parse(time.RFC3339, meta.Annotations[takenAnnotation])
	job.Deadline, _ = time.Parse(time.RFC3339, meta.Annotations[deadlineAnnotation])
	return job
}

// stageOf asks the pod itself: writing each stage to the API server would cost every job a dozen calls.
func stageOf(ctx context.Context, client *cluster.Client, pod *corev1.Pod) string {
	switch {
	case diagnosis.Over(pod):
		return "ended"
	case !diagnosis.Started(pod):
		return "pending"
	}
	ctx, stop := context.WithTimeout(ctx, extrasTimeout)
	defer stop()
	helper := cluster.Container{Namespace: pod.Namespace, Pod: pod.Name, Name: diagnosis.Helper}
	stream, err := client.Open(ctx, helper, boot.StageCommand(wire.Dirs{Logs: pod.Annotations[logsAnnotation]}))
	if err != nil {
		return "unknown"
	}
	context.AfterFunc(ctx, func() { _ = stream.Close() })
	stage, err := bufio.NewReader(stream).ReadSlice('\n')
	if err != nil {
		return "unknown"
	}
	return cmp.Or(strings.TrimSpace(string(stage)), "pending")
}
