package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/diagnosis"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/heartbeat"
)

const (
	// idleSweepInterval finds what no heartbeat points to, such as a delete that we gave up.
	idleSweepInterval = 10 * time.Minute
	parallelAdoptions = 8
)

var (
	podsResource = corev1.SchemeGroupVersion.WithResource("pods")
	// jobNamespace keeps a forged heartbeat from pointing us at any other namespace.
	jobNamespace = regexp.MustCompile(`^ci-job-\d+$`)
)

// watchPeers sweeps at start-up, and whenever another replica dies or leaves.
func (e *executor) watchPeers(ctx context.Context) {
	surveyor := e.heart.Surveyor()
	var swept time.Time
	for ok := true; ok; ok = sleep(ctx, heartbeat.Interval) {
		peers, err := survey(ctx, surveyor)
		if e.sweepDue.Swap(false) {
			swept = time.Time{}
		}
		if dead := withState(peers, heartbeat.Dead); err == nil && (len(dead) > 0 || time.Since(swept) > idleSweepInterval) {
			if err = e.sweep(ctx, surveyor, dead); err == nil {
				swept = time.Now()
			}
		}
		switch {
		case err != nil:
			e.log.WithError(err).Debug("Cannot look for the jobs of other replicas")
			e.health.setUnsettled(fmt.Errorf("cannot look for the jobs of other replicas: %w", err))
		// The jobs of a replica that may be dead will count against our limits.
		case !slices.ContainsFunc(withState(peers, heartbeat.Unproven), func(p heartbeat.Peer) bool { return len(p.Namespaces) > 0 }):
			e.health.settle()
		}
	}
}

func survey(ctx context.Context, surveyor *heartbeat.Surveyor) (map[string]heartbeat.Peer, error) {
	ctx, stop := context.WithTimeout(ctx, beatTimeout)
	defer stop()
	return surveyor.Survey(ctx)
}

func withState(peers map[string]heartbeat.Peer, state heartbeat.State) []heartbeat.Peer {
	return slices.DeleteFunc(slices.Collect(maps.Values(peers)), func(p heartbeat.Peer) bool { return p.State != state })
}

// sweep adopts the jobs that nobody holds, and reaps what belongs to no job.
func (e *executor) sweep(ctx context.Context, surveyor *heartbeat.Surveyor, dead []heartbeat.Peer) error {
	namespaces := []string{e.home}
	for _, peer := range dead {
		namespaces = append(namespaces, peer.Namespaces...)
	}
	slices.Sort(namespaces)
	var found []inventory
	for _, namespace := range slices.Compact(namespaces) {
		inventory, err := e.takeInventory(ctx, namespace)
		if err != nil && (namespace == e.home || !diagnosis.RightRefused(err)) {
			return err
		}
		if err == nil {
			found = append(found, inventory)
		}
	}
	// A holder's heartbeat is older than its objects, so this survey knows them all.
	peers, err := survey(ctx, surveyor)
	if err != nil {
		return err
	}
	abandoned := func(object metav1.Object) bool {
		peer, beats := peers[object.GetLabels()[holderLabel]]
		return !e.holds(object.GetName()) && (!beats || peer.State == heartbeat.Dead)
	}

	var work errgroup.Group
	work.SetLimit(parallelAdoptions)
	for _, inventory := range found {
		jobs, leftovers := inventory.sort(abandoned)
		for _, name := range jobs {
			work.Go(func() error { return e.adopt(ctx, inventory.namespace, name, abandoned) })
		}
		for _, leftover := range leftovers {
			work.Go(func() error { return e.reap(ctx, leftover) })
		}
		inUse := len(inventory.secrets) > 0 || e.holds(inventory.namespace)
		if !inUse && e.settings.NamespacePerJob && inventory.namespace != e.home && jobNamespace.MatchString(inventory.namespace) &&
			slices.ContainsFunc(withState(peers, heartbeat.Dead), func(p heartbeat.Peer) bool { return slices.Contains(p.Namespaces, inventory.namespace) }) {
			work.Go(func() error { return e.reap(ctx, leftover{resource: namespacesResource, name: inventory.namespace}) })
		}
	}
	if err := work.Wait(); err != nil {
		return err
	}
	var errs []error
	for _, peer := range dead {
		errs = append(errs, ignore(surveyor.Bury(ctx, peer), apierrors.IsConflict))
	}
	return errors.Join(errs...)
}

var namespacesResource = corev1.SchemeGroupVersion.WithResource("namespaces")

// inventory is what the replicas of this runner have in one namespace.
type inventory struct {
	namespace     string
	pods, secrets []metav1.PartialObjectMetadata
}

// leftover is an object that belongs to no job.
type leftover struct {
	resource        schema.GroupVersionResource
	namespace, name string
}

// takeInventory lists pods first. A Secret is older than its pod, so a listed pod
// with no listed Secret has lost it.
func (e *executor) takeInventory(ctx context.Context, namespace string) (inventory, error) {
	ctx, stop := context.WithTimeout(ctx, cluster.CallTimeout)
	defer stop()
	found, ours := inventory{namespace: namespace}, metav1.ListOptions{LabelSelector: e.selector()}
	if e.access.can(reapPods) {
		pods, err := e.client.Metadata.Resource(podsResource).Namespace(namespace).List(ctx, ours)
		if err != nil {
			return found, err
		}
		found.pods = pods.Items
	}
	secrets, err := e.client.Metadata.Resource(secretsResource).Namespace(namespace).List(ctx, ours)
	if err != nil {
		return found, err
	}
	found.secrets = secrets.Items
	return found, nil
}

// sort picks out the Secrets whose jobs need a runner, and the objects that should go.
func (i inventory) sort(abandoned func(metav1.Object) bool) (jobs []string, leftovers []leftover) {
	newest, stored := map[string]int{}, map[string]bool{}
	for _, secret := range i.secrets {
		id := secret.Labels[jobLabel]
		newest[id], stored[secret.Name] = max(newest[id], epochOf(&secret)), true
	}
	for _, secret := range i.secrets {
		switch {
		case !abandoned(&secret):
		case epochOf(&secret) == newest[secret.Labels[jobLabel]]:
			jobs = append(jobs, secret.Name)
		default: // the job has moved to another pod
			leftovers = append(leftovers, leftover{secretsResource, i.namespace, secret.Name}, leftover{podsResource, i.namespace, secret.Name})
		}
	}
	for _, pod := range i.pods {
		if !stored[pod.Name] && abandoned(&pod) && (pod.DeletionTimestamp == nil || time.Until(pod.DeletionTimestamp.Time) > 0) {
			leftovers = append(leftovers, leftover{podsResource, i.namespace, pod.Name})
		}
	}
	return jobs, leftovers
}

func (e *executor) reap(ctx context.Context, object leftover) error {
	ctx, stop := context.WithTimeout(ctx, cluster.CallTimeout)
	defer stop()
	err := e.client.Metadata.Resource(object.resource).Namespace(object.namespace).Delete(ctx, object.name, e.deleteOptions(nil))
	if err == nil {
		e.observer.Reaped(object.resource.Resource)
		e.log.Infof("Removed %s/%s, which belonged to no job", object.resource.Resource, object.name)
	}
	return ignore(ignore(err, apierrors.IsNotFound), apierrors.IsConflict)
}
