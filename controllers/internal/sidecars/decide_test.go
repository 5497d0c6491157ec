package sidecars

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	istiov1alpha2 "github.com/podrunner/gitlab-runner/controllers/api/istio/v1alpha2"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func testSurvey() *survey {
	return &survey{runners: labels.SelectorFromSet(labels.Set{"app": "runner"})}
}

func TestDecideAboutADeployment(t *testing.T) {
	type facts struct {
		workload
		deployment appsv1.Deployment
		survey     *survey
	}
	const earlier = "2030-01-01T11:00:00Z"
	restarted := func(f *facts, at string, times int) {
		f.deployment.Spec.Template.Annotations = map[string]string{restartedAtAnnotation: at}
		require.NoError(t, attempts{Expectation: f.survey.expected.fingerprint(f.next), Count: times}.writeTo(&f.deployment))
	}
	for name, tc := range map[string]struct {
		change  func(*facts)
		want    action
		attempt int
	}{
		"outdated":               {func(*facts) {}, roll, 1},
		"holds a job":            {func(f *facts) { f.hasJob, f.deployment.Spec.Paused = true, true }, leave, 0},
		"idle runner":            {func(f *facts) { f.runner = true }, roll, 1},
		"busy runner, by pod":    {func(f *facts) { f.runner, f.survey.jobsRunning = true, true }, leave, 0},
		"busy runner, by itself": {func(f *facts) { f.deployment.Labels, f.survey.jobsRunning = labels.Set{"app": "runner"}, true }, leave, 0},
		"bystander of jobs":      {func(f *facts) { f.survey.jobsRunning = true }, roll, 1},
		"being deleted":          {func(f *facts) { f.deployment.DeletionTimestamp = &metav1.Time{Time: noon} }, leave, 0},
		"unready and paused":     {func(f *facts) { f.ready, f.deployment.Spec.Paused = 0, true }, await, 0},
		"paused":                 {func(f *facts) { f.deployment.Spec.Paused = true }, fail, 0},
		"old pods remain":        {func(f *facts) { restarted(f, earlier, 3) }, await, 0},
		"new pods are outdated": {func(f *facts) {
			restarted(f, earlier, 2)
			f.births = map[string]time.Time{earlier: noon.Add(-time.Hour)}
		}, roll, 3},
		"attempts are used up": {func(f *facts) {
			restarted(f, earlier, 3)
			f.births = map[string]time.Time{earlier: noon}
		}, fail, 0},
		"another expectation": {func(f *facts) {
			restarted(f, earlier, 3)
			f.births, f.next.image = map[string]time.Time{earlier: noon}, "istio/proxyv2:2"
		}, roll, 1},
		"another revision": {func(f *facts) {
			restarted(f, earlier, 3)
			f.births, f.next.revision = map[string]time.Time{earlier: noon}, "canary"
		}, roll, 1},
		"dry run refused": {func(f *facts) { f.refusal = "quota" }, fail, 0},
		"refused while rolling": {func(f *facts) {
			restarted(f, earlier, 1)
			f.refusal = "quota"
		}, await, 0},
		"rolled this second": {func(f *facts) {
			restarted(f, noon.Format(time.RFC3339), 1)
			f.births = map[string]time.Time{noon.Format(time.RFC3339): noon}
		}, await, 0},
	} {
		t.Run(name, func(t *testing.T) {
			f := &facts{survey: testSurvey()}
			f.tally = tally{outdated: 1, ready: 1, births: map[string]time.Time{"": noon.Add(-24 * time.Hour)}}
			tc.change(f)
			got := decide(&f.workload, deploymentTarget(&f.deployment, nil, nil), f.survey, 3, noon)
			assert.Equal(t, tc.want, got.action, got.why)
			assert.Equal(t, tc.attempt, got.attempts.Count)
		})
	}
}

func TestEvictionsOfOneGenerationOfPodsAreOneAttempt(t *testing.T) {
	set := &appsv1.ReplicaSet{}
	evictAmong := func(minutes ...time.Duration) verdict {
		pods := target{object: set}
		for _, minute := range minutes {
			pods.victims = append(pods.victims, metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(noon.Add(minute * time.Minute))})
		}
		v := decide(&workload{tally: tally{ready: 2}}, pods, testSurvey(), 2, noon)
		require.NoError(t, v.attempts.writeTo(set))
		return v
	}
	assert.Equal(t, 1, evictAmong(1, 2).attempts.Count)
	assert.Equal(t, 1, evictAmong(2, 3).attempts.Count)
	assert.Equal(t, 2, evictAmong(3, 4).attempts.Count)
	assert.Equal(t, evict, evictAmong(4, 5).action)
	assert.Equal(t, fail, evictAmong(5, 6).action)
}

