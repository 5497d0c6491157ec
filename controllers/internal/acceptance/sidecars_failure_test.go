//go:build controlplane && linux

package acceptance

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	istiov1alpha2 "github.com/podrunner/gitlab-runner/controllers/api/istio/v1alpha2"
)

func (s *scene) job(name string, options ...option) *batchv1.Job {
	object, _, template := s.parts(name, options)
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	return deploy(s, &batchv1.Job{ObjectMeta: object, Spec: batchv1.JobSpec{Template: template}}, 1)
}

func TestRefusedPatchFailsOneWorkloadOnly(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		options      []option
		userFailsToo bool
	}{
		"user":                {},
		"kyma-system":         {options: []option{inPlatform}},
		"module and its user": {options: []option{asModule}, userFailsToo: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			locked, other := s.deployment("locked", 1, tc.options...), s.deployment("other", 1)
			s.apiProxy.forbid(http.MethodPatch, "/deployments/"+locked.Name)
			want := failure
			if tc.options == nil {
				want = s.warning("~/locked")
			}
			if tc.userFailsToo {
				s.pod("bare")
			}

			s.upgrade()
			s.awaitProxies(newImage, other)
			s.holds(want)
			s.awaitProxies(oldImage, locked)
			awaitEvent(t, locked, "Warning", "ProxySidecarRestartFailed", "not today")

			s.apiProxy.allowAll()
			s.awaitProxies(newImage, locked)
			if tc.userFailsToo {
				s.assertStates("Error", "Warning")
			} else {
				s.assertStates(want[0], "Ready")
			}
		})
	}
}

func TestStalledRolloutIsNotRolledAgain(t *testing.T) {
	t.Parallel()
	for name, options := range map[string][]option{"user": nil, "kyma-system": {inPlatform}, "module": {asModule}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			stuck, other := s.deployment("stuck", 2, append(options, annotated(neverReady, newImage))...), s.deployment("other", 1)
			want := failure
			if options == nil {
				want = s.warning("~/stuck")
			}

			s.upgrade("--stall-deadline=1s")
			s.awaitProxies(newImage, other)
			s.await(want)
			s.holds(want)
			assert.Equal(t, "Processing", s.states()[0])
			assert.NotContains(t, s.states()[1:], "Processing")

			// A new controller has no stall clock yet, and must still neither flap nor roll.
			s.controller.kill()
			s.start()
			s.holds(want)
			s.assertStates(want[0])
			assert.EqualValues(t, 2, reread(t, stuck).Generation)
		})
	}
}

func TestBrokenWorkloadIsReportedButNotRestarted(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.deployment("broken", 1, annotated(neverReady, oldImage))
	s.upgrade("--stall-deadline=500ms")
	s.await(s.warning("~/broken"))
	s.assertUntouched()
}

func TestWhatCannotBeRestartedIsReported(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	bare := s.pod("bare")
	s.job("job")
	edit(t, s.deployment("paused", 1), func(d *appsv1.Deployment) { d.Spec.Paused = true })
	edit(t, s.statefulSet("on-delete"), func(set *appsv1.StatefulSet) {
		set.Spec.UpdateStrategy = appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType}
	})
	edit(t, s.replicaSet("canary-1", 1), func(set *appsv1.ReplicaSet) {
		set.OwnerReferences = []metav1.OwnerReference{{APIVersion: "argoproj.io/v1alpha1", Kind: "Rollout", Name: "canary", UID: "1", Controller: new(true)}}
	})
	s.injector.InjectUnlikeDryRuns(proxy(oldImage), proxy(newImage)) // So that the pods made from here on are outdated too.
	s.start()
	five := s.warning("~/bare, ~/canary, ~/job, ~/on-delete, ~/paused")
	s.holds(five)
	awaitEvent(t, bare, "Warning", "ProxySidecarRestartFailed", "no owner")

	for _, workload := range []func() client.Object{
		func() client.Object { return s.pod("platform-pod", inPlatform) },
		func() client.Object { return s.job("platform-job", asModule) },
	} {
		object := workload()
		s.await(failure)
		assert.Contains(t, reread(t, s.istio).Status.Description, object.GetName())
		require.NoError(t, admin.Delete(t.Context(), object, client.PropagationPolicy(metav1.DeletePropagationBackground)))
		s.await(five)
	}

	// The garbage collector would soon remove a real orphan.
	s.apiProxy.refuseIf(func(c call) bool { return c.is(http.MethodGet, "/replicasets/orphan") }, http.StatusNotFound, metav1.StatusReasonNotFound)
	s.replicaSet("orphan", 1)
	s.pod("zed")
	s.await(s.warning("~/bare, ~/canary, ~/job, ~/on-delete, ~/orphan and 2 additional workload(s)"))
	assert.NotEmpty(t, s.controller.lines(func(l line) bool { return l.Workload == s.name+"/zed" && l.Cause != "" }), "the log names all seven")
	assert.NotContains(t, s.states(), "Processing")
	s.assertUntouched()
}

