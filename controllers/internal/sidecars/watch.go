package sidecars

import (
	"context"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	istiov1alpha2 "github.com/podrunner/gitlab-runner/controllers/api/istio/v1alpha2"
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// theMesh is the only request: there is one mesh, whatever has changed.
var theMesh = reconcile.Request{NamespacedName: client.ObjectKey{Name: "mesh"}}

// watch starts a pass at start-up, and after each change that can give new pods another proxy.
func (r *reconciler) watch(mgr manager.Manager) error {
	// A short wait lets the API server catch up, and gathers the changes of one upgrade.
	soon := r.cluster.settings.BackoffBase
	isOperatorOrIstiod := func(pod client.Object) bool { return isIstiod(pod) || pod.GetLabels()[componentLabel] == kymaComponent }
	isInjector := func(webhooks client.Object) bool { return webhooks.GetLabels()[revisionLabel] != "" }
	specChanged := func(was, is client.Object) bool { return was.GetGeneration() != is.GetGeneration() }

	controller := builder.ControllerManagedBy(mgr).
		Named("sidecars").
		WatchesRawSource(source.Func(func(_ context.Context, q queue) error { q.Add(theMesh); return nil })).
		WatchesMetadata(&corev1.Pod{}, r.on(soon, isOperatorOrIstiod, func(_, _ client.Object) bool { return false })).
		WatchesMetadata(&registrationv1.MutatingWebhookConfiguration{}, r.on(soon, isInjector,
			func(was, is client.Object) bool { return isInjector(is) && specChanged(was, is) })).
		WatchesMetadata(&corev1.Namespace{}, r.on(soon, func(client.Object) bool { return false },
			func(was, is client.Object) bool { return injectionLabels(was) != injectionLabels(is) }))

	kind := istiov1alpha2.GroupVersion.WithKind("Istio")
	if _, err := mgr.GetRESTMapper().RESTMapping(kind.GroupKind(), kind.Version); err == nil {
		controller.WatchesMetadata(&istiov1alpha2.Istio{}, r.on(0, func(client.Object) bool { return true }, specChanged))
	} else if !meta.IsNoMatchError(err) {
		return err
	}
	return controller.Complete(r)
}

func injectionLabels(namespace client.Object) [2]string {
	return [2]string{namespace.GetLabels()[revisionLabel], namespace.GetLabels()["istio-injection"]}
}

// on asks for a pass after a delay, when an object that counts comes or goes, or when an update matters.
func (r *reconciler) on(delay time.Duration, counts func(client.Object) bool, matters func(was, is client.Object) bool) handler.Funcs {
	passIf := func(changed bool, q queue) {
		if changed {
			r.meshChanged.Store(true)
			q.AddAfter(theMesh, delay)
		}
	}
	return handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, q queue) {
			passIf(!e.IsInInitialList && counts(e.Object), q)
		},
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, q queue) { passIf(counts(e.Object), q) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) { passIf(matters(e.ObjectOld, e.ObjectNew), q) },
	}
}
