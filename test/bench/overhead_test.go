//go:build e2e && linux

// Package bench measures what a runner adds to each job, on the test cluster.
// docs/develop/benchmarks.md defines the figures.
package bench

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/podrunner/gitlab-runner/test/controlplane"
	"github.com/podrunner/gitlab-runner/test/gitlab"
	"github.com/podrunner/gitlab-runner/test/harness"
	"github.com/podrunner/gitlab-runner/test/images"
)

const (
	singleJobs = 7
	burstJobs  = 30
	crowdJobs  = 100
	// rest lets the node finish with one job before the next is timed.
	rest = 2 * time.Second
)

// floor is what the cluster itself takes: bare pods with one container.
type floor struct{ start, burst time.Duration }

func BenchmarkOverhead(b *testing.B) {
	var bare floor
	b.Run("floor", func(b *testing.B) { bare = measureFloor(b) })
	require.NotZero(b, bare.start, "the other rows are ratios to the floor")

	b.Run("own-helper", func(b *testing.B) { measure(b, harness.New(b, harness.Options{Helper: harness.OwnHelper}), "", bare) })
	b.Run("stock-helper", func(b *testing.B) { measure(b, harness.New(b, harness.Options{}), "", bare) })
	b.Run("warm-pool", func(b *testing.B) {
		measure(b, harness.New(b, harness.Options{Helper: harness.OwnHelper}), "[runners.kubernetes.warm_pool]\nsize = 2", bare)
	})
	if peer := os.Getenv("PEER"); peer != "" {
		b.Run("peer", func(b *testing.B) {
			s := harness.New(b, harness.Options{Binary: peer, GitLab: gitlab.Options{OldRunners: true}})
			s.Grant(harness.Rule("*", "*", "*"))
			if helper := os.Getenv("PEER_HELPER"); helper != "" {
				s.HelperImage = peerHelperImage(b, helper)
			}
			measure(b, s, "poll_interval = 1\npod_termination_grace_period_seconds = 0", bare)
		})
	}
}

// BenchmarkCrowd keeps as many jobs running at once as one node holds.
func BenchmarkCrowd(b *testing.B) {
	s := harness.New(b, harness.Options{Helper: harness.OwnHelper})
	runner := s.Start(harness.Config{Concurrent: crowdJobs, Kubernetes: "poll_timeout = 600"})
	gate, open := s.Gate()
	jobs := make([]*gitlab.Job, crowdJobs)
	for i := range jobs {
		jobs[i] = s.Queue(gitlab.JobSpec{Script: []string{gitlab.Mark("start"), gate}, Checkout: true})
	}
	for _, job := range jobs {
		s.AwaitLog(job, "$ "+gate)
	}
	open()
	awaitSuccess(b, jobs)
	report(b, map[string]float64{"peak-MiB": memoryMiB(b, runner, "VmHWM")})
	s.AwaitClean()
}

func peerHelperImage(b *testing.B, path string) string {
	program, err := os.ReadFile(path)
	require.NoError(b, err)
	image, err := images.Derive(b.Context(), images.Git, images.Additions{Files: map[string][]byte{
		"/usr/bin/gitlab-runner-helper": program,
		// GitLab Runner starts each of its helper's scripts through this.
		"/usr/bin/gitlab-runner-build": []byte("#!/bin/sh\numask 0\nexec bash\n"),
	}})
	require.NoError(b, err)
	return image
}

