package sidecars

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/equality"
	policyclient "k8s.io/client-go/kubernetes/typed/policy/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	istiov1alpha2 "github.com/podrunner/gitlab-runner/controllers/api/istio/v1alpha2"
)

// The reconciler runs one pass at a time, so its memory needs no lock. Losing that memory only
// restarts the backoff and the stall clocks; attempts are recorded on the workloads.
type reconciler struct {
	cluster  cluster
	status   client.SubResourceWriter
	observer observer

	fingerprint   string
	unreadyPasses int
	stalls        map[ref]stall
}

// Add registers the controller with the manager. Passes reach the API server through config,
// which unlike the manager's own should have a timeout.
func Add(mgr manager.Manager, config *rest.Config, settings Settings) error {
	direct, err := client.New(config, client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper()})
	if err != nil {
		return err
	}
	policy, err := policyclient.NewForConfig(config)
	if err != nil {
		return err
	}
	// There is one mesh, whichever Istio resource changed.
	theMesh := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
		return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: PlatformNamespace}}}
	})
	return builder.ControllerManagedBy(mgr).
		Named("sidecars").
		WatchesMetadata(&istiov1alpha2.Istio{}, theMesh, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Complete(&reconciler{
			cluster:  cluster{reader: direct, writer: direct, evictions: policy.RESTClient(), settings: settings},
			status:   direct.Status(),
			observer: newObserver(mgr.GetEventRecorder("podrunner-sidecars"), metrics.Registry),
		})
}

// Reconcile runs one pass, and keeps to the documented backoff whatever goes wrong.
func (r *reconciler) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	log := logr.FromContextAsSlogLogger(ctx)
	istio, err := r.cluster.oldestIstio(ctx)
	if err != nil {
		log.Error("Cannot read the Istio resource", "error", err)
		return reconcile.Result{RequeueAfter: r.backOff()}, nil
	}
	if istio == nil || istio.DeletionTimestamp != nil {
		log.Info("Nothing is restarted without an Istio resource")
		return reconcile.Result{}, nil
	}

	expected := expect(istio, r.cluster.settings)
	if fingerprint := expected.fingerprint(); fingerprint != r.fingerprint {
		r.fingerprint, r.unreadyPasses, r.stalls = fingerprint, 0, nil
	}
	o := r.pass(ctx, expected)
	if ctx.Err() != nil {
		return reconcile.Result{}, nil //nolint:nilerr // A pass cut short by shutdown has no outcome to report.
	}
	before := istio.Status
	if err := r.writeStatus(ctx, istio, o); err != nil {
		log.Error("Cannot write the Istio resource's status", "error", err)
		return reconcile.Result{RequeueAfter: r.backOff()}, nil
	}
	wait := r.waitAfter(istio.Status.State, o)
	r.observer.passed(ctx, istio, before, o, wait)
	return reconcile.Result{RequeueAfter: wait}, nil
}

func (r *reconciler) waitAfter(state istiov1alpha2.State, o outcome) time.Duration {
	if state != istiov1alpha2.StateReady {
		return r.backOff()
	}
	r.unreadyPasses = 0
	if o.outdated > 0 {
		return r.cluster.settings.BackoffCap
	}
	return r.cluster.settings.Resync
}

func (r *reconciler) backOff() time.Duration {
	r.unreadyPasses++
	return r.cluster.settings.backoff(r.unreadyPasses)
}

// writeStatus leaves istio as it was stored.
func (r *reconciler) writeStatus(ctx context.Context, istio *istiov1alpha2.Istio, o outcome) error {
	before := istio.DeepCopy()
	istio.Status = nextStatus(before, o, time.Now())
	if equality.Semantic.DeepEqual(before.Status, istio.Status) {
		return nil
	}
	// No optimistic lock: the status is ours alone, and a long pass must not lose to a new label.
	return r.cluster.retry(func() error { return r.status.Patch(ctx, istio, client.MergeFrom(before)) })
}

// oldestIstio returns nil if there is none.
func (c cluster) oldestIstio(ctx context.Context) (*istiov1alpha2.Istio, error) {
	var list istiov1alpha2.IstioList
	err := c.retry(func() error { return c.reader.List(ctx, &list, client.InNamespace(PlatformNamespace)) })
	if err != nil || len(list.Items) == 0 {
		return nil, err
	}
	return new(slices.MinFunc(list.Items, func(a, b istiov1alpha2.Istio) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})), nil
}
