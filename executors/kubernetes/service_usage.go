package kubernetes

import (
	"cmp"
	"context"
	"path"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/tools/remotecommand"

	"github.com/podrunner/gitlab-runner/common/cgroup"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/lifecycle"
)

// serviceTimeout is how long the reading of the services' figures may keep a finished job's pod.
const serviceTimeout = 2 * time.Second

// measureServices reads each service's cgroup once. That takes a grep in its image, since nothing of ours runs there.
func (r *run) measureServices(ctx context.Context, a lifecycle.Attempt) map[string]job.Use {
	if a.Result == nil || a.Vanished || a.Pod.Over() {
		return nil
	}
	ctx, stop := context.WithTimeout(ctx, serviceTimeout)
	defer stop()
	var mu sync.Mutex
	var readings sync.WaitGroup
	uses := map[string]job.Use{}
	for _, name := range r.job.Objects.ServiceContainers {
		readings.Go(func() {
			if use, ok := measure(ctx, r.helpers, r.container(name)); ok {
				mu.Lock()
				defer mu.Unlock()
				uses[name] = use
			}
		})
	}
	readings.Wait()
	return uses
}

func measure(ctx context.Context, pods execer, container cluster.Container) (use job.Use, ok bool) {
	const mount = "/sys/fs/cgroup"
	command := []string{"grep", "-s", "."}
	for _, file := range []string{"memory.stat", "memory.max", "cpu.stat", "memory/memory.stat", "cpu/cpu.stat", "cpuacct/cpuacct.usage"} {
		command = append(command, path.Join(mount, file))
	}
	var output boundedText
	_ = pods.Exec(ctx, container, command, remotecommand.StreamOptions{Stdout: &output}) // The other version's files are missing, so grep fails.
	texts := map[string]string{}
	for line := range strings.Lines(output.String()) {
		file, text, _ := strings.Cut(line, ":")
		texts[file] += text
	}
	files := cgroup.Files(func(controller, name string) string {
		return cmp.Or(texts[path.Join(mount, controller, name)], texts[path.Join(mount, name)])
	})
	use.Memory = files.Memory()
	use.CPU, use.Throttled = files.CPU()
	// A privileged container may see the node's cgroup there, which has no memory.max.
	own := texts[mount+"/memory.stat"] == "" || texts[mount+"/memory.max"] != ""
	return use, own && use.Memory > 0 && use.CPU >= 0
}

// boundedText keeps the start of what a job's image prints. A canceled exec may still write to it.
type boundedText struct {
	mu   sync.Mutex
	text []byte
}

func (b *boundedText) Write(p []byte) (int, error) {
	const most = 32 << 10
	b.mu.Lock()
	defer b.mu.Unlock()
	b.text = append(b.text, p[:min(len(p), most-len(b.text))]...)
	return len(p), nil
}

func (b *boundedText) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return string(b.text)
}
