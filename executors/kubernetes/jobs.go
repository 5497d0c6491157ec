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
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/boot"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/jobstore"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/placer"
	jobpod "github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/replicas"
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

	identity, shortToken string
}

// Of reports whether the job is that of a runner. Replicas with too few rights to hand jobs over mark them by their token alone.
func (j Job) Of(identity string, runner *config.Runner) bool {
	return j.identity == identity || j.shortToken != "" && j.shortToken == strings.Trim(runner.ShortToken(), "-_.")
}

// Jobs lists the jobs that any Podrunner has where these settings put theirs.
func Jobs(ctx context.Context, settings *config.Kubernetes) ([]Job, error) {
	client, err := cluster.Connect(settings)
	if err != nil {
		return nil, err
	}
	found, err := findJobObjects(ctx, client, settings)
	if apierrors.IsForbidden(err) {
		err = fmt.Errorf("%w: %w", ErrNoRights, err)
	}
	if err != nil {
		return nil, fmt.Errorf("listing the jobs at %s: %w", client.Host(), err)
	}

	jobs := make([]Job, len(found.pods))
	var questions errgroup.Group
	questions.SetLimit(parallelQuestions)
	for i, pod := range found.pods {
		questions.Go(func() error {
			jobs[i] = describe(pod.ObjectMeta, stageOf(ctx, client, &pod))
			jobs[i].Pod, jobs[i].Node = pod.Name, pod.Spec.NodeName
			return nil
		})
	}
	_ = questions.Wait()
	for _, secret := range found.secrets {
		record, _ := jobstore.EntryOf(secret)
		job := describe(secret, "waiting")
		if found.refused[record.Pod.Namespace] {
			job.Stage, job.Namespace, job.Pod = "unknown", record.Pod.Namespace, record.Pod.Name
		}
		if !slices.ContainsFunc(jobs, func(j Job) bool { return j.ID == job.ID && j.identity == job.identity }) {
			jobs = append(jobs, job)
		}
	}
	slices.SortFunc(jobs, func(a, b Job) int { return cmp.Compare(a.ID, b.ID) })
	return jobs, nil
}

// jobObjects are the pods and Secrets of jobs.
type jobObjects struct {
	pods    []corev1.Pod
	secrets []metav1.ObjectMeta
	// refused has the namespaces whose pods may not be listed.
	refused map[string]bool
}

// findJobObjects needs no right to search the cluster, as records and heartbeats name the other namespaces.
func findJobObjects(ctx context.Context, client *cluster.Client, settings *config.Kubernetes) (jobObjects, error) {
	found := jobObjects{refused: map[string]bool{}}
	if settings.NamespacePerJob || settings.NamespaceOverwriteAllowed != "" {
		if err := found.add(ctx, client, metav1.NamespaceAll); !apierrors.IsForbidden(err) {
			return found, err
		}
	}
	home := settings.EffectiveNamespace()
	if err := found.add(ctx, client, home); err != nil {
		return found, err
	}
	others := sets.New[string]()
	for _, secret := range found.secrets {
		record, _ := jobstore.EntryOf(secret)
		others.Insert(record.Pod.Namespace)
	}
	for _, kind := range []cluster.Kind{cluster.Leases, cluster.Secrets} {
		heartbeats, err := client.List(ctx, kind, home, replicas.HeartbeatLabel)
		if cluster.Ignore(err, apierrors.IsForbidden) != nil {
			return found, err
		}
		for _, heartbeat := range heartbeats {
			others.Insert(replicas.Namespaces(heartbeat)...)
		}
	}
	for namespace := range others.Delete(home, "") {
		err := found.add(ctx, client, namespace)
		if found.refused[namespace] = apierrors.IsForbidden(err); err != nil && !found.refused[namespace] {
			return found, err
		}
	}
	return found, nil
}

func (o *jobObjects) add(ctx context.Context, client *cluster.Client, namespace string) error {
	ctx, stop := context.WithTimeout(ctx, cluster.CallTimeout)
	defer stop()
	pods, err := client.Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: jobpod.JobLabel})
	if err != nil {
		return err
	}
	// Without that right, only jobs that wait for their pod are missed.
	secrets, err := client.List(ctx, cluster.Secrets, namespace, jobpod.JobLabel)
	o.pods, o.secrets = append(o.pods, pods.Items...), append(o.secrets, secrets...)
	return cluster.Ignore(err, apierrors.IsForbidden)
}

func describe(meta metav1.ObjectMeta, stage string) Job {
	job := Job{Name: meta.Annotations[jobstore.NameAnnotation], Project: meta.Annotations[jobstore.ProjectAnnotation], Stage: stage, Namespace: meta.Namespace}
	job.identity, job.shortToken = meta.Labels[jobpod.RunnerLabel], meta.Labels["manager.runner.gitlab.com/id-short"]
	job.ID, _ = strconv.ParseInt(meta.Labels[jobpod.JobLabel], 10, 64)
	job.Taken, _ = time.Parse(time.RFC3339, meta.Annotations[jobstore.TakenAnnotation])
	job.Deadline, _ = time.Parse(time.RFC3339, meta.Annotations[jobstore.DeadlineAnnotation])
	return job
}

// stageOf asks the pod itself: writing each stage to the API server would cost every job a dozen calls.
func stageOf(ctx context.Context, client *cluster.Client, pod *corev1.Pod) string {
	facts, unanswered := podstatus.Of(pod), "unknown"
	switch {
	case facts.Over():
		return "ended"
	case !facts.Scheduled():
		return "pending"
	case !facts.Started():
		unanswered = "pending" // A job can be running before its pod's status says so.
	}
	ctx, stop := context.WithTimeout(ctx, questionTimeout)
	defer stop()
	helper := cluster.Container{Namespace: pod.Namespace, Pod: pod.Name, Name: podstatus.Helper}
	stream, err := client.Open(ctx, helper, boot.StageCommand(wire.Dirs{Logs: pod.Annotations[placer.LogsAnnotation]}))
	if err != nil {
		return unanswered
	}
	context.AfterFunc(ctx, func() { _ = stream.Close() })
	stage, err := bufio.NewReader(stream).ReadSlice('\n')
	if err != nil {
		return unanswered
	}
	return cmp.Or(strings.TrimSpace(string(stage)), "pending")
}
