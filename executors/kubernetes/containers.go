package kubernetes

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/remotecommand"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/boot"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/diagnosis"
)

const (
	lastLines      = 20
	maxLineLength  = 1 << 20
	lastLinesBytes = 4 * maxLineLength
)

// startAgentByStdin serves an honoured entrypoint that ignores its arguments and
// just opens a shell. An agent that runs already does not read its stdin.
func (r *run) startAgentByStdin(ctx context.Context, p *placement, helpers *sync.WaitGroup) {
	if !r.record.Objects.AgentOnStdin {
		return
	}
	helpers.Go(func() {
		for pause := r.backoff(); !p.buildEnded.IsSet(); {
			script := strings.NewReader(boot.BuildScript(r.record.Objects.Dirs) + "\n")
			err := r.client.Attach(ctx, p.container(diagnosis.Build), remotecommand.StreamOptions{Stdin: script, Stdout: io.Discard})
			if diagnosis.RightRefused(err) {
				r.voice.warn("If the image's entrypoint only opens a shell, the job will not start: %v", err)
				return
			}
			if err == nil || !pause(ctx) {
				return
			}
		}
	})
}

// followContainerLogs copies into the job's log the output of services, under
// CI_DEBUG_SERVICES, and that of an honoured entrypoint.
func (r *run) followContainerLogs(ctx context.Context, p *placement, helpers *sync.WaitGroup) {
	var names []string
	if r.record.ServiceLogs {
		names = slices.Clone(r.record.Objects.ServiceContainers)
	}
	if r.record.Objects.AgentOnStdin && r.access.can(readLogs) {
		names = append(names, diagnosis.Build)
	}
	if len(names) == 0 {
		return
	}
	p.output = make(chan wire.Line)
	options := corev1.PodLogOptions{Follow: true}
	if r.adopted {
		options.SinceTime = new(metav1.Now())
	}
	for _, name := range names {
		helpers.Go(func() {
			err := r.readLog(ctx, p, name, options, func(line wire.Line) {
				select {
				case p.output <- line:
				case <-ctx.Done():
				}
			})
			if err != nil && ctx.Err() == nil {
				r.voice.warn("Cannot follow the output of %s: %v", name, err)
			}
		})
	}
}

// mournServices tells once of each service that has ended. That fails only a job that waits for its port.
func (r *run) mournServices(ctx context.Context, p *placement, pod *corev1.Pod) {
	p.mourning.Lock()
	defer p.mourning.Unlock()
	for _, name := range r.record.Objects.ServiceContainers {
		if diagnosis.Terminated(pod, name) == nil || slices.Contains(p.mourned, name) {
			continue
		}
		p.mourned = append(p.mourned, name)
		service := diagnosis.Container(r.record.Objects.Pod, name)
		r.voice.tell(wire.Line{
			Text: fmt.Sprintf("The service %s (%s) has ended: %s", name, service.Image, diagnosis.Exit(pod, name)), Warning: true, Once: name,
		})
		// Without the plan's masks, a line could show a secret.
		if !r.record.ServiceLogs && r.logSettings != nil {
			r.quoteLastLines(ctx, p, name)
		}
		if slices.ContainsFunc(service.Env, func(v corev1.EnvVar) bool { return v.Name == plan.PortVariable }) {
			select {
			case p.unhealthy <- job.Failf(job.ScriptFailure, "the service %s ended before its %s was open", name, plan.PortVariable):
			default:
			}
		}
	}
}

func (r *run) quoteLastLines(ctx context.Context, p *placement, name string) {
	ctx, stop := context.WithTimeout(ctx, extrasTimeout)
	defer stop()
	options := corev1.PodLogOptions{TailLines: new(int64(lastLines)), LimitBytes: new(int64(lastLinesBytes))}
	count := 0
	err := r.readLog(ctx, p, name, options, func(line wire.Line) {
		count++
		line.Once = fmt.Sprint(name, "/", count)
		r.voice.tell(line)
	})
	if err != nil {
		r.voice.warn("Cannot read its last lines: %v", err)
	}
}

func (r *run) readLog(ctx context.Context, p *placement, name string, options corev1.PodLogOptions, tell func(wire.Line)) error {
	options.Container = name
	stream, err := r.client.Pods(p.namespace).GetLogs(p.name, &options).Stream(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()
	prefix := "[service:" + name + "] "
	if name == diagnosis.Build {
		prefix = "[entrypoint] "
	}
	lines := bufio.NewScanner(stream)
	lines.Buffer(nil, maxLineLength)
	for lines.Scan() {
		tell(wire.Line{Text: prefix + lines.Text()})
	}
	return lines.Err()
}
