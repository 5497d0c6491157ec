package runtimes

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	runtimev1 "github.com/podrunner/gitlab-runner/controllers/api/runtime/v1"
)

// concurrentPasses keeps one slow answer from Gardener from delaying every other Runtime's deadline.
const concurrentPasses = 8

type reconciler struct {
	client   client.Client
	garden   garden
	observer observer
	settings Settings
}

// Add registers the controller with the manager. Passes reach the Runtimes' cluster and Gardener
// through the two configs, which unlike the manager's own should have a timeout.
func Add(mgr manager.Manager, cluster, gardener *rest.Config, settings Settings) error {
	direct, err := client.New(cluster, client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper()})
	if err != nil {
		return err
	}
	shoots, err := client.New(gardener, client.Options{Scheme: mgr.GetScheme()})
	if err != nil {
		return err
	}
	// Not status changes: those are our own.
	triggers := predicate.Or[client.Object](
		predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{}, predicate.LabelChangedPredicate{})
	return builder.ControllerManagedBy(mgr).
		For(&runtimev1.Runtime{}, builder.OnlyMetadata, builder.WithPredicates(triggers)).
		WithOptions(controller.Options{MaxConcurrentReconciles: concurrentPasses}).
		Complete(&reconciler{
			client:   direct,
			garden:   garden{client: shoots, namespace: settings.Shoots.Namespace()},
			observer: newObserver(mgr.GetEventRecorder("podrunner-runtime")),
			settings: settings,
		})
}

// Reconcile schedules every retry itself: controller-runtime's backoff could sleep past a deadline.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	after, err := r.reconcile(ctx, request.NamespacedName)
	switch {
	case apierrors.IsNotFound(err):
		r.observer.forget(request.NamespacedName)
	case apierrors.IsConflict(err):
		after = atOnce
	case err != nil:
		log.FromContext(ctx).Error(err, "Cannot read or write the Runtime")
		after = r.settings.Intervals.Retry
	}
	return reconcile.Result{RequeueAfter: after}, nil
}

func (r *reconciler) reconcile(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	stored, err := load(ctx, r.client, key)
	if err != nil {
		return 0, err
	}
	before := stored.runtime
	if before.DeletionTimestamp != nil && !controllerutil.ContainsFinalizer(before, finalizer) {
		return 0, nil
	}

	shoot, err := r.garden.read(ctx, before.Spec.Shoot.Name)
	p := newPass(before, stored.undecodable, time.Now(), r.settings)
	var next step
	if err != nil {
		r.observer.gardenerFailed(ctx, before, "read", err)
		next = p.unreadable(err)
	} else {
		next = p.decide(shoot)
	}

	if next.write != noWrite {
		// The finalizer and the start time must be stored before the first write to Gardener.
		if err := stored.save(ctx, r.client, p.runtime); err != nil {
			return 0, err
		}
		if shoot, err = r.garden.write(ctx, next, shoot, before.Status.Recovering); err != nil {
			r.observer.gardenerFailed(ctx, stored.runtime, string(next.write), err)
			next = p.refused(next, err)
		} else {
			r.observer.wrote(ctx, stored, next.write)
			next = p.accepted(next, shoot)
		}
	}

	if err := stored.save(ctx, r.client, p.runtime); err != nil {
		return 0, err
	}
	r.observer.passed(ctx, before, stored.runtime, next)
	return next.after, nil
}
