package runtimes

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	gardener "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	runtimev1 "github.com/podrunner/gitlab-runner/controllers/api/runtime/v1"
	"github.com/podrunner/gitlab-runner/controllers/internal/shoots"
)

// A world runs passes on objects in memory, under a clock that only the test moves.
type world struct {
	t        *testing.T
	now      time.Time
	settings Settings
	runtime  *runtimev1.Runtime
	shoot    *gardener.Shoot
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, now: time.Date(2030, 1, 1, 12, 0, 0, 0, time.FixedZone("CET", 3600)), runtime: &runtimev1.Runtime{}, settings: Settings{
		Shoots:    shoots.Settings{Project: "ci", KubernetesVersion: "1.34", ImageName: "gardenlinux", ImageVersion: "1"},
		Timeouts:  Timeouts{Provisioning: time.Hour, Upgrade: 2 * time.Hour, Deprovisioning: 3 * time.Hour},
		Intervals: Intervals{Creation: 60 * time.Second, Update: 30 * time.Second, Deletion: 90 * time.Second, Retry: 15 * time.Second, Resync: 5 * time.Minute},
	}}
	text, err := os.ReadFile("../../../examples/controllers/runtime.yaml")
	require.NoError(t, err)
	require.NoError(t, yaml.UnmarshalStrict(text, w.runtime))
	w.runtime.Generation = 1
	return w
}

// pass returns the write that was made, and the wait that follows.
func (w *world) pass() (write, time.Duration) {
	p := newPass(w.runtime, nil, w.now, w.settings)
	next := p.decide(w.shoot)
	made := next.write
	if made != noWrite {
		w.shoot = next.shoot.DeepCopy()
		w.shoot.Generation++
		if made == deleteShoot {
			w.shoot.DeletionTimestamp = &metav1.Time{Time: w.now}
		}
		next = p.accepted(next, w.shoot)
	}
	w.runtime = p.runtime
	return made, next.after
}

func (w *world) expect(wantWrite write, want statusRow, wantWait time.Duration) {
	w.t.Helper()
	made, wait := w.pass()
	assert.Equal(w.t, wantWrite, made)
	assert.Equal(w.t, want, latest(w.runtime))
	assert.Equal(w.t, wantWait, wait)
}

func (w *world) gardenerReaches(state gardener.LastOperationState) {
	w.shoot.Status.ObservedGeneration, w.shoot.Status.LastOperation = w.shoot.Generation, &gardener.LastOperation{State: state}
}

func (w *world) provision() {
	w.expect(createShoot, creating, time.Minute)
	w.gardenerReaches(gardener.LastOperationStateSucceeded)
	w.expect(noWrite, created, 5*time.Minute)
}

func TestEachOperationPollsAtItsOwnPace(t *testing.T) {
	w := newWorld(t)
	w.provision()
	w.runtime.Generation++
	w.expect(patchShoot, updating, 30*time.Second)
	w.runtime.DeletionTimestamp = &metav1.Time{Time: w.now}
	w.expect(deleteShoot, deleting, 90*time.Second)
	w.expect(noWrite, deleting, 90*time.Second)
}

func TestWhatGardenersStatusMeans(t *testing.T) {
	withCodes := func(codes ...gardener.ErrorCode) []gardener.LastError { return []gardener.LastError{{Codes: codes}} }
	for name, tc := range map[string]struct {
		state      gardener.LastOperationState
		stale      bool
		lastErrors []gardener.LastError
		want       statusRow
	}{
		"pending":         {state: "Pending", want: creating},
		"processing":      {state: "Processing", want: creating},
		"error":           {state: "Error", lastErrors: withCodes("ERR_INFRA_UNAUTHORIZED"), want: creating},
		"aborted":         {state: "Aborted", want: creating},
		"stale success":   {state: "Succeeded", stale: true, want: creating},
		"stale failure":   {state: "Failed", stale: true, want: creating},
		"success":         {state: "Succeeded", want: created},
		"bare failure":    {state: "Failed", want: creationFailed},
		"unauthenticated": {state: "Failed", lastErrors: withCodes("ERR_X", "ERR_INFRA_UNAUTHENTICATED"), want: creationFailed},
		"unauthorized":    {state: "Failed", lastErrors: withCodes("ERR_INFRA_UNAUTHORIZED"), want: creationFailed},
		"no codes":        {state: "Failed", lastErrors: withCodes(), want: creating},
		"other codes":     {state: "Failed", lastErrors: withCodes("ERR_B", "ERR_A", "ERR_B"), want: creating.because("ERR_A, ERR_B")},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.pass()
			w.gardenerReaches(tc.state)
			w.shoot.Status.LastErrors = tc.lastErrors
			if tc.stale {
				w.shoot.Generation++
			}
			w.pass()
			assert.Equal(t, tc.want, latest(w.runtime))
		})
	}
}

