package cluster

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// PodUpdate is the latest state of a pod.
type PodUpdate struct {
	// Pod is the state in which a pod that is Gone was deleted, or nil if that is unknown.
	Pod  *corev1.Pod
	Gone bool
}

// GetPod asks the API server for a pod.
func (c *Client) GetPod(ctx context.Context, namespace, name string) (PodUpdate, error) {
	ctx, stop := context.WithTimeout(ctx, CallTimeout)
	defer stop()
	pod, err := c.Pods(namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return PodUpdate{Gone: true}, nil
	}
	if err != nil {
		return PodUpdate{}, err
	}
	return PodUpdate{Pod: Slim(pod)}, nil
}

// Tracker follows many pods of a namespace with one watch.
type Tracker struct {
	store    cache.Store
	informer cache.Controller
	// OnGone, if set before Run, hears the state in which each pod was removed, where that is known.
	OnGone func(last *corev1.Pod)

	mu        sync.Mutex
	followers map[string]chan PodUpdate
}

// NewTracker tracks the pods that match a label selector, once it is Run.
func (c *Client) NewTracker(namespace, selector string) *Tracker {
	t := &Tracker{followers: map[string]chan PodUpdate{}}
	t.store, t.informer = cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewFilteredListWatchFromClient(c.RESTClient(), "pods", namespace,
			func(options *metav1.ListOptions) { options.LabelSelector = selector }),
		ObjectType: &corev1.Pod{},
		Transform: func(object any) (any, error) {
			if pod, ok := object.(*corev1.Pod); ok {
				return Slim(pod), nil
			}
			return object, nil
		},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { t.tell(object, false) },
			UpdateFunc: func(_, object any) { t.tell(object, false) },
			DeleteFunc: func(object any) { t.tell(object, true) },
		},
	})
	return t
}

// Run watches until ctx ends.
func (t *Tracker) Run(ctx context.Context) { t.informer.RunWithContext(ctx) }

// Follow delivers a pod's latest state whenever it changes. A pod has one follower at a time.
func (t *Tracker) Follow(namespace, name string) (updates <-chan PodUpdate, stop func()) {
	key := cache.NewObjectName(namespace, name).String()
	latest := make(chan PodUpdate, 1)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.followers[key] = latest
	if object, _, _ := t.store.GetByKey(key); object != nil {
		latest <- PodUpdate{Pod: object.(*corev1.Pod)}
	}
	return latest, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.followers[key] == latest {
			delete(t.followers, key)
		}
	}
}

// Pods returns all tracked pods, which the caller must not change.
func (t *Tracker) Pods() (pods []*corev1.Pod) {
	for _, object := range t.store.List() {
		pods = append(pods, object.(*corev1.Pod))
	}
	return pods
}

func (t *Tracker) tell(object any, gone bool) {
	key, err := cache.DeletionHandlingMetaNamespaceKeyFunc(object)
	if err != nil {
		return
	}
	pod, _ := object.(*corev1.Pod)
	if gone && pod != nil && t.OnGone != nil {
		t.OnGone(pod)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if latest, ok := t.followers[key]; ok {
		select {
		case <-latest:
		default:
		}
		latest <- PodUpdate{Pod: pod, Gone: gone}
	}
}

// Slim drops the bulk of a pod that no diagnosis needs.
func Slim(pod *corev1.Pod) *corev1.Pod {
	pod.ManagedFields, pod.Annotations = nil, nil
	if pod.Status.Phase != corev1.PodPending {
		pod.Spec.Volumes = nil
	}
	for i := range pod.Spec.Containers {
		container := &pod.Spec.Containers[i]
		container.Env, container.Command, container.Args, container.VolumeMounts = nil, nil, nil, nil
	}
	return pod
}
