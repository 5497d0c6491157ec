// Package jobstore keeps each job's record in one Secret, from before the job is
// planned until its pod is gone. Every write is a compare-and-swap, so of two
// runners that both think that they hold a job, only one can move it on.
package jobstore

import (
	"context"
	"errors"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
)

// The ways in which a record is not this runner's to write.
var (
	ErrTakenOver  = errors.New("another runner holds the job's record")
	ErrGone       = errors.New("the job's record was deleted")
	errUnreadable = errors.New("this runner cannot read a job")
)

// Secrets is the part of the API server that a Store uses.
type Secrets interface {
	GetSecret(ctx context.Context, namespace, name string) (*corev1.Secret, error)
	PutSecret(ctx context.Context, secret *corev1.Secret) (metav1.ObjectMeta, error)
	Delete(ctx context.Context, kind cluster.Kind, namespace, name string, options metav1.DeleteOptions) error
}

// Heartbeat is the holder's sign of life.
type Heartbeat interface {
	// Publish makes sure that a successor would look in the namespace.
	Publish(ctx context.Context, namespace string) error
	// Owner refers to the heartbeat, if that can own an object in the namespace.
	Owner(namespace string) (metav1.OwnerReference, bool)
}

// Store writes records in the name of one holder.
type Store struct {
	API       Secrets
	Heartbeat Heartbeat
	// Home is the configured namespace.
	Home, Runner, Holder string
}

// Saved is the answer to a write.
type Saved struct {
	Meta metav1.ObjectMeta
	// Complete means that a successor could start the job from the record alone.
	Complete bool
}

// Save creates or updates the record. It may be repeated after any error.
func (s Store) Save(ctx context.Context, j Job) (Saved, error) {
	saved, err := s.write(ctx, j)
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		// The change may be our own, whose answer was lost, or the garbage collector's.
		current, unread := s.API.GetSecret(ctx, j.Meta.Namespace, j.Meta.Name)
		switch {
		case apierrors.IsNotFound(unread) && j.Meta.ResourceVersion == "" && apierrors.IsConflict(err):
			// A quota's conflict, and not the record's.
		case unread != nil:
			err = unread
		case current.Labels[pod.HolderLabel] != s.Holder || epochOf(current.ObjectMeta) != j.Epoch:
			return Saved{}, ErrTakenOver
		default:
			j.Meta = current.ObjectMeta
			if saved, err = s.write(ctx, j); apierrors.IsConflict(err) {
				err = errors.New("the job's Secret keeps changing") // any error that is no answer is tried again
			}
		}
	}
	if namesSecret(err) {
		return Saved{}, ErrGone
	}
	return saved, err
}

// namesSecret tells a missing Secret from a missing namespace.
func namesSecret(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && apierrors.IsNotFound(err) && (status.ErrStatus.Details == nil || status.ErrStatus.Details.Kind != "namespaces")
}

func (s Store) write(ctx context.Context, j Job) (Saved, error) {
	for _, namespace := range []string{j.Meta.Namespace, j.PodName().Namespace} {
		if namespace == "" {
			continue
		}
		if err := s.Heartbeat.Publish(ctx, namespace); err != nil {
			return Saved{}, err
		}
	}
	data, err := j.data()
	if err != nil {
		return Saved{}, err
	}
	secret := &corev1.Secret{ObjectMeta: j.Meta, Type: corev1.SecretTypeDockerConfigJson, Data: data}
	Mark(&secret.ObjectMeta, s.Runner, s.Holder, j.Ticket)
	secret.Annotations[epochAnnotation], secret.Annotations[podAnnotation] = strconv.Itoa(j.Epoch), j.PodName().String()
	secret.Annotations[pod.HomeAnnotation] = s.Home
	secret.ManagedFields, secret.OwnerReferences = nil, s.owners(j)
	meta, err := s.API.PutSecret(ctx, secret)
	meta.ManagedFields = nil
	return Saved{meta, len(data[wire.PlanFile])+len(data[payloadKey]) > 0}, err
}

// owners let the cluster collect a record once both its pod and its runner are gone for good.
// The pod alone would take the record with it, and nobody could then tell GitLab.
func (s Store) owners(j Job) []metav1.OwnerReference {
	heartbeat, ok := s.Heartbeat.Owner(j.Meta.Namespace)
	if !ok || !j.Bound || !j.ServesPod() || j.PodUID == "" || j.Verdict != nil {
		return nil
	}
	return []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: j.Pod, UID: j.PodUID}, heartbeat}
}

// Load reads a record. It returns ErrTakenOver unless the holder is the one that was listed.
func (s Store) Load(ctx context.Context, listed Entry) (Job, error) {
	secret, err := s.API.GetSecret(ctx, listed.Name.Namespace, listed.Name.Name)
	switch {
	case apierrors.IsNotFound(err):
		return Job{}, ErrGone
	case err != nil:
		return Job{}, err
	case secret.Labels[pod.HolderLabel] != listed.Holder || epochOf(secret.ObjectMeta) != listed.Epoch:
		return Job{}, ErrTakenOver
	}
	return read(secret)
}

// Claim takes over a job as it was loaded. Of several runners that try, one succeeds.
func (s Store) Claim(ctx context.Context, j Job) (Job, error) {
	j.Epoch++
	saved, err := s.write(ctx, j)
	if apierrors.IsNotFound(err) {
		err = ErrGone
	}
	j.Meta = saved.Meta
	return j, err
}

// Delete removes a record.
func (s Store) Delete(ctx context.Context, name types.NamespacedName) error {
	return cluster.Ignore(s.API.Delete(ctx, cluster.Secrets, name.Namespace, name.Name, metav1.DeleteOptions{}), apierrors.IsNotFound)
}