func TestTheLastPollIsAtTheDeadline(t *testing.T) {
	w := newWorld(t)
	w.pass()
	assert.Equal(t, map[string]string{startedAnnotation: "2030-01-01T11:00:00Z", operationAnnotation: "provisioning/1"}, w.runtime.Annotations)

	w.now = w.now.Add(time.Hour - time.Second)
	w.expect(noWrite, creating, time.Second)
	w.now = w.now.Add(time.Second)
	w.expect(noWrite, creationTimedOut, 5*time.Minute)
}

func TestUnusableStampIsReplaced(t *testing.T) {
	for _, stamp := range []string{"", "yesterday", "2030-01-01T11:30:01Z"} {
		w := newWorld(t)
		w.pass()
		w.now = w.now.Add(30 * time.Minute)
		w.runtime.Annotations[startedAnnotation] = stamp
		w.expect(noWrite, creating, time.Minute)
		assert.Equal(t, "2030-01-01T11:30:00Z", w.runtime.Annotations[startedAnnotation], stamp)
	}
}

func TestTurningATimeoutOffResumesItsOperation(t *testing.T) {
	w := newWorld(t)
	w.pass()
	w.now = w.now.Add(time.Hour)
	w.expect(noWrite, creationTimedOut, 5*time.Minute)

	w.settings.Timeouts.Provisioning = 0
	w.expect(noWrite, creationTimedOut, atOnce)
	w.expect(patchShoot, creating, time.Minute)
	assert.Empty(t, w.runtime.Annotations)
}

func TestRecoveryWaitsForASleepingShoot(t *testing.T) {
	w := newWorld(t)
	w.provision()
	w.runtime.Generation++
	w.pass()
	w.now = w.now.Add(2 * time.Hour)
	w.expect(noWrite, upgradeTimedOut, 5*time.Minute)

	w.shoot.Status.IsHibernated = true
	delete(w.runtime.Annotations, startedAnnotation)
	w.expect(noWrite, upgradeTimedOut, atOnce)
	w.expect(noWrite, upgradeTimedOut, 5*time.Minute)
	assert.Equal(t, "true", w.runtime.Labels[dirtyLabel])
	assert.NotContains(t, w.runtime.Annotations, startedAnnotation)

	w.shoot.Status.IsHibernated = false
	w.expect(patchShoot, updating, 30*time.Second)
}

func TestCreationEndsThoughTheShootSleepsAndTheSpecMoved(t *testing.T) {
	w := newWorld(t)
	w.pass()
	w.shoot.Status.IsHibernated = true
	w.runtime.Generation++
	w.expect(noWrite, creating, time.Minute)
	w.gardenerReaches(gardener.LastOperationStateSucceeded)
	w.expect(noWrite, created, 5*time.Minute)
	assert.Equal(t, "true", w.runtime.Labels[dirtyLabel])

	w.shoot.Status.IsHibernated = false
	w.expect(patchShoot, updating, 30*time.Second)
}

func TestValidationComesBeforeHibernation(t *testing.T) {
	w := newWorld(t)
	w.provision()
	w.shoot.Status.IsHibernated = true
	w.runtime.Generation++
	w.runtime.Spec.Shoot.Provider.Workers = nil
	w.pass()
	assert.True(t, invalidSpec.describesCurrent(w.runtime))
	assert.Empty(t, w.runtime.Labels)
}

