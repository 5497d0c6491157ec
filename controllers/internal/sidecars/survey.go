package sidecars

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A survey is what one listing of the cluster's pods leaves in memory. It keeps no pod.
type survey struct {
	expected       expectation
	runners        labels.Selector
	drainingNodes  sets.Set[string]
	istiodVersions sets.Set[string]
	preview        func(*corev1.Pod) preview

	owners      map[ref]*tally
	jobsRunning bool
	// leftAlone counts the outdated pods that no tally includes.
	leftAlone int
	// unmet and unchecked count the pods with those findings.
	unmet, unchecked int
}

// A tally sums up the pods of one owner.
type tally struct {
	// outdated pods are running and staying. Only the ready ones trigger a restart.
	outdated, ready int
	// example names one of them.
	example string
	// births maps their restartedAt annotations to the earliest creation time seen with each.
	births map[string]time.Time
	// next is the proxy that a restart would give them, and refusal is why that is unknown, if so.
	next    proxy
	refusal string

	platform, runner bool
	// leaving means that one of its pods, outdated or not, is terminating or being drained.
	leaving bool
	// hasJob means that one of its pods is a CI job's.
	hasJob bool
}

func (t *tally) add(other *tally) {
	t.outdated += other.outdated
	t.ready += other.ready
	t.example = max(t.example, other.example)
	t.refusal = max(t.refusal, other.refusal)
	if cmp.Or(cmp.Compare(other.next.image, t.next.image), cmp.Compare(other.next.revision, t.next.revision)) > 0 {
		t.next = other.next
	}
	t.platform = t.platform || other.platform
	t.runner = t.runner || other.runner
	t.leaving = t.leaving || other.leaving
	t.hasJob = t.hasJob || other.hasJob
	for stamp, born := range other.births {
		if t.births == nil {
			t.births = map[string]time.Time{}
		}
		if earliest, known := t.births[stamp]; !known || born.Before(earliest) {
			t.births[stamp] = born
		}
	}
}

func (s *survey) see(pod *corev1.Pod) {
	switch {
	case hasEnded(pod):
	case isJob(pod):
		s.jobsRunning = true
		s.markOwner(pod, tally{hasJob: true})
	case s.isLeaving(pod):
		s.markOwner(pod, tally{leaving: true})
	case !isWarm(pod) && pod.Status.Phase == corev1.PodRunning:
		s.seeStaying(pod)
		return
	}
	// It will not be restarted, so it is not worth a dry run.
	if version, followed := followedVersion(pod); followed && !s.istiodVersions.Has(version) {
		s.leftAlone++
	}
}

func (s *survey) seeStaying(pod *corev1.Pod) {
	switch result := s.check(pod); result.finding {
	case outdated:
		s.countOutdated(pod, result.preview)
	case unmet:
		s.unmet++
	case unchecked:
		s.unchecked++
	}
}

// followedVersion is that of the pod's proxy, if it has one and has not pinned its image.
func followedVersion(pod *corev1.Pod) (version string, followed bool) {
	have := proxyOf(pod)
	return Version(have.image), have != proxy{} && !metav1.HasAnnotation(pod.ObjectMeta, pinnedImageAnnotation)
}

type checked struct {
	finding finding
	preview preview
}

// check goes by the version where a dry run is refused, or a full quota would give a Warning
// about pods that are up to date.
func (s *survey) check(pod *corev1.Pod) checked {
	version, followed := followedVersion(pod)
	if !followed {
		return checked{finding: upToDate}
	}
	switch p := s.preview(pod); {
	case p.err == nil:
		return checked{s.expected.compare(proxyOf(pod), p.next, hasOwnResources(pod)), p}
	case s.istiodVersions.Equal(sets.New(version)):
		return checked{unchecked, p}
	default:
		return checked{outdated, p}
	}
}

func (s *survey) isLeaving(pod *corev1.Pod) bool {
	return isGoing(pod) || s.drainingNodes.Has(pod.Spec.NodeName)
}

func (s *survey) countOutdated(pod *corev1.Pod, p preview) {
	one := tally{
		outdated: 1,
		example:  pod.Name,
		births:   map[string]time.Time{pod.Annotations[restartedAtAnnotation]: pod.CreationTimestamp.Time},
		next:     p.next,
		platform: isPlatform(pod),
		runner:   s.runners.Matches(labels.Set(pod.Labels)),
	}
	if p.err != nil {
		one.refusal = p.err.Error()
	}
	if isReady(pod) {
		one.ready = 1
	}
	s.tallyOf(ownerOf(pod)).add(&one)
}

func (s *survey) markOwner(pod *corev1.Pod, mark tally) {
	if metav1.GetControllerOfNoCopy(pod) != nil {
		s.tallyOf(ownerOf(pod)).add(&mark)
	}
}

func (s *survey) tallyOf(owner ref) *tally {
	if s.owners[owner] == nil {
		s.owners[owner] = &tally{}
	}
	return s.owners[owner]
}

// survey reads all pods. It starts over once if the listing outlasts its continue token.
func (c cluster) survey(ctx context.Context, expected expectation, running istiods) (*survey, error) {
	draining, err := c.drainingNodes(ctx)
	if err != nil {
		return nil, fmt.Errorf("list nodes: %w", err)
	}
	previews := c.previews(ctx)
	for restarted := false; ; restarted = true {
		s := &survey{
			expected: expected, runners: c.settings.Runners, drainingNodes: draining,
			istiodVersions: running.versions(), preview: previews, owners: map[ref]*tally{},
		}
		switch err := c.eachPod(ctx, s.see); {
		case err == nil:
			return s, nil
		case restarted || !apierrors.IsResourceExpired(err):
			return nil, fmt.Errorf("list pods: %w", err)
		}
	}
}

// eachPod holds one page at a time. client-go's pager would fetch ahead.
func (c cluster) eachPod(ctx context.Context, visit func(*corev1.Pod), options ...client.ListOption) error {
	for next := ""; ; {
		var page corev1.PodList
		err := c.retry(func() error {
			return c.reader.List(ctx, &page, append(options, client.Limit(c.settings.PageSize), client.Continue(next))...)
		})
		if err != nil {
			return err
		}
		for i := range page.Items {
			visit(&page.Items[i])
		}
		if next = page.Continue; next == "" {
			return nil
		}
	}
}

func (c cluster) drainingNodes(ctx context.Context) (sets.Set[string], error) {
	var nodes metav1.PartialObjectMetadataList
	nodes.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("NodeList"))
	err := c.retry(func() error {
		return c.reader.List(ctx, &nodes, client.MatchingFields{"spec.unschedulable": "true"})
	})
	names := sets.New[string]()
	for _, node := range nodes.Items {
		names.Insert(node.Name)
	}
	return names, err
}
