package sidecars

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// istiods holds the versions that run, by revision.
type istiods map[string]sets.Set[string]

func isIstiod(pod metav1.Object) bool {
	return pod.GetLabels()["app"] == "istiod" || strings.HasPrefix(pod.GetName(), "istiod")
}

func (c cluster) istiods(ctx context.Context) (istiods, error) {
	running := istiods{}
	return running, c.eachPod(ctx, running.see, client.InNamespace(c.settings.IstioNamespace))
}

func (running istiods) see(pod *corev1.Pod) {
	if !isIstiod(pod) || pod.Status.Phase != corev1.PodRunning || len(pod.Spec.Containers) == 0 {
		return
	}
	discovery := cmp.Or(container(pod.Spec.Containers, "discovery"), &pod.Spec.Containers[0])
	revision := cmp.Or(pod.Labels[revisionLabel], defaultRevision)
	running[revision] = running[revision].Union(sets.New(cmp.Or(Version(discovery.Image), pod.Labels["app.kubernetes.io/version"], "unknown")))
}

func (running istiods) versions() (all sets.Set[string]) {
	for _, versions := range running {
		all = all.Union(versions)
	}
	return all
}

// awaited says why nothing should be restarted yet, or is empty.
func (running istiods) awaited(settings Settings) string {
	if len(running) == 0 {
		return fmt.Sprintf("no istiod runs in %s (see --istio-namespace)", settings.IstioNamespace)
	}
	for _, revision := range slices.Sorted(maps.Keys(running)) {
		if versions := running[revision]; versions.Len() > 1 {
			return fmt.Sprintf("istiod of revision %s runs at %v, and a new pod could get either proxy", revision, sets.List(versions))
		}
	}
	if want := Version(settings.ProxyImage); want != "" && !running.versions().Has(want) {
		return fmt.Sprintf("istiod runs at %v, and --proxy-image is at %s", sets.List(running.versions()), want)
	}
	return ""
}