func measureFloor(b *testing.B) floor {
	s := harness.New(b, harness.Options{})
	launch := func() *gitlab.Job {
		job := s.GitLab.Take(gitlab.JobSpec{})
		command := []string{"wget", "-q", "-O", "/dev/null", fmt.Sprintf("%s/mark/%d/start", s.GitLab.URL, job.ID)}
		_, err := s.Client.CoreV1().Pods(s.Namespace).Create(b.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{GenerateName: "floor-"},
			Spec: corev1.PodSpec{
				RestartPolicy: corev1.RestartPolicyNever,
				Containers:    []corev1.Container{{Name: "build", Image: images.Alpine, Command: command}},
			},
		}, metav1.CreateOptions{})
		require.NoError(b, err)
		return job
	}
	starts := repeat(func() time.Duration {
		defer time.Sleep(rest)
		return between(launch().Reached(b, "start"), gitlab.Taken, "start")
	})

	began, jobs := time.Now(), make([]*gitlab.Job, burstJobs)
	for i := range jobs {
		jobs[i] = launch()
	}
	for _, job := range jobs {
		job.Reached(b, "start")
	}
	bare := floor{start: median(starts), burst: time.Since(began)}
	report(b, map[string]float64{"start-s": bare.start.Seconds(), "burst-s": bare.burst.Seconds()})
	require.NoError(b, s.Client.CoreV1().Pods(s.Namespace).DeleteCollection(b.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	s.AwaitClean()
	time.Sleep(5 * rest)
	return bare
}

func measure(b *testing.B, s *harness.Env, kubernetes string, bare floor) {
	runner := s.Start(harness.Config{Concurrent: burstJobs, Kubernetes: kubernetes})
	script := []string{gitlab.Mark("start"), "cat README"}
	var starts, finishes, releases []time.Duration
	calls := repeat(func() int {
		before := countCalls(s)
		job := s.Queue(gitlab.JobSpec{Script: append(script, "sleep 1.5", gitlab.Mark("end")), Checkout: true})
		gone := awaitDeletion(b, s, s.Pod(job))
		awaitSuccess(b, []*gitlab.Job{job})
		starts = append(starts, between(job, gitlab.Taken, "start"))
		finishes = append(finishes, between(job, "end", gitlab.Ended))
		releases = append(releases, gone.Sub(job.Time(gitlab.Ended)))
		time.Sleep(rest)
		return countCalls(s) - before
	})

	jobs := make([]*gitlab.Job, burstJobs)
	for i := range jobs {
		jobs[i] = s.Queue(gitlab.JobSpec{Script: script, Checkout: true})
	}
	awaitSuccess(b, jobs)
	last := slices.MaxFunc(jobs, func(a, b *gitlab.Job) int { return a.Time(gitlab.Ended).Compare(b.Time(gitlab.Ended)) })
	ofFloor := func(times []time.Duration) float64 { return median(times[1:]).Seconds() / bare.start.Seconds() }
	report(b, map[string]float64{
		"start/floor": ofFloor(starts), "finish/floor": ofFloor(finishes), "release/floor": ofFloor(releases),
		"calls/job":   float64(median(calls)),
		"burst/floor": last.Time(gitlab.Ended).Sub(jobs[0].Time(gitlab.Taken)).Seconds() / bare.burst.Seconds(),
		"peak-MiB":    memoryMiB(b, runner, "VmHWM"),
	})
	runner.Signal(syscall.SIGQUIT)
	runner.Wait()
	s.AwaitClean()
	time.Sleep(5 * rest)
}

func awaitDeletion(b *testing.B, s *harness.Env, pod *corev1.Pod) time.Time {
	ctx, stop := context.WithTimeout(b.Context(), harness.Patience)
	defer stop()
	events, err := s.Client.CoreV1().Pods(s.Namespace).Watch(ctx, metav1.SingleObject(pod.ObjectMeta))
	require.NoError(b, err)
	for event := range events.ResultChan() {
		if event.Type == watch.Deleted {
			return time.Now()
		}
	}
	b.Fatalf("the pod %s did not go", pod.Name)
	return time.Time{}
}

func awaitSuccess(b *testing.B, jobs []*gitlab.Job) {
	for _, job := range jobs {
		require.Equal(b, "success", job.Wait(b).Outcome())
	}
}

func countCalls(s *harness.Env) int { return len(withoutHeartbeats(s.Calls())) }

func withoutHeartbeats(calls []controlplane.Call) []controlplane.Call {
	return slices.DeleteFunc(calls, func(call controlplane.Call) bool { return call.Resource == "leases" })
}

// repeat leaves out the first run, which fills the node's caches.
func repeat[T any](run func() T) []T {
	results := make([]T, 1+singleJobs)
	for i := range results {
		results[i] = run()
	}
	return results[1:]
}

func median[T time.Duration | int](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

func between(job *gitlab.Job, from, to string) time.Duration { return job.Time(to).Sub(job.Time(from)) }

func memoryMiB(b *testing.B, runner *harness.Runner, field string) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", runner.PID))
	require.NoError(b, err)
	kib, err := strconv.ParseFloat(string(regexp.MustCompile(field + `:\s+(\d+)`).FindSubmatch(status)[1]), 64)
	require.NoError(b, err)
	return kib / 1024
}

func report(b *testing.B, figures map[string]float64) {
	b.ReportMetric(0, "ns/op")
	for unit, value := range figures {
		b.ReportMetric(value, unit)
	}
}