func TestShootIsAdoptedOnceItHasTheID(t *testing.T) {
	w := newWorld(t)
	w.provision()
	w.runtime.Status, w.shoot.Annotations = runtimev1.RuntimeStatus{}, nil
	made, _ := w.pass()
	assert.Equal(t, noWrite, made)
	assert.True(t, foreignShoot.describesCurrent(w.runtime))

	w.shoot.Annotations = map[string]string{shoots.IDAnnotation: "ci-system/ci-eu"}
	w.expect(patchShoot, creating, time.Minute)
}

func TestOneFailedReadAtTheDeadlineIsForgiven(t *testing.T) {
	w := newWorld(t)
	w.pass()
	for late, want := range map[time.Duration]statusRow{14 * time.Second: creating, 15 * time.Second: creationTimedOut} {
		p := newPass(w.runtime, nil, w.now.Add(time.Hour+late), w.settings)
		assert.Equal(t, step{after: 15 * time.Second}, p.unreadable(errors.New("down")))
		assert.Equal(t, want, latest(p.runtime))
	}
}

func TestOutageLeavesAReadyRuntimeReady(t *testing.T) {
	w := newWorld(t)
	w.provision()
	before := w.runtime
	p := newPass(w.runtime, nil, w.now, w.settings)
	p.unreadable(errors.New("down"))
	assert.Equal(t, created, latest(p.runtime))
	assert.True(t, meta.IsStatusConditionTrue(p.runtime.Status.Conditions, callFailed))

	w.runtime = p.runtime
	w.pass()
	assert.Equal(t, before, w.runtime)
}

// refusePatch runs a pass on an edited Runtime, whose patch fails.
func (w *world) refusePatch(err error) {
	w.runtime.Generation++
	p := newPass(w.runtime, nil, w.now, w.settings)
	p.refused(p.decide(w.shoot), err)
	w.runtime = p.runtime
}

func TestWhatARefusedPatchMeans(t *testing.T) {
	shootResource, cause := gardener.Resource("shoots"), errors.New("no")
	for _, tc := range []struct {
		err  error
		want statusRow
		next write
	}{
		{apierrors.NewForbidden(shootResource, "ci-eu", cause), patchRefused, patchShoot},
		{apierrors.NewInternalError(cause), patchRefused, patchShoot},
		{apierrors.NewUnauthorized("expired"), patchRefused, patchShoot},
		{apierrors.NewBadRequest("no"), updateFailed, noWrite},
		{apierrors.NewConflict(shootResource, "ci-eu", cause), updating, patchShoot},
		{apierrors.NewServiceUnavailable("busy"), updating, patchShoot},
		{errors.New("connection refused"), updating, patchShoot},
	} {
		w := newWorld(t)
		w.provision()
		w.refusePatch(tc.err)
		assert.True(t, tc.want.describes(w.runtime), "%v gave %v", tc.err, latest(w.runtime))
		conditions := w.runtime.Status.Conditions
		assert.Contains(t, conditions[len(conditions)-1].Message, tc.err.Error())
		made, _ := w.pass()
		assert.Equal(t, tc.next, made, tc.err)
	}
}

func TestRefusedPatchHasNoClockWhileTheShootIsHibernated(t *testing.T) {
	w := newWorld(t)
	w.provision()
	w.refusePatch(apierrors.NewUnauthorized("expired"))
	w.shoot.Status.IsHibernated = true
	w.expect(noWrite, updated, 5*time.Minute)

	w.now, w.shoot.Status.IsHibernated = w.now.Add(24*time.Hour), false
	w.expect(patchShoot, updating, 30*time.Second)
}

func TestConflictOnDeletionIsNoFailure(t *testing.T) {
	w := newWorld(t)
	w.provision()
	w.runtime.DeletionTimestamp = &metav1.Time{Time: w.now}
	p := newPass(w.runtime, nil, w.now, w.settings)
	conflict := apierrors.NewConflict(gardener.Resource("shoots"), "ci-eu", errors.New("the status has changed"))
	assert.Equal(t, step{after: 15 * time.Second}, p.refused(p.decide(w.shoot), conflict))
	assert.Equal(t, deleting, latest(p.runtime))
}

func TestLongCauseIsCutOnACharacter(t *testing.T) {
	message := updateFailed.because("x" + strings.Repeat("ü", maxMessage)).message
	assert.Equal(t, "x"+strings.Repeat("ü", maxMessage/2-1)+"...", message)
}
