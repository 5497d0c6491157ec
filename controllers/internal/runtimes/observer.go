package runtimes

import (
	"context"
	"log/slog"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	runtimev1 "github.com/podrunner/gitlab-runner/controllers/api/runtime/v1"
)

// An observer tells people what passes did, through the log, events and metrics.
type observer struct {
	events events.EventRecorder
	state  *prometheus.GaugeVec
	calls  *prometheus.CounterVec
}

func newObserver(recorder events.EventRecorder) observer {
	factory := promauto.With(metrics.Registry)
	return observer{
		events: recorder,
		state: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "podrunner_runtime_state", Help: "1 for the present state and reason of each Runtime.",
		}, []string{"namespace", "name", "state", "reason"}),
		calls: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "podrunner_runtime_gardener_errors_total", Help: "Calls to Gardener that failed.",
		}, []string{"call"}),
	}
}

func (o observer) gardenerFailed(ctx context.Context, rt *runtimev1.Runtime, call string, err error) {
	o.calls.WithLabelValues(call).Inc()
	o.warn(ctx, rt, "GardenerCallFailed", "Cannot "+call+" the Shoot: "+err.Error())
}

func (o observer) wrote(ctx context.Context, s *stored, w write) {
	logr.FromContextAsSlogLogger(ctx).Info("Wrote to Gardener", "call", w, "shoot", s.runtime.Spec.Shoot.Name, "generation", s.runtime.Generation)
	if s.ignored != nil && w != deleteShoot {
		o.warn(ctx, s.runtime, "FieldsIgnored", "These fields have no effect on the Shoot: "+s.ignored.Error())
	}
}

func (o observer) passed(ctx context.Context, before, after *runtimev1.Runtime, next step) {
	if next.deferred {
		o.warn(ctx, after, "ShootOutOfSync", "The Shoot is out of sync: it is hibernated, and catches up with the Runtime after it wakes")
	}
	now := latest(after)
	if now.reason == "" {
		return
	}
	was := latest(before)
	if now != was {
		o.forget(client.ObjectKeyFromObject(after))
		if now.state == runtimev1.StateFailed {
			o.warn(ctx, after, now.reason, now.message)
		} else {
			o.tell(ctx, after, slog.LevelInfo, corev1.EventTypeNormal, now.reason, now.message)
		}
	}
	o.state.WithLabelValues(after.Namespace, after.Name, string(now.state), now.reason).Set(1)
}

func (o observer) forget(key client.ObjectKey) {
	o.state.DeletePartialMatch(prometheus.Labels{"namespace": key.Namespace, "name": key.Name})
}

func (o observer) warn(ctx context.Context, rt *runtimev1.Runtime, reason, message string) {
	o.tell(ctx, rt, slog.LevelWarn, corev1.EventTypeWarning, reason, message)
}

func (o observer) tell(ctx context.Context, rt *runtimev1.Runtime, level slog.Level, eventType, reason, message string) {
	logr.FromContextAsSlogLogger(ctx).Log(ctx, level, message, "reason", reason)
	o.events.Eventf(rt, nil, eventType, reason, "Reconcile", "%s", shorten(message))
}

// latest reads back the row that the status last reported.
func latest(rt *runtimev1.Runtime) statusRow {
	for _, name := range []string{deprovisioned, provisioned} {
		if c := meta.FindStatusCondition(rt.Status.Conditions, name); c != nil {
			return statusRow{rt.Status.State, name, c.Reason, c.Message}
		}
	}
	return statusRow{}
}
