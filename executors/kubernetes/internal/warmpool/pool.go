// Package warmpool keeps pods started and attached, ahead of their jobs. Only this
// process knows of them, so a pod that merely carries our labels is never claimed.
package warmpool

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/placer"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/stream"
)

// givenWayFor is how long a pod's place stays empty after a job needed its room.
const givenWayFor = 30 * time.Second

var errGaveWay = errors.New("a job needs the room")

// Config is what a Pool needs of its executor.
type Config struct {
	Client         *cluster.Client
	Tracker        *cluster.Tracker
	Settings       *config.Kubernetes
	Runner, Holder string
	Log            *logrus.Entry
	// Hold and Publish are those of the heartbeat.
	Hold    func(types.NamespacedName) (letGo func(deleted bool))
	Publish func(ctx context.Context, namespace string) error
	Dial    func(ctx context.Context, pod types.NamespacedName, image string, dirs wire.Dirs) (*stream.Connection, error)
}

// Template is a kind of pod to keep, from pod.Objects.Generic.
type Template struct {
	Pod  *corev1.Pod
	Dirs wire.Dirs
}

// Pool is safe for concurrent use.
type Pool struct {
	config     Config
	images     []*imagePool
	makingRoom atomic.Bool

	mu sync.Mutex
	// open ends when the pool must give way.
	open        context.Context
	giveWay     context.CancelFunc
	closedUntil time.Time
}

// imagePool holds the pods of one template.
type imagePool struct {
	template Template
	// offers is unbuffered: whoever looks after an idle pod offers it here, and waits for the answer.
	offers chan offer
}

type offer struct {
	pod   *Pod
	taken chan<- bool
}

// New starts no pod yet.
func New(config Config, templates []Template) *Pool {
	p := &Pool{config: config}
	p.open, p.giveWay = context.WithCancel(context.Background())
	for _, template := range templates {
		p.images = append(p.images, &imagePool{template, make(chan offer)})
	}
	return p
}

// Run keeps the pool full until ctx ends, and then deletes its idle pods.
func (p *Pool) Run(ctx context.Context) {
	var places sync.WaitGroup
	for _, image := range p.images {
		for range p.config.Settings.WarmPool.Size {
			places.Go(func() { p.keepFilled(ctx, image) })
		}
	}
	places.Wait()
}

// MakeRoom empties the pools of all replicas for a while.
func (p *Pool) MakeRoom(ctx context.Context) {
	if p.makingRoom.Swap(true) {
		return
	}
	defer p.makingRoom.Store(false)
	p.mu.Lock()
	p.giveWay()
	p.open, p.giveWay = context.WithCancel(context.Background())
	p.closedUntil = time.Now().Add(givenWayFor)
	p.mu.Unlock()

	for _, other := range p.config.Tracker.Pods() {
		if other.Labels[pod.WarmLabel] == "true" && other.Labels[pod.HolderLabel] != p.config.Holder && other.DeletionTimestamp == nil {
			// The job that waits will ask again.
			_ = p.config.Client.Delete(ctx, cluster.Pods, other.Namespace, other.Name, metav1.DeleteOptions{
				GracePeriodSeconds: new(placer.Grace(p.config.Settings)), Preconditions: &metav1.Preconditions{ResourceVersion: &other.ResourceVersion},
			})
		}
	}
}

// Images lists those for which pods are kept. An empty name stands for the runner's own.
func Images(settings *config.Kubernetes) []string {
	images := slices.DeleteFunc(slices.Clone(settings.WarmPool.Images), func(image string) bool { return image == settings.Image })
	if settings.Image != "" || len(images) == 0 {
		images = append(images, "")
	}
	slices.Sort(images)
	return slices.Compact(images)
}

// TemplateOf takes the objects of a sample job.
func TemplateOf(sample *pod.Objects) (Template, error) {
	generic, err := sample.Generic()
	if err != nil {
		return Template{}, fmt.Errorf("every job needs a pod of its own: %w", err)
	}
	return Template{generic, sample.Dirs}, nil
}
