package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/common/planner"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/diagnosis"
)

const (
	warmLabel = "podrunner.dev/warm"
	// restockPause keeps a new pod's start from competing with the job that took the old one.
	restockPause = 300 * time.Millisecond
	// yieldPause is how long the pool stays empty after a job needed its room.
	yieldPause      = 30 * time.Second
	maxRestockPause = time.Minute
)

var (
	errGaveWay = errors.New("a job needs the room")
	errDeleted = errors.New("it was deleted")
	errTooOld  = errors.New("it has reached max_age")
)

// pool keeps pods started and attached, ahead of their jobs. Only this process
// knows of them, so a pod that merely carries our labels is never claimed.
type pool struct {
	*executor
	shelves []*shelf

	mu          sync.Mutex
	yielding    context.Context // ends when the pool must give way
	yield       context.CancelFunc
	closedUntil time.Time
}

// shelf holds the pods for one image.
type shelf struct {
	generic *corev1.Pod
	dirs    wire.Dirs
	// ready is unbuffered: each idle pod's keeper offers it here.
	ready chan *warmPod
}

type warmPod struct {
	pod        *corev1.Pod
	born       time.Time
	connection *connection
	drop       func()
}

func newPool(e *executor) *pool {
	p := &pool{executor: e}
	p.yielding, p.yield = context.WithCancel(context.Background())
	images := slices.DeleteFunc(slices.Clone(e.settings.WarmPool.Images), func(image string) bool { return image == e.settings.Image })
	if e.settings.Image != "" || len(images) == 0 {
		images = append(images, "") // the runner's own
	}
	for _, image := range slices.Compact(slices.Sorted(slices.Values(images))) {
		if shelf, err := p.newShelf(image); err != nil {
			e.log.WithError(err).WithField("image", image).Warn("No warm pods can be kept")
		} else {
			p.shelves = append(p.shelves, shelf)
		}
	}
	return p
}

func (p *pool) newShelf(image string) (*shelf, error) {
	sample := planner.Sample(nil, time.Hour)
	sample.Image.Name = image
	built, err := SamplePod(context.Background(), p.runner, sample)
	if err != nil {
		return nil, err
	}
	generic, err := built.objects.Generic()
	if err != nil {
		return nil, fmt.Errorf("every job needs a pod of its own: %w", err)
	}
	return &shelf{generic: generic, dirs: built.objects.Dirs, ready: make(chan *warmPod)}, nil
}

func (p *pool) run(ctx context.Context) {
	var keepers sync.WaitGroup
	for _, shelf := range p.shelves {
		for range p.settings.WarmPool.Size {
			keepers.Go(func() { p.keep(ctx, shelf) })
		}
	}
	keepers.Wait()
}

// claim returns an idle pod that equals generic, or why there is none.
func (p *pool) claim(generic *corev1.Pod) (*warmPod, error) {
	image := diagnosis.Container(generic, diagnosis.Build).Image
	why := fmt.Errorf("no pods are kept for the image %s", image)
	for _, shelf := range p.shelves {
		if !equality.Semantic.DeepEqual(shelf.generic, generic) {
			if diagnosis.Container(shelf.generic, diagnosis.Build).Image == image {
				why = errors.New("its variables or its image's options change its pod")
			}
			continue
		}
		select {
		case pod := <-shelf.ready:
			return pod, nil
		default:
			return nil, errors.New("no warm pod is ready")
		}
	}
	return nil, why
}

// makeRoom empties the pools of all replicas for a while. It may be called on no pool.
func (p *pool) makeRoom(ctx context.Context) {
	if p == nil {
		return
	}
	p.giveWay()
	ctx, stop := context.WithTimeout(ctx, extrasTimeout)
	defer stop()
	for _, pod := range p.tracker.Pods() {
		if pod.Labels[warmLabel] == "true" && pod.Labels[holderLabel] != p.holder && pod.DeletionTimestamp == nil {
			unclaimed := p.deleteOptions(nil)
			unclaimed.Preconditions = &metav1.Preconditions{ResourceVersion: &pod.ResourceVersion}
			_ = p.client.Pods(p.home).Delete(ctx, pod.Name, unclaimed) // the job that waits will ask again
		}
	}
}

func (p *pool) giveWay() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.yield()
	p.yielding, p.yield = context.WithCancel(context.Background())
	p.closedUntil = time.Now().Add(yieldPause)
}