func isLaterPage(c call) bool { return c.is(http.MethodGet, "/v1/pods") && c.query.Has("continue") }

func TestAPIErrors(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	web := s.deployment("web", 1)
	s.apiProxy.forbid(http.MethodGet, "/v1/pods")
	s.upgrade("--backoff-base=1h", "--backoff-cap=1h")
	s.await(failure)
	s.controller.kill()

	s.apiProxy.refuseIf(isLaterPage, http.StatusGone, metav1.StatusReasonExpired)
	s.start("--backoff-base=1h", "--backoff-cap=1h", "--page-size=1")
	s.assertStates("Error")
	assert.Len(t, s.apiProxy.seen(isLaterPage), 2, "the listing starts over only once")
	s.controller.kill()

	// As if the Deployment went just before its patch.
	s.apiProxy.refuseIf(func(c call) bool { return c.is(http.MethodPatch, "/deployments/web") }, http.StatusNotFound, metav1.StatusReasonNotFound)
	s.start()
	s.assertStates("Ready")
	s.controller.kill()

	refusals := 0
	s.apiProxy.refuseIf(func(c call) bool {
		if c.is(http.MethodPatch, "/deployments/web") {
			refusals++
			return refusals <= 2
		}
		return false
	}, http.StatusServiceUnavailable, metav1.StatusReasonServiceUnavailable)
	s.start("--backoff-base=1h", "--backoff-cap=1h")
	s.awaitProxies(newImage, web) // In the one pass that there is.
}

func TestLastingFailureBacksOffAndRecovers(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	web := s.deployment("web", 1)
	s.apiProxy.forbid(http.MethodPatch, "/deployments/web")
	s.injector.InjectUnlikeDryRuns(proxy(oldImage), proxy(newImage)) // Restarts will not help.
	s.start("--backoff-base=50ms")

	eventually(t, func(t *assert.CollectT) { assert.Greater(t, len(s.passes()), 6) })
	listings := s.apiProxy.seen(func(c call) bool { return c.is(http.MethodGet, "/v1/pods") })
	for i, want := range []time.Duration{50, 100, 200, 400, 400, 400} {
		want *= time.Millisecond
		assert.Equal(t, want.String(), s.passes()[i].Next)
		assert.GreaterOrEqual(t, listings[i+1].at.Sub(listings[i].at), want)
	}

	s.apiProxy.allowAll()
	exhausted := func(t *assert.CollectT) {
		assert.NotEmpty(t, s.controller.lines(func(l line) bool { return strings.Contains(l.Cause, "after 3 restarts") }))
	}
	eventually(t, exhausted)
	s.assertStates("Warning")
	s.controller.kill()
	s.start("--backoff-base=50ms")
	eventually(t, exhausted)
	s.holds(s.warning("~/web"))
	assert.EqualValues(t, 1+3, reread(t, web).Generation, "three restarts, whichever controller counts them")

	s.injector.Inject(proxy(newImage))
	edit(t, web, func(d *appsv1.Deployment) { d.Spec.Template.Annotations["fixed"] = "true" })
	s.assertStates("Warning", "Ready")

	s.injector.InjectUnlikeDryRuns(proxy(oldImage), proxy(newImage))
	s.pod("bare")
	s.assertStates("Warning", "Ready", "Warning")
	passes := s.passes()
	for i := 1; i < len(passes); i++ {
		if passes[i-1].State == "Ready" && passes[i].State == "Warning" {
			assert.Equal(t, "50ms", passes[i].Next, "Ready resets the backoff")
		}
	}

	s.holds(s.warning("~/bare"))
	backedOff := len(s.passes())
	edit(t, s.istio, func(istio *istiov1alpha2.Istio) { istio.Spec.Components.Proxy.K8s.Resources.Limits.CPU = nil })
	eventually(t, func(t *assert.CollectT) {
		assert.True(t, slices.ContainsFunc(s.passes()[backedOff:], func(l line) bool { return l.Next == "50ms" }), "so does a new expectation")
	})
}
