package sidecars

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"

	istiov1alpha2 "github.com/podrunner/gitlab-runner/controllers/api/istio/v1alpha2"
)

// maxNote is the longest note that the API server takes in an event.
const maxNote = 1024

// An observer tells people what passes did, through the log, events and metrics.
type observer struct {
	events   events.EventRecorder
	restarts *prometheus.CounterVec
	outdated prometheus.Gauge
	failed   *prometheus.GaugeVec
	state    *prometheus.GaugeVec
}

func newObserver(recorder events.EventRecorder, registry prometheus.Registerer) observer {
	factory := promauto.With(registry)
	return observer{
		events: recorder,
		restarts: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "podrunner_sidecar_restarts_total", Help: "Workloads rolled and pods evicted.",
		}, []string{"action"}),
		outdated: factory.NewGauge(prometheus.GaugeOpts{
			Name: "podrunner_sidecar_outdated_pods", Help: "Pods with an outdated proxy at the last pass, those left alone included.",
		}),
		failed: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "podrunner_sidecar_failed_workloads", Help: "Workloads that the last pass could not restart.",
		}, []string{"class"}),
		state: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "podrunner_sidecar_state", Help: "1 for the present state of the Istio resource.",
		}, []string{"state"}),
	}
}

func (o observer) handled(ctx context.Context, w *workload, v verdict) {
	log := logr.FromContextAsSlogLogger(ctx).With("kind", w.kind, "workload", w.String())
	object := &corev1.ObjectReference{APIVersion: w.apiVersion, Kind: w.kind, Namespace: w.namespace, Name: w.name, UID: w.uid}
	switch v.action {
	case roll, evict:
		o.restarts.WithLabelValues(string(v.action)).Inc()
		log.Info("Restarting a workload", "action", v.action, "attempt", v.attempts.Count)
		o.event(object, corev1.EventTypeNormal, "ProxySidecarRestart", "Restarting to update the Istio proxy")
	case fail:
		log.Warn("Cannot restart a workload", "platform", w.platform, "cause", v.why)
		o.event(object, corev1.EventTypeWarning, "ProxySidecarRestartFailed", "The Istio proxy is outdated, and cannot be restarted: "+v.why)
	case leave:
		log.Info("Leaving a workload alone", "cause", v.why)
	case await:
		log.Debug("Waiting for a workload", "cause", v.why)
	}
}

func (o observer) passed(ctx context.Context, istio *istiov1alpha2.Istio, before istiov1alpha2.IstioStatus, result outcome, wait time.Duration) {
	status, level, eventType := istio.Status, slog.LevelInfo, corev1.EventTypeNormal
	if status.State == istiov1alpha2.StateWarning || status.State == istiov1alpha2.StateError {
		level, eventType = slog.LevelWarn, corev1.EventTypeWarning
	}
	log := logr.FromContextAsSlogLogger(ctx)
	if result.unmet > 0 {
		log.Warn("Istio does not inject the expected version or resources, so a restart would not help. Change what it injects, or the Istio resource and the --proxy-* settings", "pods", result.unmet)
	}
	log.Log(ctx, level, "Pass ended", "state", status.State, "next", wait.String(), "description", status.Description)
	if status.State != before.State && istio.UID != "" {
		o.event(istio, eventType, string(status.State), result.report().message)
	}

	o.state.Reset()
	o.state.WithLabelValues(string(status.State)).Set(1)
	if result.unlisted == nil && result.awaitedIstiod == "" {
		o.outdated.Set(float64(result.outdated))
		o.failed.WithLabelValues("platform").Set(float64(len(result.platform.failed)))
		o.failed.WithLabelValues("user").Set(float64(len(result.user.failed)))
	}
}

func (o observer) event(object runtime.Object, eventType, reason, note string) {
	o.events.Eventf(object, nil, eventType, reason, "RestartSidecars", "%s", strings.ToValidUTF8(note[:min(len(note), maxNote)], ""))
}
