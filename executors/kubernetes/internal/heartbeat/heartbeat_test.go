package heartbeat

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestPeerState(t *testing.T) {
	const U, A, D = Unproven, Alive, Dead
	for name, c := range map[string]struct {
		versions string // what each survey sees
		pause    time.Duration
		wanted   []State
	}{
		"beating":               {"1234", Interval, []State{U, A, A, A}},
		"dead from the start":   {"11111", Interval, []State{U, U, U, U, D}},
		"dies and comes back":   {"1222223", Interval, []State{U, A, A, A, A, D, A}},
		"we were the frozen":    {"111", time.Hour, []State{U, U, U}},
		"surveys in quick turn": {"1111111", time.Millisecond, []State{U, U, U, U, U, U, U}},
	} {
		var peer Peer
		var states []State
		for i, version := range c.versions {
			peer = peer.next(metav1.ObjectMeta{ResourceVersion: string(version)}, time.Unix(0, 0).Add(time.Duration(i)*c.pause))
			states = append(states, peer.State)
		}
		assert.Equal(t, c.wanted, states, name)
	}
	left := metav1.ObjectMeta{ResourceVersion: "1", Annotations: map[string]string{leftAnnotation: "true", namespacesAnnotation: "a b"}}
	peer := Peer{}.next(left, time.Now())
	assert.Equal(t, Dead, peer.State)
	assert.Equal(t, []string{"a", "b"}, peer.Namespaces)
}

func TestHeart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var written []string
		var outage error
		heart := New(Store{lasting: true, put: func(_ context.Context, meta metav1.ObjectMeta) (string, error) {
			written = append(written, meta.Annotations[namespacesAnnotation])
			return "1", outage
		}}, "runner", "holder")

		drop := heart.Hold("a")
		heart.Hold("b")
		require.NoError(t, heart.Publish(t.Context(), "a"))
		require.NoError(t, heart.Publish(t.Context(), "b"))
		assert.Equal(t, []string{"a b"}, written, "what is published costs no call")

		time.Sleep(Interval)
		taken := time.Now()
		assert.True(t, heart.Unbroken(taken))

		// The server may have applied a write whose answer was lost.
		drop()
		outage = errors.New("no answer")
		require.Error(t, heart.Beat(t.Context()))
		heart.Hold("a")
		require.Error(t, heart.Publish(t.Context(), "a"))

		time.Sleep(silence)
		assert.False(t, heart.Unbroken(taken))
		outage = nil
		require.NoError(t, heart.Beat(t.Context()))
		assert.False(t, heart.Unbroken(taken), "a lapse is remembered")
		time.Sleep(time.Millisecond)
		assert.True(t, heart.Unbroken(time.Now()))
	})
}
