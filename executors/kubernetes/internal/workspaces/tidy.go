package workspaces

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/jobstore"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
)

const (
	// witnessPatience is how long a replica that has seen a pod stop may take to free its claim.
	witnessPatience = 15 * time.Second
	// The time to the next Tidy: after a lost race, after an error, while a claim is taken, and otherwise.
	racedTidy, failedTidy, busyTidy, idleTidy = time.Second, 15 * time.Second, time.Minute, 10 * time.Minute
	// Never is the time to the next Tidy of a runner with no workspaces, and no setting for any.
	Never = time.Duration(1<<63 - 1)
)

// PodGone takes the state in which a pod of any replica was removed. It reports whether a Tidy is due.
func (p *Pool) PodGone(last *corev1.Pod) bool {
	use, facts, end := last.Labels[pod.WorkspaceLabel], podstatus.Of(last), stopped
	switch {
	case use == "":
		return false
	case facts.JustRejected(p.config.Now()): // Its node had no room, and never touched the volume.
	case !facts.Stopped():
		end = lost
	case facts.HelperKilled():
		end = killed
	case facts.RanHelper():
		end = ran
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ends[use] = end
	return true
}

// Tidy frees the claims whose pods have gone, and deletes those that cannot be trusted or have expired.
// It returns the time to the next call, also with an error.
func (p *Pool) Tidy(ctx context.Context) (next time.Duration, err error) {
	c := p.config
	p.mu.Lock()
	ends := maps.Clone(p.ends) // before the list, which then has the claims of all these pods
	maps.DeleteFunc(p.pauses, func(_ string, paused pause) bool { return paused.stale(c.Now()) })
	p.mu.Unlock()

	// With the setting, it also expires the claims of runners that are gone.
	selector, next := RunnerLabel, idleTidy
	if !c.Settings.Enabled() {
		selector, next = RunnerLabel+"="+c.Runner, Never
	}
	claims, err := List(ctx, c.API, c.Home, selector)
	if err != nil && (c.Settings.Enabled() || !apierrors.IsForbidden(err)) {
		return failedTidy, err
	}

	var errs []error
	var taken []Claim
	for _, claim := range claims {
		switch end, now := ends[claim.Use], c.Now(); {
		case claim.Free():
			judged, expires := whileFree(claim, c.Runner, c.Settings, now)
			if errs = append(errs, p.apply(ctx, claim, judged)); judged.remove == "" {
				next = min(next, expires.Sub(now))
			}
		case claim.Going() || claim.Unreadable:
		case end != unknown:
			errs = append(errs, p.apply(ctx, claim, afterUse(claim.State, end, false, claim.Expires.Sub(claim.Used), now)))
			next = min(next, idleTidy, claim.Expires.Sub(claim.Used))
		default:
			taken, next = append(taken, claim), min(next, busyTidy)
		}
	}
	if errs = append(errs, p.removeAbandoned(ctx, taken)); len(p.suspects) > 0 {
		next = min(next, witnessPatience)
	}
	raced := slices.ContainsFunc(errs, changed)
	if err := errors.Join(slices.DeleteFunc(errs, changed)...); err != nil {
		return min(next, failedTidy), err
	} else if raced {
		return racedTidy, nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.ends, func(use string, _ End) bool { return ends[use] != unknown })
	return next, nil
}

// removeAbandoned deletes the taken claims whose pod went while no replica watched, or was never made.
func (p *Pool) removeAbandoned(ctx context.Context, taken []Claim) error {
	c, before := p.config, p.suspects
	if len(taken) == 0 {
		p.suspects = nil
		return nil
	}
	asked := c.Now()
	pods, err := c.API.List(ctx, cluster.Pods, c.Home, pod.WorkspaceLabel)
	if err != nil {
		return err
	}
	p.suspects = map[string]time.Time{}
	var errs []error
	for _, claim := range taken {
		if slices.ContainsFunc(pods, func(m metav1.ObjectMeta) bool { return m.Labels[pod.WorkspaceLabel] == claim.Use }) {
			continue
		}
		switch since, suspected := before[claim.Use]; {
		case !suspected:
			record, err := c.API.Get(ctx, cluster.Secrets, c.Home, claim.Pod)
			if apierrors.IsNotFound(err) || err == nil && movedOn(record) {
				p.suspects[claim.Use] = c.Now()
			}
			errs = append(errs, cluster.Ignore(err, apierrors.IsNotFound))
		case asked.Sub(since) < witnessPatience:
			p.suspects[claim.Use] = since
		default:
			p.suspects[claim.Use] = since
			errs = append(errs, cluster.Ignore(p.apply(ctx, claim, afterUse(claim.State, lost, false, 0, asked)), changed))
		}
	}
	return errors.Join(errs...)
}

// movedOn reports that a job's record names another pod than its first, which can then no longer start.
func movedOn(record metav1.ObjectMeta) bool {
	entry, _ := jobstore.EntryOf(record)
	return entry.Pod.Name != "" && entry.Pod != entry.Name
}
