package kubernetes

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// extrasTimeout bounds a call that only adds detail to the log.
const extrasTimeout = 5 * time.Second

// printNewEvents is FF_PRINT_POD_EVENTS.
func (o *observation) printNewEvents(ctx context.Context) {
	if !o.record.PodEvents {
		return
	}
	for _, event := range o.podEvents(ctx, o.p) {
		if !slices.Contains(o.printed, event.UID) {
			o.printed = append(o.printed, event.UID)
			o.voice.say("Event (%s) %s: %s", event.Type, event.Reason, event.Message)
		}
	}
}

// printWarningEvents is print_pod_warning_events.
func (r *run) printWarningEvents(ctx context.Context, p *placement) {
	if !r.settings.EffectivePrintPodWarningEvents() {
		return
	}
	for _, event := range r.podEvents(ctx, p) {
		if event.Type == corev1.EventTypeWarning {
			r.voice.warn("Event %s: %s", event.Reason, event.Message)
		}
	}
}

func (r *run) podEvents(ctx context.Context, p *placement) []corev1.Event {
	pod := p.pod.Load()
	if pod == nil || !r.access.can(readEvents) {
		return nil
	}
	ctx, stop := context.WithTimeout(ctx, extrasTimeout)
	defer stop()
	events, err := r.client.Events(p.namespace).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(pod.UID)})
	if err != nil {
		r.log.WithError(err).Debug("Cannot read the pod's events")
		return nil
	}
	return events.Items
}
