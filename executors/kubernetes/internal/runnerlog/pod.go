package runnerlog

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
)

const (
	// callTimeout bounds a call that only adds detail to the log.
	callTimeout   = 5 * time.Second
	slowStart     = 10 * time.Second
	eventPoll     = time.Second
	lastLines     = 20
	maxLineLength = 1 << 20
)

// API is the part of the API server that tells about a pod in words.
type API interface {
	PodEvents(ctx context.Context, namespace string, uid types.UID) ([]corev1.Event, error)
	PodLog(ctx context.Context, pod types.NamespacedName, options corev1.PodLogOptions) (io.ReadCloser, error)
}

// Pod copies what the cluster says about a pod into its job's log.
type Pod struct {
	Log  *Log
	API  API
	Name types.NamespacedName
	UID  types.UID
}

// FollowEvents prints a pod's events until it has started. With all, which is FF_PRINT_POD_EVENTS, it reads them a last
// time then. Without, it prints only what holds up a slow start, and costs a quick one no call.
func (p Pod) FollowEvents(ctx context.Context, started <-chan struct{}, all bool) {
	printed, pause := map[types.UID]bool{}, slowStart
	if all {
		pause = eventPoll
	}
	for last := false; !last; {
		select {
		case <-time.After(pause):
		case <-started:
			if last = true; !all {
				return
			}
		case <-ctx.Done():
			return
		}
		events := p.events(ctx)
		for _, event := range events {
			if !printed[event.UID] && (all || holdsUp(event, events)) {
				printed[event.UID] = true
				p.Log.Sayf("Event (%s) %s: %s", event.Type, event.Reason, event.Message)
			}
		}
	}
}

// holdsUp finds a volume's or the network's trouble, and a pull that has not ended. The pod's status tells of the rest.
func holdsUp(event corev1.Event, all []corev1.Event) bool {
	return slices.Contains([]string{"FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox"}, event.Reason) ||
		event.Reason == "Pulling" && !slices.ContainsFunc(all, func(other corev1.Event) bool {
			return other.Reason == "Pulled" && other.InvolvedObject.FieldPath == event.InvolvedObject.FieldPath
		})
}

// ShowEvents is print_pod_warning_events. Of a pod that never started, the other events say how far it got.
func (p Pod) ShowEvents(ctx context.Context, all bool) {
	for _, event := range p.events(ctx) {
		if warning := event.Type == corev1.EventTypeWarning; warning || all {
			p.Log.Say(wire.Line{Text: fmt.Sprintf("Event %s: %s", event.Reason, event.Message), Warning: warning})
		}
	}
}

func (p Pod) events(ctx context.Context) []corev1.Event {
	ctx, stop := context.WithTimeout(ctx, callTimeout)
	defer stop()
	events, _ := p.API.PodEvents(ctx, p.Name.Namespace, p.UID) // The job's result does not depend on them.
	return events
}

// FollowOutput copies a container's output, all of it or that from now on.
func (p Pod) FollowOutput(ctx context.Context, container string, fromNow bool) {
	options := corev1.PodLogOptions{Container: container, Follow: true}
	if fromNow {
		options.SinceTime = new(metav1.Now())
	}
	err := p.read(ctx, options, func(line wire.Line) {
		select {
		case p.Log.Output <- line:
		case <-ctx.Done():
		}
	})
	if err != nil && ctx.Err() == nil {
		p.Log.Warnf("Cannot follow the output of %s: %v", container, err)
	}
}

// ShowLastLines quotes a container. The log gets them once, however many runners do.
func (p Pod) ShowLastLines(ctx context.Context, container string) {
	ctx, stop := context.WithTimeout(ctx, callTimeout)
	defer stop()
	options := corev1.PodLogOptions{Container: container, TailLines: new(int64(lastLines)), LimitBytes: new(int64(4 * maxLineLength))}
	count := 0
	err := p.read(ctx, options, func(line wire.Line) {
		count++
		line.Once = fmt.Sprint(container, "/", count)
		p.Log.Say(line)
	})
	if err != nil {
		p.Log.Warnf("Cannot read its last lines: %v", err)
	}
}

func (p Pod) read(ctx context.Context, options corev1.PodLogOptions, tell func(wire.Line)) error {
	output, err := p.API.PodLog(ctx, p.Name, options)
	if err != nil {
		return err
	}
	defer output.Close()
	prefix := "[service:" + options.Container + "] "
	if options.Container == pod.BuildContainer {
		prefix = "[entrypoint] "
	}
	var line []byte
	for lines := bufio.NewReader(output); ; {
		piece, more, err := lines.ReadLine()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if len(line) <= maxLineLength {
			line = append(line, piece...)
		}
		if more {
			continue
		}
		if len(line) > maxLineLength {
			// Cut short, it could end in a part of a secret, which no mask would match.
			line = []byte("(a line of over 1 MiB is left out)")
		}
		tell(wire.Line{Text: prefix + string(line)})
		line = nil
	}
}
