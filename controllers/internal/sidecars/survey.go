package sidecars

import (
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

// A survey is what one listing of the cluster's pods leaves in memory. It keeps no pod, and
// nothing at all about a pod that is up to date and staying.
type survey struct {
	expected      expectation
	runners       labels.Selector
	drainingNodes sets.Set[string]

	owners         map[ref]*tally
	istiodVersions sets.Set[string]
	jobsRunning    bool
	// leftAlone counts the outdated pods that no tally includes.
	leftAlone int
}

// A tally sums up the pods of one owner.
type tally struct {
	// outdated pods are running and staying. Only the ready ones trigger a restart.
	outdated, ready int
	// example names one of them.
	example string
	// births maps their restartedAt annotations to the earliest creation time seen with each.
	births map[string]time.Time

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

func newSurvey(expected expectation, runners labels.Selector, drainingNodes sets.Set[string]) *survey {
	return &survey{
		expected: expected, runners: runners, drainingNodes: drainingNodes,
		owners: map[ref]*tally{}, istiodVersions: sets.New[string](),
	}
}

func (s *survey) see(pod *corev1.Pod) {
	if version, ok := istiodVersion(pod); ok {
		s.istiodVersions.Insert(version)
	}
	outdated := s.expected.outdated(pod)
	switch {
	case hasEnded(pod):
	case isJob(pod):
		s.jobsRunning = true
		s.markOwner(pod, tally{hasJob: true})
	case s.isLeaving(pod):
		s.markOwner(pod, tally{leaving: true})
	case outdated && pod.Status.Phase == corev1.PodRunning:
		s.countOutdated(pod)
		return
	}
	if outdated {
		s.leftAlone++
	}
}

func (s *survey) isLeaving(pod *corev1.Pod) bool {
	return isGoing(pod) || s.drainingNodes.Has(pod.Spec.NodeName)
}

func (s *survey) countOutdated(pod *corev1.Pod) {
	one := tally{
		outdated: 1,
		example:  pod.Name,
		births:   map[string]time.Time{pod.Annotations[restartedAtAnnotation]: pod.CreationTimestamp.Time},
		platform: isPlatform(pod),
		runner:   s.runners.Matches(labels.Set(pod.Labels)),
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

// awaitedIstiod says why restarted pods would not get the expected proxy yet, or is empty.
func (s *survey) awaitedIstiod() string {
	want := Version(s.expected.image)
	switch {
	case s.istiodVersions.Len() == 0:
		return fmt.Sprintf("no istiod runs in %s", istioNamespace)
	case !s.istiodVersions.Equal(sets.New(want)):
		return fmt.Sprintf("istiod runs at %v, and the expected proxy is %s", sets.List(s.istiodVersions), want)
	default:
		return ""
	}
}

// survey reads all pods. It starts over once if the listing outlasts its continue token.
func (c cluster) survey(ctx context.Context, expected expectation) (*survey, error) {
	draining, err := c.drainingNodes(ctx)
	if err != nil {
		return nil, fmt.Errorf("list nodes: %w", err)
	}
	for restarted := false; ; restarted = true {
		s := newSurvey(expected, c.settings.Runners, draining)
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
