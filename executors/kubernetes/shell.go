package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/boot"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/jobstore"
	jobpod "github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
)

// ErrNoSuchJob means that no job with that id has a pod where the settings put theirs.
var ErrNoSuchJob = errors.New("no such job is running or held")

// FindShell needs no runner, and does not disturb the one that has the job. With no command, the Shell is the image's own.
func FindShell(ctx context.Context, settings *config.Kubernetes, jobID int64, command []string) (executors.Shell, error) {
	client, err := cluster.Connect(settings)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithTimeout(ctx, cluster.CallTimeout)
	defer stop()
	pods, err := podsOfJob(ctx, client, settings.EffectiveNamespace(), jobID)
	if err != nil {
		return nil, fmt.Errorf("looking for the job's pod at %s: %w", client.Host(), err)
	}
	running := slices.DeleteFunc(slices.Clone(pods), func(p corev1.Pod) bool {
		facts := podstatus.Of(&p)
		return !facts.Scheduled() || facts.Over() || facts.Ended(podstatus.Build)
	})
	switch {
	case len(pods) == 0:
		return nil, ErrNoSuchJob
	case len(running) == 0:
		return nil, notRunning(pods[0].Name)
	case len(running) > 1:
		return nil, fmt.Errorf("the pods %s and %s both have a job %d: give each GitLab's runners a namespace of their own", running[0].Name, running[1].Name, jobID)
	}
	pod := &running[0]
	build := cluster.Container{Namespace: pod.Namespace, Pod: pod.Name, Name: podstatus.Build}
	shell := shellIn(client, build, wire.Dirs{Scripts: jobpod.ScriptsDir(pod)}, command)
	// A job can be running before its pod's status says so.
	return func(ctx context.Context, terminal executors.Terminal) error {
		err := shell(ctx, terminal)
		if _, ran := errors.AsType[executors.ExitStatus](err); err != nil && !ran && !podstatus.Of(pod).Started() {
			return fmt.Errorf("%w (%w)", notRunning(pod.Name), err)
		}
		return err
	}, nil
}

func notRunning(pod string) error {
	return fmt.Errorf("the job's pod %s is not running: 'gitlab-runner jobs' shows its stage", pod)
}

// podsOfJob finds one in another namespace by the job's record, so it needs no right to search the cluster.
func podsOfJob(ctx context.Context, client *cluster.Client, home string, jobID int64) ([]corev1.Pod, error) {
	ofJob := metav1.ListOptions{LabelSelector: fmt.Sprintf("%s=%d", jobpod.JobLabel, jobID)}
	listed, err := client.Pods(home).List(ctx, ofJob)
	if err != nil {
		return nil, err
	}
	if len(listed.Items) > 0 {
		return listed.Items, nil
	}
	secrets, err := client.List(ctx, cluster.Secrets, home, ofJob.LabelSelector)
	for _, secret := range secrets {
		if record, _ := jobstore.EntryOf(secret); record.Pod.Name != "" {
			pod, err := client.Pods(record.Pod.Namespace).Get(ctx, record.Pod.Name, metav1.GetOptions{})
			if err != nil {
				return nil, cluster.Ignore(err, apierrors.IsNotFound)
			}
			return []corev1.Pod{*pod}, nil
		}
	}
	return nil, cluster.Ignore(err, apierrors.IsForbidden)
}

type execer interface {
	Exec(ctx context.Context, in cluster.Container, command []string, streams remotecommand.StreamOptions) error
}

func shellIn(api execer, build cluster.Container, dirs wire.Dirs, command []string) executors.Shell {
	return func(ctx context.Context, terminal executors.Terminal) error {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		streams := remotecommand.StreamOptions{Stdin: terminal.In, Stdout: terminal.Out, Stderr: terminal.Err}
		if terminal.Err == nil {
			streams.Tty, streams.TerminalSizeQueue = true, sizeQueue{ctx.Done(), terminal.Sizes}
		}
		err := api.Exec(ctx, build, boot.ShellCommand(dirs, command), streams)
		if exit, exited := errors.AsType[exec.CodeExitError](err); exited {
			return executors.ExitStatus(exit.Code)
		}
		return err
	}
}

type sizeQueue struct {
	done  <-chan struct{}
	sizes <-chan executors.TerminalSize
}

func (q sizeQueue) Next() *remotecommand.TerminalSize {
	select {
	case size, ok := <-q.sizes:
		if ok {
			return new(remotecommand.TerminalSize(size))
		}
	case <-q.done:
	}
	return nil
}
