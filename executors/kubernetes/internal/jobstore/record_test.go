package jobstore

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/test/golden"
)

// Running jobs hold the formats in testdata, so those files never change.
func storedRecord(t *testing.T, version string) string {
	text, err := os.ReadFile("testdata/record-" + version + ".json")
	require.NoError(t, err)
	return string(text)
}

func secretOf(t *testing.T, text string) *corev1.Secret {
	packed, err := plan.Pack(json.RawMessage(text))
	require.NoError(t, err)
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "ci", Name: "job-1"}, Data: map[string][]byte{recordKey: packed}}
}

func jobOf(t *testing.T, secret *corev1.Secret) Job {
	j, err := read(secret)
	require.NoError(t, err)
	return j
}

func jsonOf(t *testing.T, record Record) string {
	text, err := json.Marshal(record)
	require.NoError(t, err)
	return string(text)
}

func TestFormatTwoOpensWhole(t *testing.T) {
	assert.JSONEq(t, storedRecord(t, "2"), jsonOf(t, jobOf(t, secretOf(t, storedRecord(t, "2"))).Record))
}

func TestFormatOneIsMigrated(t *testing.T) {
	// The time for which a pod was warm is in that pod's deadline by now.
	migrated := strings.NewReplacer(`"warm_since": "2026-12-25T08:59:00Z"`, `"pod": "job-1"`, `"unbound"`, `"bound"`).Replace(storedRecord(t, "1"))
	assert.JSONEq(t, migrated, jsonOf(t, jobOf(t, secretOf(t, storedRecord(t, "1"))).Record))

	secret := secretOf(t, strings.Replace(storedRecord(t, "1"), `"unbound": true,`, "", 1))
	assert.Equal(t, Progress{Replacements: 1}, jobOf(t, secret).Progress, "a Secret with no owner has started nothing")
	secret.OwnerReferences, secret.Data[wire.StartFile], secret.Data[wire.PlanFile] = []metav1.OwnerReference{{UID: "u"}}, []byte("start"), []byte("plan")
	old := jobOf(t, secret)
	assert.Equal(t, Progress{Bound: true, SelfStart: true, Replacements: 1}, old.Progress)

	var err error
	secret.OwnerReferences = nil
	secret.Data, err = old.data()
	require.NoError(t, err)
	old.Version = version
	assert.Equal(t, old.Record, jobOf(t, secret).Record)
	assert.Equal(t, []string{"u", "plan", "start"}, []string{string(old.PodUID), string(secret.Data[wire.PlanFile]), string(secret.Data[wire.StartFile])})
}

func TestUnreadableRecords(t *testing.T) {
	for text, words := range map[string]string{
		`{"version": 3}`:                "has format 3, and this release reads formats 1 to 2",
		`{"version": 1}`:                "describes no pod",
		`{"version": 2, "objects": {}}`: "describes no pod",
		`{"version": 2, "bound": true}`: "describes no pod",
		`[]`:                            "holds no job",
	} {
		_, err := read(secretOf(t, text))
		assert.ErrorIs(t, err, errUnreadable)
		assert.ErrorContains(t, err, words)
	}
}

func TestTheSecretHoldsWhatFits(t *testing.T) {
	small, large := []byte("small"), make([]byte, corev1.MaxSecretSize)
	for name, c := range map[string]struct{ plan, payload, wantedPlan, wantedPayload []byte }{
		"the plan":         {small, small, small, nil},
		"else the payload": {large, small, []byte{}, small},
		"else neither":     {large, large, []byte{}, nil},
	} {
		j := jobOf(t, secretOf(t, storedRecord(t, "1")))
		j.Plan, j.Payload = c.plan, c.payload
		data, err := j.data()
		require.NoError(t, err)
		assert.Equal(t, [][]byte{c.wantedPlan, c.wantedPayload}, [][]byte{data[wire.PlanFile], data[payloadKey]}, name)
	}

	j := jobOf(t, secretOf(t, storedRecord(t, "1")))
	j.Objects.SecretData["big"] = large
	_, err := j.data()
	assert.ErrorContains(t, err, "make some variables smaller")
}

func TestOnlyTheSecretOfTheCurrentPodLetsItStart(t *testing.T) {
	j := jobOf(t, secretOf(t, storedRecord(t, "2")))
	record, err := j.data()
	require.NoError(t, err)
	own, err := j.PodData()
	require.NoError(t, err)
	assert.Empty(t, record[wire.StartFile], "the job's first pod mounts the record")
	assert.NotEmpty(t, own[wire.StartFile])
	assert.NotContains(t, own, recordKey)
}

func TestPackPayload(t *testing.T) {
	text := bytes.Repeat([]byte("variable"), 1<<19)
	again, err := UnpackPayload(PackPayload(text))
	require.NoError(t, err)
	assert.Equal(t, text, again)

	_, _ = rand.Read(text)
	assert.Nil(t, PackPayload(text))
}

func TestEveryFieldIsInAGoldenFile(t *testing.T) {
	golden.Whole[Record](t, "testdata/record-full.json")
}
