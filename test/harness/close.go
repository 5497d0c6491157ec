//go:build linux

package harness

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// These limit what a failed test prints.
const (
	shownJobs  = 8
	shownLines = 60
)

func (s *Env) close() {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, runner := range s.runners {
		runner.Kill()
	}
	if s.t.Failed() {
		s.show(ctx)
	}
	// Left to the namespace's controller, pods would run on for their grace periods.
	now := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}
	assert.NoError(s.t, s.Client.CoreV1().Pods(s.Namespace).DeleteCollection(ctx, now, metav1.ListOptions{}))
	assert.NoError(s.t, s.Client.CoreV1().Namespaces().Delete(ctx, s.Namespace, now))
}

func (s *Env) show(ctx context.Context) {
	for i, runner := range s.runners {
		s.section(fmt.Sprintf("runner %d", i+1), runner.Log())
	}
	for _, job := range s.jobs[max(0, len(s.jobs)-shownJobs):] {
		s.section(fmt.Sprintf("job %d: %s", job.ID, job.Outcome()), job.Log())
	}
	core := s.Client.CoreV1()
	if pods, err := core.Pods(s.Namespace).List(ctx, metav1.ListOptions{Limit: shownJobs}); err == nil {
		for _, pod := range pods.Items {
			for _, container := range pod.Status.ContainerStatuses {
				log, _ := core.Pods(s.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{Container: container.Name}).DoRaw(ctx)
				s.section(fmt.Sprintf("pod %s (%s %s), container %s: %s",
					pod.Name, pod.Status.Phase, pod.Status.Reason, container.Name, describe(container.State)), string(log))
			}
		}
	}
	var text strings.Builder
	if events, err := core.Events(s.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "type=Warning"}); err == nil {
		for _, event := range events.Items {
			fmt.Fprintln(&text, event.LastTimestamp.Format(time.TimeOnly), event.InvolvedObject.Name, event.Reason, event.Message)
		}
	}
	s.section("warning events", text.String())
}

func (s *Env) section(title, text string) {
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	fmt.Fprintf(s.t.Output(), "----- %s\n%s\n", title, strings.Join(lines[max(0, len(lines)-shownLines):], "\n"))
}

func describe(state corev1.ContainerState) string {
	switch {
	case state.Waiting != nil:
		return "waiting, " + state.Waiting.Reason
	case state.Terminated != nil:
		return fmt.Sprintf("%s, exit code %d %s", state.Terminated.Reason, state.Terminated.ExitCode, state.Terminated.Message)
	}
	return "running"
}
