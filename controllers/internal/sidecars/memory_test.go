package sidecars

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"
	"weak"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A fleet makes its pods page by page, so that whatever stays in memory is the pass's doing.
// Pods come ten to a StatefulSet.
type fleet struct {
	client.Client
	pods, outdatedWorkloads int
	// onPage runs when the pass has the most in hand: all that it has kept, and a new page.
	onPage func(*corev1.PodList)
	rolled int
}

func (f *fleet) List(_ context.Context, list client.ObjectList, options ...client.ListOption) error {
	page, ok := list.(*corev1.PodList)
	if !ok {
		return nil
	}
	asked := (&client.ListOptions{}).ApplyOptions(options)
	if asked.Namespace == "istio-system" {
		page.Items = []corev1.Pod{*injectedPod()}
		page.Items[0].Name = "istiod"
		return nil
	}
	first, _ := strconv.Atoi(asked.Continue)
	end := min(first+int(asked.Limit), f.pods)
	for i := first; i < end; i++ {
		page.Items = append(page.Items, *f.pod(i))
	}
	if end < f.pods {
		page.Continue = strconv.Itoa(end)
	}
	f.onPage(page)
	return nil
}

func (f *fleet) pod(i int) *corev1.Pod {
	pod := injectedPod()
	pod.Name = fmt.Sprint("web-", i)
	pod.Annotations["padding"] = strings.Repeat(pod.Name, 8<<10/len(pod.Name)) // About a real injected pod's size.
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "StatefulSet", Name: fmt.Sprint("web-", i/10), Controller: new(true)}}
	if i/10 < f.outdatedWorkloads {
		pod.Spec.Containers[0].Image = "istio/proxyv2:1.26.4"
	}
	return pod
}

func (f *fleet) Get(context.Context, client.ObjectKey, client.Object, ...client.GetOption) error {
	return nil
}

func (f *fleet) Create(_ context.Context, pod client.Object, _ ...client.CreateOption) error {
	injectedPod().DeepCopyInto(pod.(*corev1.Pod))
	return nil
}

func (f *fleet) Patch(context.Context, client.Object, client.Patch, ...client.PatchOption) error {
	f.rolled++
	return nil
}

func (f *fleet) pass(t testing.TB) {
	r := &reconciler{
		cluster:  cluster{reader: f, writer: f, settings: Settings{IstioNamespace: "istio-system", Runners: labels.Nothing(), PageSize: 30, MaxAttempts: 3, StallDeadline: time.Hour}},
		observer: newObserver(&events.FakeRecorder{}, prometheus.NewRegistry()),
	}
	f.rolled = 0
	r.pass(logr.NewContextWithSlogLogger(t.Context(), slog.New(slog.DiscardHandler)), expectation{})
	require.Equal(t, f.outdatedWorkloads, f.rolled)
}

func TestPassKeepsNoEarlierPage(t *testing.T) {
	var pages []weak.Pointer[corev1.Pod]
	f := &fleet{pods: 300, outdatedWorkloads: 30, onPage: func(page *corev1.PodList) {
		runtime.GC()
		for i, earlier := range pages {
			assert.True(t, earlier.Value() == nil, "page %d is still in memory", i)
		}
		pages = append(pages, weak.Make(&page.Items[0]))
	}}
	f.pass(t)
	assert.Len(t, pages, 10)
}

// BenchmarkPassMemory reports the most live heap that a pass adds. Its time means nothing, as it
// collects garbage at every page.
func BenchmarkPassMemory(b *testing.B) {
	live := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	for _, f := range []fleet{{pods: 500, outdatedWorkloads: 10}, {pods: 5000, outdatedWorkloads: 10}, {pods: 5000, outdatedWorkloads: 500}} {
		b.Run(fmt.Sprintf("pods=%d/outdated-workloads=%d", f.pods, f.outdatedWorkloads), func(b *testing.B) {
			var before, peak int64
			f.onPage = func(*corev1.PodList) { peak = max(peak, live()-before) }
			for b.Loop() {
				live() // Pools are emptied by the second collection.
				before = live()
				f.pass(b)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(peak>>10), "peak-KiB")
		})
	}
}
