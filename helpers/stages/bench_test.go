//go:build linux

package stages

import (
	"context"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime/pprof"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/test/gitlab"
)

// BenchmarkHeavyStart plays a job whose repository is Go's source tree, and whose cache holds that twice.
// In a profile, the labels start=cold and start=warm mark what is measured.
func BenchmarkHeavyStart(b *testing.B) {
	goroot, err := exec.Command("go", "env", "GOROOT").Output()
	require.NoError(b, err)
	server, store := gitlab.Start(b, gitlab.Options{}), newBucket(b)
	server.Commit("app", nil)
	require.NoError(b, os.CopyFS(filepath.Join(server.Dir("app"), "src"), os.DirFS(strings.TrimSpace(string(goroot))+"/src")))
	server.Git("app", "-c", "core.compression=1", "add", "--force", "src")
	server.Commit("app", nil)
	server.Git("app", "repack", "-adq", "--window=0")
	deps := job.Cache{Key: "deps", Paths: []string{"deps"}}
	first := newPodOf(b, server, b.TempDir(), "mkdir deps out", "cp -al src deps/a", "cp -al src deps/b", "cp -al src/net out/net").withCheckout().withCache(store, deps)
	first.Plan.Artifacts.Uploads = []job.Artifact{{Type: "archive", Format: "zip", Paths: []string{"out"}}}
	require.Nil(b, first.play())

	deps.Policy = "pull"
	script := []string{"echo started", "mkdir obj; touch obj/a src/stray deps/stray"}
	reader := func(p *pod) *pod {
		server.Commit("app", map[string]string{"README": time.Now().String()})
		return p.withCheckout().withCache(store, deps).needs(first.job.Artifact("archive").Data).set("FF_DISABLE_UMASK_FOR_KUBERNETES_EXECUTOR=true")
	}
	b.Run("cold", func(b *testing.B) {
		measureStarts(b, func() *pod { return reader(newPodOf(b, server, b.TempDir(), script...)) })
	})
	b.Run("warm", func(b *testing.B) {
		d := &disk{b, b.TempDir(), server, store}
		require.Nil(b, reader(d.pod(script...).pod).play())
		measureStarts(b, func() *pod { return reader(d.pod(script...).pod) })
	})
}

// measureStarts reports the time to the first line of the script. The CPU of children includes the server's git.
func measureStarts(b *testing.B, next func() *pod) {
	cpu := func(who int) time.Duration {
		var usage syscall.Rusage
		_ = syscall.Getrusage(who, &usage)
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	var wall, own, children time.Duration
	for b.Loop() {
		p := next()
		began := time.Now()
		own, children = own-cpu(syscall.RUSAGE_SELF), children-cpu(syscall.RUSAGE_CHILDREN)
		p.at("started", func() {
			wall, own, children = wall+time.Since(began), own+cpu(syscall.RUSAGE_SELF), children+cpu(syscall.RUSAGE_CHILDREN)
		})
		pprof.Do(b.Context(), pprof.Labels("start", path.Base(b.Name())), func(context.Context) { require.Nil(b, p.play()) })
	}
	b.ReportMetric(0, "ns/op")
	for unit, total := range map[string]time.Duration{"start-s": wall, "helper-cpu-s": own, "git-cpu-s": children} {
		b.ReportMetric(total.Seconds()/float64(b.N), unit)
	}
}
