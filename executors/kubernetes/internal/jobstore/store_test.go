package jobstore

import (
	"context"
	"errors"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
)

// oneSecret is an API server with room for one, and a heartbeat in the namespace ci.
type oneSecret struct {
	secret  *corev1.Secret
	version int
}

var secrets = corev1.Resource("secrets")

func (s *oneSecret) GetSecret(_ context.Context, _, name string) (*corev1.Secret, error) {
	if s.secret == nil {
		return nil, apierrors.NewNotFound(secrets, name)
	}
	return s.secret.DeepCopy(), nil
}

func (s *oneSecret) PutSecret(_ context.Context, secret *corev1.Secret) (metav1.ObjectMeta, error) {
	switch version := secret.ResourceVersion; {
	case version == "" && s.secret != nil:
		return metav1.ObjectMeta{}, apierrors.NewAlreadyExists(secrets, secret.Name)
	case version != "" && s.secret == nil:
		return metav1.ObjectMeta{}, apierrors.NewNotFound(secrets, secret.Name)
	case version != "" && version != s.secret.ResourceVersion:
		return metav1.ObjectMeta{}, apierrors.NewConflict(secrets, secret.Name, errors.New("modified"))
	}
	s.version++
	s.secret = secret.DeepCopy()
	s.secret.ResourceVersion = strconv.Itoa(s.version)
	return s.secret.ObjectMeta, nil
}

func (s *oneSecret) Delete(context.Context, cluster.Kind, string, string, metav1.DeleteOptions) error {
	s.secret = nil
	return nil
}

func (*oneSecret) Publish(context.Context, string) error { return nil }

func (*oneSecret) Owner(namespace string) (metav1.OwnerReference, bool) {
	return metav1.OwnerReference{Kind: "Lease"}, namespace == "ci"
}

func TestEachWriteIsACompareAndSwap(t *testing.T) {
	ctx, api := t.Context(), &oneSecret{}
	a, b, c := Store{api, api, "ci", "r", "a"}, Store{api, api, "ci", "r", "b"}, Store{api, api, "ci", "r", "c"}
	j := Job{Meta: metav1.ObjectMeta{Namespace: "ci", Name: "job-1"}, Payload: []byte("payload")}
	_, err := a.Save(ctx, j)
	require.NoError(t, err)
	saved, err := a.Save(ctx, j)
	require.NoError(t, err, "the answer to the create was lost")
	assert.True(t, saved.Complete)
	j.Meta = saved.Meta

	listed, _ := EntryOf(api.secret.ObjectMeta)
	loaded, err := b.Load(ctx, listed)
	require.NoError(t, err)
	claimed, err := b.Claim(ctx, loaded)
	require.NoError(t, err)
	assert.Equal(t, []byte("payload"), claimed.Payload)

	_, err = c.Claim(ctx, loaded)
	assert.True(t, apierrors.IsConflict(err), err)
	_, err = c.Load(ctx, listed)
	assert.ErrorIs(t, err, ErrTakenOver)
	_, err = a.Save(ctx, j)
	assert.ErrorIs(t, err, ErrTakenOver)

	require.NoError(t, b.Delete(ctx, claimed.Name()))
	_, err = a.Save(ctx, j)
	assert.ErrorIs(t, err, ErrGone, "a finished job is not stored again")
	_, err = c.Load(ctx, listed)
	assert.ErrorIs(t, err, ErrGone)
}

func TestARecordOutlivesItsPod(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*Job)
		owners []string
	}{
		"beside its pod":         {func(*Job) {}, []string{"Pod", "Lease"}},
		"with its pod elsewhere": {func(j *Job) { j.Objects.Pod.Namespace = "team" }, nil},
		"with a later pod":       {func(j *Job) { j.Pod = "job-2" }, nil},
		"far from the heartbeat": {func(j *Job) { j.Meta.Namespace, j.Objects.Pod.Namespace = "team", "team" }, nil},
	} {
		api, j := &oneSecret{}, jobOf(t, secretOf(t, storedRecord(t, "1")))
		j.PodUID = "u"
		c.change(&j)
		_, err := Store{api, api, "ci", "r", "a"}.Save(t.Context(), j)
		require.NoError(t, err)
		var owners []string
		for _, owner := range api.secret.OwnerReferences {
			owners = append(owners, owner.Kind)
		}
		assert.Equal(t, c.owners, owners, name)
		entry, _ := EntryOf(api.secret.ObjectMeta)
		assert.Equal(t, j.PodName(), entry.Pod, name)
	}
}
