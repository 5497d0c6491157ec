package kubernetes

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
)

func TestWhichReplicaOutlastsAnUninstall(t *testing.T) {
	for name, c := range map[string]struct {
		replica, removed, ordered string
		want                      bool
	}{
		"its own":                     {"blue", "blue", "", false},
		"another release's":           {"green", "blue", executors.InRelease("a", "blue"), true},
		"one with no release":         {"", "blue", "", true},
		"one that is only drained":    {"green", "blue", "a", true},
		"one that is going too":       {"green", "blue", executors.InRelease("a", "green"), false},
		"but as another runner":       {"green", "blue", executors.InRelease("b", "green"), true},
		"none if no release is named": {"green", "", "", false},
	} {
		heartbeat := metav1.ObjectMeta{Labels: map[string]string{pod.HolderLabel: executors.ReleaseTag(c.replica) + "xyz"}}
		assert.Equal(t, c.want, outlasts(heartbeat, "a", c.removed, map[string]string{orderPrefix + c.ordered: "drain"}), name)
	}
}
