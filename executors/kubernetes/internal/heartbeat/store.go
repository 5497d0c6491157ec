package heartbeat

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"

	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
)

// Store keeps heartbeats as objects of one kind. All that they say is in their metadata.
type Store struct {
	objects metadata.ResourceInterface
	// put creates the object if meta has no resource version, and returns the new one.
	put func(ctx context.Context, meta metav1.ObjectMeta) (resourceVersion string, err error)
	// lasting objects stay while the process holds nothing.
	lasting bool
}

// Leases is the Store of choice.
func Leases(client *cluster.Client, namespace string) Store {
	return Store{
		objects: client.Metadata.Resource(coordinationv1.SchemeGroupVersion.WithResource("leases")).Namespace(namespace),
		lasting: true,
		put: func(ctx context.Context, meta metav1.ObjectMeta) (string, error) {
			return put(ctx, client.Coordination.Leases(namespace), &coordinationv1.Lease{
				ObjectMeta: meta,
				Spec: coordinationv1.LeaseSpec{
					HolderIdentity:       new(meta.Labels[HolderLabel]),
					LeaseDurationSeconds: new(int32(silence / time.Second)),
					RenewTime:            new(metav1.NowMicro()),
				},
			})
		},
	}
}

// Secrets is the Store for Roles that grant no Leases.
func Secrets(client *cluster.Client, namespace string) Store {
	return Store{
		objects: client.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).Namespace(namespace),
		put: func(ctx context.Context, meta metav1.ObjectMeta) (string, error) {
			return put(ctx, client.Secrets(namespace), &corev1.Secret{ObjectMeta: meta})
		},
	}
}

type writer[T metav1.Object] interface {
	Get(context.Context, string, metav1.GetOptions) (T, error)
	Create(context.Context, T, metav1.CreateOptions) (T, error)
	Update(context.Context, T, metav1.UpdateOptions) (T, error)
}

// put gets past a lost answer, and past a peer that took us for dead and deleted the object.
func put[T metav1.Object](ctx context.Context, objects writer[T], object T) (string, error) {
	write := func() (T, error) {
		if object.GetResourceVersion() == "" {
			return objects.Create(ctx, object, metav1.CreateOptions{})
		}
		return objects.Update(ctx, object, metav1.UpdateOptions{})
	}
	written, err := write()
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		object.SetResourceVersion("")
		if current, err := objects.Get(ctx, object.GetName(), metav1.GetOptions{}); err == nil {
			object.SetResourceVersion(current.GetResourceVersion())
		}
		written, err = write()
	}
	if err != nil {
		return "", err
	}
	return written.GetResourceVersion(), nil
}

func (s Store) remove(ctx context.Context, name string, options metav1.DeleteOptions) error {
	if err := s.objects.Delete(ctx, name, options); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}
