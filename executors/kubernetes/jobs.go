package kubernetes

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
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
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/jobstore"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/placer"
	jobpod "github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
)

const (
	parallelQuestions = 16
	questionTimeout   = 5 * time.Second
)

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
	namespace, ofJobs := settings.EffectiveNamespace(), metav1.ListOptions{LabelSelector: jobpod.JobLabel}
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
	secrets, err := client.List(listing, cluster.Secrets, namespace, ofJobs.LabelSelector)
	if apierrors.IsForbidden(err) {
		secrets, err = nil, nil // only jobs that wait for their pod are missed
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
	for _, secret := range secrets {
		record, _ := jobstore.EntryOf(secret)
		if !slices.ContainsFunc(jobs, func(j Job) bool { return j.Pod == record.Pod.Name }) {
			jobs = append(jobs, describe(secret, "waiting"))
		}
	}
	slices.SortFunc(jobs, func(a, b Job) int { return cmp.Compare(a.ID, b.ID) })
	return jobs, nil
}

func describe(meta metav1.ObjectMeta, stage string) Job {
	job := Job{Name: meta.Annotations[jobstore.NameAnnotation], Project: meta.Annotations[jobstore.ProjectAnnotation], Stage: stage, Namespace: meta.Namespace}
	job.ID, _ = strconv.ParseInt(meta.Labels[jobpod.JobLabel], 10, 64)
	job.Taken, _ = time.Parse(time.RFC3339, meta.Annotations[jobstore.TakenAnnotation])
	job.Deadline, _ = time.Parse(time.RFC3339, meta.Annotations[jobstore.DeadlineAnnotation])
	return job
}

// stageOf asks the pod itself: writing each stage to the API server would cost every job a dozen calls.
func stageOf(ctx context.Context, client *cluster.Client, pod *corev1.Pod) string {
	switch {
	case podstatus.Of(pod).Over():
		return "ended"
	case !podstatus.Of(pod).Started():
		return "pending"
	}
	ctx, stop := context.WithTimeout(ctx, questionTimeout)
	defer stop()
	helper := cluster.Container{Namespace: pod.Namespace, Pod: pod.Name, Name: podstatus.Helper}
	stream, err := client.Open(ctx, helper, boot.StageCommand(wire.Dirs{Logs: pod.Annotations[placer.LogsAnnotation]}))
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
