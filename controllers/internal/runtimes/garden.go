package runtimes

import (
	"context"
	"errors"

	gardener "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// garden reads and writes the Shoots of one Gardener project.
type garden struct {
	client    client.Client
	namespace string
}

// read returns nil if there is no such Shoot.
func (g garden) read(ctx context.Context, name string) (*gardener.Shoot, error) {
	shoot := &gardener.Shoot{}
	if err := g.client.Get(ctx, client.ObjectKey{Namespace: g.namespace, Name: name}, shoot); err != nil {
		return nil, unlessGone(err)
	}
	return shoot, nil
}

// write carries out a step, and returns the Shoot as it then is. With revive, it also asks Gardener
// to retry a failed Shoot, unless the write changes its spec and so causes a retry anyway.
func (g garden) write(ctx context.Context, s step, current *gardener.Shoot, revive bool) (*gardener.Shoot, error) {
	shoot := s.shoot.DeepCopy()
	var err error
	switch s.write {
	case createShoot:
		err = g.client.Create(ctx, shoot)
	case patchShoot:
		// A merge patch replaces the worker list whole; server-side apply could leave removed workers behind.
		err = g.client.Patch(ctx, shoot, lockedMergeFrom(current))
	case deleteShoot:
		shoot, err = g.delete(ctx, shoot)
	}
	// Only the answer shows whether the spec changed, as Gardener fills in defaults first.
	if err == nil && revive && shoot != nil && failed(shoot) {
		err = g.annotate(ctx, shoot, constants.GardenerOperation, constants.ShootOperationRetry)
	}
	return shoot, err
}

func (g garden) delete(ctx context.Context, shoot *gardener.Shoot) (*gardener.Shoot, error) {
	if shoot.DeletionTimestamp != nil {
		return shoot, nil
	}
	if err := g.annotate(ctx, shoot, constants.ConfirmationDeletion, "true"); err != nil {
		return nil, unlessGone(err)
	}
	if err := g.client.Delete(ctx, shoot, client.Preconditions{UID: &shoot.UID}); err != nil {
		return nil, unlessGone(err)
	}
	return g.read(ctx, shoot.Name)
}

func (g garden) annotate(ctx context.Context, shoot *gardener.Shoot, key, value string) error {
	if shoot.Annotations[key] == value {
		return nil
	}
	patch := lockedMergeFrom(shoot.DeepCopy())
	metav1.SetMetaDataAnnotation(&shoot.ObjectMeta, key, value)
	return g.client.Patch(ctx, shoot, patch)
}

// unlessGone drops the error that says that there is no such Shoot. Any other 404 stays one:
// Gardener's API is an extension that can go missing, and a dropped finalizer orphans a cluster.
func unlessGone(err error) error {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if ok && apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) &&
		status.ErrStatus.Details != nil && status.ErrStatus.Details.Name != "" {
		return nil
	}
	return err
}

// lockedMergeFrom makes a patch that fails if the object has changed since the pass looked at it.
func lockedMergeFrom(before client.Object) client.Patch {
	return client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
}
