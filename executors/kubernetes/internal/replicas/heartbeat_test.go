package replicas

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
)

// slowDeletes is a site whose deletes check their version, and can arrive after their timeout.
type slowDeletes struct {
	*site
	slow bool
	late func() error
}

func (s *slowDeletes) Delete(ctx context.Context, kind cluster.Kind, namespace, name string, options metav1.DeleteOptions) error {
	s.late = func() error {
		if only := options.Preconditions; only != nil && *only.ResourceVersion != s.objects[s.index(kind, name)].meta.ResourceVersion {
			return apierrors.NewConflict(schema.GroupResource{}, name, errors.New("modified"))
		}
		return s.site.Delete(ctx, kind, namespace, name, options)
	}
	if s.slow {
		return context.DeadlineExceeded
	}
	return s.late()
}

func holdingAJob(t *testing.T) (_ *slowDeletes, _ *testReplica, letGo func(bool)) {
	s := &slowDeletes{site: newSite(t)}
	r := s.start("a", cluster.Secrets)
	r.replica.API, letGo = s, r.Hold(inNamespace("ci", "job"))
	require.NoError(t, r.Beat(t.Context()))
	s.now = s.now.Add(Interval)
	return s, r, letGo
}

func TestALateDeleteSparesALaterHeartbeat(t *testing.T) {
	for tries := 1; tries <= 2; tries++ { // The second has to read the version.
		s, r, letGo := holdingAJob(t)
		letGo(true)
		s.slow = true
		for range tries {
			require.Error(t, r.Beat(t.Context()))
		}
		r.Hold(inNamespace("ci", "next"))
		require.NoError(t, r.Beat(t.Context()))
		assert.True(t, apierrors.IsConflict(s.late()))
		assert.Equal(t, "secrets/podrunner-a", s.names())
	}
}

func TestAHeartbeatIsRemovedAfterALostAnswer(t *testing.T) {
	s, r, letGo := holdingAJob(t)
	s.outage = context.DeadlineExceeded // The write takes effect all the same.
	require.Error(t, r.Beat(t.Context()))
	s.outage = nil
	letGo(true)
	assert.True(t, apierrors.IsConflict(r.Beat(t.Context())))
	require.NoError(t, r.Beat(t.Context()))
	assert.Empty(t, s.names())
}
