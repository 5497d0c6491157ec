package kubernetes

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/wire"
)

func storedRecord(t *testing.T, text []byte) (record, error) {
	packed, err := plan.Pack(json.RawMessage(text))
	require.NoError(t, err)
	return readRecord(&corev1.Secret{Data: map[string][]byte{recordKey: packed}})
}

// Running jobs hold this format, so the file never changes.
func TestRecordOfFormatOneOpensWhole(t *testing.T) {
	text, err := os.ReadFile("testdata/record-1.json")
	require.NoError(t, err)
	r, err := storedRecord(t, text)
	require.NoError(t, err)
	again, err := json.Marshal(r)
	require.NoError(t, err)
	assert.JSONEq(t, string(text), string(again))

	_, err = storedRecord(t, []byte(`{"version": 2}`))
	assert.ErrorContains(t, err, "has format 2")
}

func TestSecretHoldsThePlanIfItFits(t *testing.T) {
	text, err := os.ReadFile("testdata/record-1.json")
	require.NoError(t, err)
	r, err := storedRecord(t, text)
	require.NoError(t, err)

	secret, err := r.secret(metav1.ObjectMeta{}, []byte("small"))
	require.NoError(t, err)
	assert.Equal(t, []byte("small"), secret.Data[wire.PlanFile])
	assert.Equal(t, []byte{}, secret.Data[wire.StartFile])

	secret, err = r.secret(metav1.ObjectMeta{}, make([]byte, corev1.MaxSecretSize))
	require.NoError(t, err)
	assert.Equal(t, []byte{}, secret.Data[wire.PlanFile])

	r.Objects.SecretData["big"] = make([]byte, corev1.MaxSecretSize)
	_, err = r.secret(metav1.ObjectMeta{}, nil)
	assert.ErrorContains(t, err, "make some variables smaller")
}
