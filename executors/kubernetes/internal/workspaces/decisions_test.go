package workspaces

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus/podtest"
	"github.com/podrunner/gitlab-runner/test/golden"
)

var (
	now      = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	settings = config.Workspaces{StorageClass: "fast", Size: "1Gi", Max: new(3), IdleTimeout: time.Hour}
)

func claimAt(place int, state State) Claim {
	return ClaimOf(Claim{Object: Manifest(settings, "ci", "r", place)}.with(state))
}

func ago(minutes time.Duration) time.Time { return now.Add(-minutes * time.Minute) }

// Claims outlive releases, so that file never changes.
func TestAStoredStateOpensWholeAndKeepsItsKey(t *testing.T) {
	text, err := os.ReadFile("testdata/state-1.json")
	require.NoError(t, err)
	stored := ClaimOf(&corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{stateAnnotation: string(text)}}})
	assert.JSONEq(t, string(text), stored.with(stored.State).Annotations[stateAnnotation])

	owner := job.WorkspaceOwner{Server: "https://gitlab.test", ProjectID: 42, Protected: true, Fork: "9"}
	assert.Equal(t, State{Key: stored.Key, Project: stored.Project, Level: stored.Level, Caches: stored.Caches},
		stateFor(job.WorkspaceRequest{Owner: owner, Project: "group/app", CacheKeys: []string{"deps"}}, "fit", settings))
}

func TestEachPartOfTheKeyCounts(t *testing.T) {
	keys := map[string]bool{
		stateFor(job.WorkspaceRequest{}, "other nodes", settings).Key:                                  true,
		stateFor(job.WorkspaceRequest{}, "", config.Workspaces{StorageClass: "slow", Size: "1Gi"}).Key: true,
		stateFor(job.WorkspaceRequest{}, "", config.Workspaces{StorageClass: "fast", Size: "2Gi"}).Key: true,
	}
	for _, owner := range []job.WorkspaceOwner{{}, {Server: "other"}, {ProjectID: 1}, {Protected: true}, {Fork: "1"}} {
		keys[stateFor(job.WorkspaceRequest{Owner: owner}, "", settings).Key] = true
	}
	assert.Len(t, keys, 8)
}

func TestOptions(t *testing.T) {
	going := claimAt(0, State{Key: "own"})
	going.Object.DeletionTimestamp = &metav1.Time{}
	for name, test := range map[string]struct {
		claims []Claim
		want   string
	}{
		"an empty pool": {nil, "make 0, make 1, make 2"},
		"its own first, and another's last": {
			[]Claim{claimAt(0, State{Key: "other"}), claimAt(2, State{Key: "own"})}, "take 2, make 1, replace 0",
		},
		"the one with its caches, and then the latest": {[]Claim{
			claimAt(0, State{Key: "own", Used: ago(2)}), claimAt(1, State{Key: "own", Used: ago(1), Caches: []string{"else"}}),
			claimAt(2, State{Key: "own", Used: ago(3), Caches: []string{"else", "deps"}}),
		}, "take 2, take 1, take 0"},
		"the least recently used goes first": {[]Claim{
			claimAt(0, State{Key: "a", Used: ago(1)}), claimAt(1, State{Key: "b", Used: ago(3), Caches: []string{"deps"}}), claimAt(2, State{Key: "c", Used: ago(2)}),
		}, "replace 1, replace 2, replace 0"},
		"none that is going, taken or unreadable": {[]Claim{going, claimAt(1, State{Key: "own", Use: "u"}), claimAt(2, State{})}, ""},
		"not one that a pod has just waited for": {
			[]Claim{claimAt(0, State{Key: "own", Missed: ago(9)}), claimAt(1, State{Key: "own", Missed: ago(10)})}, "take 1, make 2, replace 0",
		},
		"not one where a service would find the last job's files": {[]Claim{claimAt(0, State{Key: "own", Unclean: true})}, "make 1, make 2, replace 0"},
		"those beyond max count, and are not taken":               {[]Claim{claimAt(3, State{Key: "own"}), claimAt(4, State{Key: "own"})}, "make 0"},
	} {
		var got []string
		for _, o := range options(test.claims, State{Key: "own", Caches: []string{"deps"}}, true, "r", 3, now) {
			verb := "make"
			if o.reuse {
				verb = "take"
			} else if o.claim != nil {
				verb = "replace"
			}
			got = append(got, fmt.Sprint(verb, " ", o.place))
		}
		assert.Equal(t, test.want, strings.Join(got, ", "), name)
	}
}