func TestRolloutUnderWay(t *testing.T) {
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{UID: "web"}}
	set := func(uid, owner types.UID, replicas, ready int32) appsv1.ReplicaSet {
		return appsv1.ReplicaSet{
			ObjectMeta: metav1.ObjectMeta{UID: uid, OwnerReferences: []metav1.OwnerReference{{UID: owner, Controller: new(true)}}},
			Spec:       appsv1.ReplicaSetSpec{Replicas: &replicas},
			Status:     appsv1.ReplicaSetStatus{ReadyReplicas: ready},
		}
	}
	beside := func(other appsv1.ReplicaSet) target {
		return deploymentTarget(deployment, []appsv1.ReplicaSet{set("old", "web", 2, 1), other}, []types.UID{"old"})
	}
	second := metav1.ObjectMeta{Generation: 2}
	for name, tc := range map[string]struct {
		target target
		busy   bool
	}{
		"an empty set":         {beside(set("older", "web", 0, 0)), false},
		"a ready set":          {beside(set("new", "web", 1, 1)), false},
		"an unready set":       {beside(set("new", "web", 1, 0)), true},
		"somebody else's set":  {beside(set("new", "shop", 1, 0)), false},
		"settled StatefulSet":  {statefulSetTarget(&appsv1.StatefulSet{ObjectMeta: second, Status: appsv1.StatefulSetStatus{ObservedGeneration: 2}}), false},
		"unobserved change":    {statefulSetTarget(&appsv1.StatefulSet{ObjectMeta: second, Status: appsv1.StatefulSetStatus{ObservedGeneration: 1}}), true},
		"two revisions":        {statefulSetTarget(&appsv1.StatefulSet{Status: appsv1.StatefulSetStatus{CurrentRevision: "a", UpdateRevision: "b"}}), true},
		"updated DaemonSet":    {daemonSetTarget(&appsv1.DaemonSet{Status: appsv1.DaemonSetStatus{DesiredNumberScheduled: 2, UpdatedNumberScheduled: 2}}), false},
		"half-way DaemonSet":   {daemonSetTarget(&appsv1.DaemonSet{Status: appsv1.DaemonSetStatus{DesiredNumberScheduled: 2, UpdatedNumberScheduled: 1}}), true},
		"unobserved DaemonSet": {daemonSetTarget(&appsv1.DaemonSet{ObjectMeta: second, Status: appsv1.DaemonSetStatus{ObservedGeneration: 1}}), true},
	} {
		assert.Equal(t, tc.busy, tc.target.busy != "", name)
	}
}

func TestStallClock(t *testing.T) {
	var clock stall
	for minute, step := range []struct {
		pods tally
		want time.Duration
	}{
		{tally{outdated: 3}, 0},
		{tally{outdated: 3}, 1},
		{tally{outdated: 4}, 2},
		{tally{outdated: 4, leaving: true}, 2},
		{tally{outdated: 4, leaving: true}, 2},
		{tally{outdated: 4}, 2},
		{tally{outdated: 4}, 3},
		{tally{outdated: 3}, 0},
	} {
		clock = clock.advance(step.pods, noon.Add(time.Duration(minute)*time.Minute))
		assert.Equal(t, step.want*time.Minute, clock.duration, "minute %d", minute)
	}
}

func TestBackoff(t *testing.T) {
	backoff := Settings{BackoffBase: time.Second, BackoffCap: 1000 * time.Second}.backoff()
	for _, want := range []time.Duration{1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1000, 1000, 1000} {
		assert.Equal(t, want*time.Second, backoff.Step())
	}
}

func TestStateAfterAPass(t *testing.T) {
	failed, underWay := results{failed: []string{"a/b"}}, results{underWay: 1}
	for _, tc := range []struct {
		was     istiov1alpha2.State
		outcome outcome
		want    istiov1alpha2.State
	}{
		{"Ready", outcome{unlisted: errors.New("down")}, "Error"},
		{"Warning", outcome{platform: failed, user: failed}, "Error"},
		{"Ready", outcome{platform: underWay, user: failed}, "Warning"},
		{"Error", outcome{user: failed}, "Warning"},
		{"Error", outcome{platform: underWay, user: failed}, "Error"},
		{"Ready", outcome{user: underWay}, "Processing"},
		{"Warning", outcome{user: underWay}, "Warning"},
		{"Warning", outcome{awaitedIstiod: "none runs"}, "Warning"},
		{"Error", outcome{platform: underWay}, "Error"},
		{"Error", outcome{outdated: 1}, "Ready"},
	} {
		istio := &istiov1alpha2.Istio{Status: istiov1alpha2.IstioStatus{State: tc.was}}
		istio.Status = nextStatus(istio, tc.outcome, noon)
		assert.Equal(t, tc.want, istio.Status.State, "%+v", tc)
		assert.Equal(t, istio.Status, nextStatus(istio, tc.outcome, noon.Add(time.Hour)), "the same outcome must cause no further write")
	}
}
