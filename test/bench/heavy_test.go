//go:build e2e && linux

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/test/bucket"
	"github.com/podrunner/gitlab-runner/test/cluster"
	"github.com/podrunner/gitlab-runner/test/gitlab"
	"github.com/podrunner/gitlab-runner/test/harness"
	"github.com/podrunner/gitlab-runner/test/images"
)

const (
	heavyJobs = 3
	// storeBandwidth is about what one connection to an object store carries.
	storeBandwidth = 100e6
)

// BenchmarkHeavy measures jobs whose repository is Go's source tree, with a cache that holds it twice, and one artifact.
func BenchmarkHeavy(b *testing.B) {
	var first time.Duration
	b.Run("first-release", func(b *testing.B) {
		old := filepath.Join(harness.Root(b), "bin/first-release")
		require.DirExists(b, old, "run `make bin/first-release/gitlab-runner` first")
		s := harness.New(b, harness.Options{Binary: old + "/gitlab-runner", GitLab: gitlab.Options{OldRunners: true}})
		var err error
		s.HelperImage, err = images.WithHelper(b.Context(), old+"/podrunner-helper")
		require.NoError(b, err)
		first = measureHeavy(b, s, "", 0)
	})
	b.Run("cold", func(b *testing.B) {
		measureHeavy(b, harness.New(b, harness.Options{Helper: harness.OwnHelper}), "", first)
	})
	b.Run("warm", func(b *testing.B) {
		s := harness.New(b, harness.Options{Helper: harness.OwnHelper})
		class, _ := s.OfferDisks(4)
		measureHeavy(b, s, fmt.Sprintf(`workspaces = { storage_class = %q, size = "10Gi", max = 2 }`, class), first)
	})
}

// measureHeavy reports medians over jobs that each run on a new commit, after the job that fills the cache and one that reads it.
func measureHeavy(b *testing.B, s *harness.Env, kubernetes string, firstRelease time.Duration) (start time.Duration) {
	files := commitGoSources(b, s.GitLab)
	store := bucket.Start(b, cluster.NodeIP)
	store.Bandwidth.Store(storeBandwidth)
	s.Start(harness.Config{Kubernetes: kubernetes, Runner: fmt.Sprintf(`[runners.cache]
Type = "s3"
s3 = { ServerAddress = %q, Insecure = true, BucketName = "bucket", BucketLocation = "here", AccessKey = "id", SecretKey = "secret" }`,
		strings.TrimPrefix(store.URL, "http://"))})
	deps := func(policy string) []job.Cache {
		return []job.Cache{{Key: "deps", Paths: []string{"deps/"}, Policy: policy}}
	}
	build := s.Queue(gitlab.JobSpec{
		Checkout: true, Script: []string{"mkdir deps out", "cp -a src deps/a", "cp -a src deps/b", "cp -a src/net out/net"},
		Edit: func(p *job.Payload) {
			p.Caches, p.Artifacts = deps("pull-push"), []job.Artifact{{Type: "archive", Format: "zip", Paths: []string{"out/"}}}
		},
	})
	awaitSuccess(b, []*gitlab.Job{build})

	run := func(policy, from, to, more string) time.Duration {
		time.Sleep(2 * rest) // The last job's pod is still being removed.
		text := time.Now().String()
		s.GitLab.Commit("app", map[string]string{"README": text + "\n"})
		j := s.Queue(gitlab.JobSpec{
			Checkout: true,
			Script:   []string{gitlab.Mark("start"), "cat README", "test -f out/net/net.go", "find src deps -type f | wc -l", more, gitlab.Mark("end")},
			Edit:     func(p *job.Payload) { p.Caches, p.Dependencies = deps(policy), []job.Dependency{build.AsDependency(p)} },
		}).Wait(b)
		harness.Printed(b, j, text, strconv.Itoa(3*files), "Job succeeded")
		return between(j, from, to)
	}
	several := func(policy, from, to, more string) time.Duration {
		times := make([]time.Duration, heavyJobs)
		for i := range times {
			times[i] = run(policy, from, to, more)
		}
		return median(times)
	}
	const litter = "mkdir obj; touch obj/a src/stray deps/stray"
	run("pull", gitlab.Taken, "start", litter)
	before := sentToPods(b)
	start = several("pull", gitlab.Taken, "start", litter)
	sent := (sentToPods(b)-before)/heavyJobs - float64(len(build.Artifact("archive").Data))
	figures := map[string]float64{
		"start-s": start.Seconds(), "sent-MiB": sent / (1 << 20),
		"save-s": several("pull-push", "end", gitlab.Ended, "echo $CI_JOB_ID >>deps/a/go.mod").Seconds(),
	}
	if firstRelease > 0 {
		figures["start/first-release"] = start.Seconds() / firstRelease.Seconds()
	}
	report(b, figures)
	return start
}

func commitGoSources(b *testing.B, server *gitlab.Server) (files int) {
	goroot, err := exec.Command("go", "env", "GOROOT").Output()
	require.NoError(b, err)
	server.Commit("app", nil)
	require.NoError(b, os.CopyFS(server.Dir("app")+"/src", os.DirFS(strings.TrimSpace(string(goroot))+"/src")))
	server.Git("app", "add", "--force", "src")
	server.Commit("app", nil)
	server.Git("app", "repack", "-adq")
	return strings.Count(server.Git("app", "ls-files", "-z"), "\x00")
}

// sentToPods counts the bytes that have left the node for the pods' network.
func sentToPods(b *testing.B) float64 {
	table, err := os.ReadFile("/proc/self/net/dev")
	require.NoError(b, err)
	_, counters, found := strings.Cut(string(table), "cni0:")
	require.True(b, found, "the cluster has no bridge")
	sent, err := strconv.ParseFloat(strings.Fields(counters)[8], 64)
	require.NoError(b, err)
	return sent
}
