package kubernetes

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/replicas"
)

// OtherReleaseStays reports that the runner has a replica in the configured namespace that will outlast this release.
// That replica takes over the release's jobs and workspaces, and sweeps up the rest.
func OtherReleaseStays(ctx context.Context, settings *config.Kubernetes, identity, release string) (bool, error) {
	client, err := cluster.Connect(settings)
	if err != nil {
		return false, err
	}
	ctx, stop := context.WithTimeout(ctx, cluster.CallTimeout)
	defer stop()
	orders, err := (&orderReader{client: client, refused: map[cluster.Kind]time.Time{}}).latest(ctx, settings)
	if err != nil {
		return false, err
	}
	for _, kind := range []cluster.Kind{cluster.Leases, cluster.Secrets} {
		heartbeats, err := client.List(ctx, kind, settings.EffectiveNamespace(), replicas.HeartbeatLabel)
		if cluster.Ignore(err, apierrors.IsForbidden) != nil {
			return false, fmt.Errorf("looking for other releases of the runner at %s: %w", client.Host(), err)
		}
		if slices.ContainsFunc(heartbeats, func(heartbeat metav1.ObjectMeta) bool { return outlasts(heartbeat, identity, release, orders) }) {
			return true, nil
		}
	}
	return false, nil
}

// outlasts is false for a release that is being uninstalled too, or each would leave its jobs to the other.
func outlasts(heartbeat metav1.ObjectMeta, identity, release string, orders map[string]string) bool {
	for key := range orders {
		if tag, ours := strings.CutPrefix(key, orderPrefix+identity); ours && tag != "" && strings.HasPrefix(heartbeat.Labels[pod.HolderLabel], tag) {
			return false
		}
	}
	return replicas.Serves(heartbeat, identity) && !strings.HasPrefix(heartbeat.Labels[pod.HolderLabel], executors.ReleaseTag(release))
}