func TestAfterUse(t *testing.T) {
	free := func(missed time.Time) *State { return &State{Used: now, Expires: now.Add(time.Hour), Missed: missed} }
	for name, test := range map[string]struct {
		end    End
		wasNew bool
		missed time.Time
		// want is nil for a claim that is deleted.
		want *State
	}{
		"never used":             {end: Unused, wasNew: true, want: free(time.Time{})},
		"a pod ran":              {end: ran, missed: ago(20), want: free(time.Time{})},
		"a pod never started":    {end: stopped, missed: ago(1), want: free(ago(1))},
		"its pod was lost":       {end: lost},
		"unfit":                  {end: Broken},
		"new, and late":          {end: NoVolume, wasNew: true},
		"its helper was killed":  {end: killed, want: &State{Used: now, Expires: now.Add(time.Hour), Unclean: true}},
		"its node is full":       {end: NoVolume, want: &State{Use: "u", Pod: "p", Missed: now}},
		"late for a second time": {end: NoVolume, missed: ago(20)},
	} {
		got := afterUse(State{Use: "u", Pod: "p", Missed: test.missed}, test.end, test.wasNew, time.Hour, now)
		assert.Equal(t, test.want, got.write, name)
		assert.Equal(t, test.want == nil, got.remove != "", name)
	}
	assert.Zero(t, afterUse(State{Missed: ago(20)}, NoRoom, true, time.Hour, now), "a full cluster is no fault of the claim")
	cleaned := afterUse(State{Unclean: true}, ran, false, time.Hour, now)
	assert.False(t, cleaned.write.Unclean)
	assert.True(t, options([]Claim{claimAt(0, State{Key: "own", Unclean: true})}, State{Key: "own"}, false, "r", 1, now)[0].reuse)
}

func TestWhileFree(t *testing.T) {
	state := func(used, expires time.Time) State { return State{Key: "k", Used: used, Expires: expires} }
	for name, test := range map[string]struct {
		claim    Claim
		runner   string
		settings config.Workspaces
		removed  string
	}{
		"in time":                   {claimAt(2, state(ago(59), ago(1))), "r", settings, ""},
		"idle":                      {claimAt(2, state(ago(60), ago(-1))), "r", settings, "it was idle for idle_timeout"},
		"beyond max":                {claimAt(3, state(now, ago(-1))), "r", settings, "max was lowered"},
		"with the setting gone":     {claimAt(20, state(ago(9000), ago(-1))), "r", config.Workspaces{}, ""},
		"and then past its time":    {claimAt(0, state(ago(2), ago(1))), "r", config.Workspaces{}, "it was idle for idle_timeout"},
		"another runner's, in time": {claimAt(3, state(ago(90), ago(-1))), "other", settings, ""},
	} {
		got, _ := whileFree(test.claim, test.runner, test.settings, now)
		assert.Equal(t, judgement{remove: test.removed}, got, name)
	}
}

func TestAPauseGrowsWhileItsCauseLasts(t *testing.T) {
	var p pause
	assert.False(t, p.tried(now, time.Minute).holds(now))
	at := now
	for _, minutes := range []time.Duration{2, 4, 8, 16, 30, 30} {
		p = p.after("why", at).after("the same, of another job", at.Add(time.Second))
		at = at.Add(minutes * time.Minute)
		assert.True(t, p.holds(at.Add(-time.Second)))
		assert.False(t, p.holds(at))
		assert.True(t, p.tried(at, time.Minute).holds(at.Add(time.Minute)), "one job tries at a time")
	}
}

func TestWhatAPodsLastStateProves(t *testing.T) {
	accepted := podtest.Accepted(now)
	for name, test := range map[string]struct {
		changes []podtest.Change
		want    End
	}{
		"it ended":                   {[]podtest.Change{accepted, podtest.Running, podtest.Killed(nil), podtest.Ended("helper", "", 0, "")}, ran},
		"its helper was killed":      {[]podtest.Change{accepted, podtest.Running, podtest.Killed(nil)}, killed},
		"it had no node":             {nil, stopped},
		"it was stopped first":       {[]podtest.Change{accepted, podtest.StoppedFirst}, stopped},
		"deleted by force":           {[]podtest.Change{accepted, podtest.Running}, lost},
		"before its kubelet's word":  {[]podtest.Change{podtest.Scheduled}, lost},
		"while it started":           {[]podtest.Change{accepted}, lost},
		"with a service still there": {[]podtest.Change{accepted, podtest.Running, podtest.Ended("build", "", 0, ""), podtest.Ended("helper", "", 0, "")}, lost},
		"collected from a lost node": {[]podtest.Change{accepted, podtest.Running, podtest.Reason("NodeLost", "")}, lost},
		"refused for lack of room":   {[]podtest.Change{podtest.Rejected(now.Add(-2 * time.Second))}, stopped},
		"refused after a restart":    {[]podtest.Change{podtest.Rejected(now.Add(-time.Minute))}, lost},
		"refused by a fast clock":    {[]podtest.Change{podtest.Rejected(now.Add(time.Minute))}, lost},
	} {
		pool, last := New(Config{Now: func() time.Time { return now }}), podtest.After(podtest.New("db"), test.changes...)
		assert.False(t, pool.PodGone(last), "it has no workspace")
		last.Labels = map[string]string{pod.WorkspaceLabel: "u"}
		assert.True(t, pool.PodGone(last), name)
		assert.Equal(t, map[string]End{"u": test.want}, pool.ends, name)
	}
}

func TestEveryFieldIsInAGoldenFile(t *testing.T) {
	golden.Whole[State](t, "testdata/state-full.json")
}
