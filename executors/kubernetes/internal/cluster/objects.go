package cluster

import (
	"context"
	"io"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Kind is a resource's plural name.
type Kind string

// The kinds that the executor lists.
const (
	Pods    Kind = "pods"
	Secrets Kind = "secrets"
	Leases  Kind = "leases"
	Claims  Kind = "persistentvolumeclaims"
)

func (k Kind) resource() schema.GroupVersionResource {
	if k == Leases {
		return coordinationv1.SchemeGroupVersion.WithResource(string(k))
	}
	return corev1.SchemeGroupVersion.WithResource(string(k))
}

// List returns the metadata of the objects that match a label selector.
func (c *Client) List(ctx context.Context, kind Kind, namespace, selector string) ([]metav1.ObjectMeta, error) {
	ctx, stop := context.WithTimeout(ctx, CallTimeout)
	defer stop()
	list, err := c.Metadata.Resource(kind.resource()).Namespace(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	objects := make([]metav1.ObjectMeta, len(list.Items))
	for i, item := range list.Items {
		objects[i] = item.ObjectMeta
	}
	return objects, nil
}

// Get returns an object's metadata.
func (c *Client) Get(ctx context.Context, kind Kind, namespace, name string) (metav1.ObjectMeta, error) {
	ctx, stop := context.WithTimeout(ctx, CallTimeout)
	defer stop()
	object, err := c.Metadata.Resource(kind.resource()).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return metav1.ObjectMeta{}, err
	}
	return object.ObjectMeta, nil
}

// Delete removes an object.
func (c *Client) Delete(ctx context.Context, kind Kind, namespace, name string, options metav1.DeleteOptions) error {
	ctx, stop := context.WithTimeout(ctx, CallTimeout)
	defer stop()
	return c.Metadata.Resource(kind.resource()).Namespace(namespace).Delete(ctx, name, options)
}

// GetSecret returns a whole Secret.
func (c *Client) GetSecret(ctx context.Context, namespace, name string) (*corev1.Secret, error) {
	return c.Secrets(namespace).Get(ctx, name, metav1.GetOptions{})
}

// PutSecret creates a Secret that has no resource version, and else updates that version.
func (c *Client) PutSecret(ctx context.Context, secret *corev1.Secret) (metav1.ObjectMeta, error) {
	written, err := put(ctx, c.Secrets(secret.Namespace), secret)
	if err != nil {
		return metav1.ObjectMeta{}, err
	}
	return written.ObjectMeta, nil
}

// PutLease is PutSecret for a Lease that is renewed now.
func (c *Client) PutLease(ctx context.Context, meta metav1.ObjectMeta, holder string, lasts time.Duration) (metav1.ObjectMeta, error) {
	written, err := put(ctx, c.Coordination.Leases(meta.Namespace), &coordinationv1.Lease{ObjectMeta: meta, Spec: coordinationv1.LeaseSpec{
		HolderIdentity: &holder, LeaseDurationSeconds: new(int32(lasts / time.Second)), RenewTime: new(metav1.NowMicro()),
	}})
	if err != nil {
		return metav1.ObjectMeta{}, err
	}
	return written.ObjectMeta, nil
}

// ListClaims returns the whole PersistentVolumeClaims that match a label selector.
func (c *Client) ListClaims(ctx context.Context, namespace, selector string) ([]corev1.PersistentVolumeClaim, error) {
	ctx, stop := context.WithTimeout(ctx, CallTimeout)
	defer stop()
	list, err := c.PersistentVolumeClaims(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// PutClaim is PutSecret for a PersistentVolumeClaim.
func (c *Client) PutClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	ctx, stop := context.WithTimeout(ctx, CallTimeout)
	defer stop()
	_, err := put(ctx, c.PersistentVolumeClaims(claim.Namespace), claim)
	return err
}

type writer[T metav1.Object] interface {
	Create(context.Context, T, metav1.CreateOptions) (T, error)
	Update(context.Context, T, metav1.UpdateOptions) (T, error)
}

func put[T metav1.Object](ctx context.Context, objects writer[T], object T) (T, error) {
	if object.GetResourceVersion() == "" {
		return objects.Create(ctx, object, metav1.CreateOptions{})
	}
	return objects.Update(ctx, object, metav1.UpdateOptions{})
}

// Ignore drops an error that is harmless.
func Ignore(err error, harmless func(error) bool) error {
	if harmless(err) {
		return nil
	}
	return err
}

// PodEvents lists the events of one pod.
func (c *Client) PodEvents(ctx context.Context, namespace string, uid types.UID) ([]corev1.Event, error) {
	events, err := c.Events(namespace).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(uid)})
	if err != nil {
		return nil, err
	}
	return events.Items, nil
}

// PodLog returns the output of a container.
func (c *Client) PodLog(ctx context.Context, pod types.NamespacedName, options corev1.PodLogOptions) (io.ReadCloser, error) {
	return c.Pods(pod.Namespace).GetLogs(pod.Name, &options).Stream(ctx)
}
