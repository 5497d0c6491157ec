package sidecars

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/wait"
	policyclient "k8s.io/client-go/kubernetes/typed/policy/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	istiov1alpha2 "github.com/podrunner/gitlab-runner/controllers/api/istio/v1alpha2"
)

// The reconciler runs one pass at a time, so its memory needs no lock. Losing that memory only
// restarts the backoff and the stall clocks; attempts are recorded on the workloads.
type reconciler struct {
	cluster  cluster
	status   client.SubResourceWriter
	observer observer
	// stop ends the program with an error.
	stop func(error)

	meshChanged atomic.Bool
	fingerprint string
	backoff     wait.Backoff
	stalls      map[ref]stall
	// unstored holds the status on a cluster that has no Istio resource.
	unstored istiov1alpha2.Istio
}

// Add registers the controller with the manager. Passes reach the API server through config,
// which unlike the manager's own should have a timeout.
func Add(mgr manager.Manager, config *rest.Config, settings Settings) error {
	config = rest.CopyConfig(config)
	config.WarningHandlerWithContext = rest.NoWarnings{} // The API server's warnings would be about other people's pods, and come with each dry run.
	direct, err := client.New(config, client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper()})
	if err != nil {
		return err
	}
	policy, err := policyclient.NewForConfig(config)
	if err != nil {
		return err
	}
	stopped, stop := context.WithCancelCause(context.Background())
	r := &reconciler{
		cluster:  cluster{reader: direct, writer: direct, evictions: policy.RESTClient(), settings: settings},
		status:   direct.Status(),
		observer: newObserver(mgr.GetEventRecorder("podrunner-sidecars"), metrics.Registry),
		stop:     stop,
		backoff:  settings.backoff(),
	}
	return errors.Join(r.watch(mgr), mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		select {
		case <-stopped.Done():
			return context.Cause(stopped)
		case <-ctx.Done():
			return nil
		}
	})))
}

// Reconcile runs one pass, and keeps to the documented backoff whatever goes wrong.
func (r *reconciler) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	log, settings := logr.FromContextAsSlogLogger(ctx), r.cluster.settings
	istios, err := r.cluster.istios(ctx)
	if err != nil {
		log.Error("Cannot read the Istio resource", "error", err)
		return reconcile.Result{RequeueAfter: r.backoff.Step()}, nil
	}
	istio := cmp.Or(oldest(istios), &r.unstored)

	expected := expect(istio, settings)
	if fingerprint := expected.fingerprint(proxy{}); fingerprint != r.fingerprint {
		r.fingerprint, r.backoff, r.stalls = fingerprint, settings.backoff(), nil
	}
	meshChanged := r.meshChanged.Swap(false)
	if meshChanged {
		r.backoff = settings.backoff()
	}

	var o outcome
	switch err := r.cluster.checkAlone(ctx, istios); {
	case errors.Is(err, errKymaOperator):
		r.stop(err)
		return reconcile.Result{}, nil
	case err != nil:
		o.unlisted = err
	default:
		o = r.pass(ctx, expected)
	}
	if ctx.Err() != nil {
		return reconcile.Result{}, nil //nolint:nilerr // A pass cut short by shutdown has no outcome to report.
	}
	before := istio.Status
	if err := r.writeStatus(ctx, istio, o); err != nil {
		log.Error("Cannot write the Istio resource's status", "error", err)
		return reconcile.Result{RequeueAfter: r.backoff.Step()}, nil
	}
	// What has just changed may not have been in force yet.
	next := r.waitAfter(istio.Status.State, meshChanged || o.outdated+o.unmet+o.unchecked > 0)
	r.observer.passed(ctx, istio, before, o, next)
	return reconcile.Result{RequeueAfter: next}, nil
}

func (r *reconciler) waitAfter(state istiov1alpha2.State, lookAgain bool) time.Duration {
	if state != istiov1alpha2.StateReady {
		return r.backoff.Step()
	}
	settings := r.cluster.settings
	r.backoff = settings.backoff()
	if lookAgain {
		return settings.BackoffCap
	}
	return settings.Resync
}

// writeStatus leaves istio as it was stored.
func (r *reconciler) writeStatus(ctx context.Context, istio *istiov1alpha2.Istio, o outcome) error {
	before := istio.DeepCopy()
	istio.Status = nextStatus(before, o, time.Now())
	if istio == &r.unstored || equality.Semantic.DeepEqual(before.Status, istio.Status) {
		return nil
	}
	// No optimistic lock: the status is ours alone, and a long pass must not lose to a new label.
	return r.cluster.retry(func() error { return r.status.Patch(ctx, istio, client.MergeFrom(before)) })
}

// istios finds none on a cluster that lacks their CRD.
func (c cluster) istios(ctx context.Context) ([]istiov1alpha2.Istio, error) {
	var list istiov1alpha2.IstioList
	err := c.retry(func() error { return c.reader.List(ctx, &list, client.InNamespace(PlatformNamespace)) })
	if meta.IsNoMatchError(err) || apierrors.IsNotFound(err) {
		return nil, nil
	}
	return list.Items, err
}

func oldest(istios []istiov1alpha2.Istio) *istiov1alpha2.Istio {
	if len(istios) == 0 {
		return nil
	}
	return new(slices.MinFunc(istios, func(a, b istiov1alpha2.Istio) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	}))
}
