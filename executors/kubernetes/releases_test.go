package kubernetes

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/replicas"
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
		heartbeat := metav1.ObjectMeta{Labels: map[string]string{replicas.HeartbeatLabel: "a", pod.HolderLabel: executors.ReleaseTag(c.replica) + "xyz"}}
		assert.Equal(t, c.want, outlasts(heartbeat, "a", c.removed, map[string]string{orderPrefix + c.ordered: "drain"}), name)
	}
}

func TestTheLastUninstallRemovesAPodThatAnotherReleaseMade(t *testing.T) {
	deleted := make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		list := metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: "PartialObjectMetadataList"}}
		if r.Method == http.MethodDelete {
			deleted <- r.URL.Path
		} else if path.Base(r.URL.Path) == "pods" {
			list.Items = []metav1.PartialObjectMetadata{{ObjectMeta: metav1.ObjectMeta{
				Namespace: "ci", Name: "held", Labels: map[string]string{pod.RunnerLabel: "a", pod.HolderLabel: executors.ReleaseTag("green") + "x"},
			}}}
		}
		w.Header().Set("Content-Type", "application/json")
		assert.NoError(t, json.NewEncoder(w).Encode(list))
	}))
	defer server.Close()
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, fmt.Appendf(nil,
		"{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}", server.URL), 0o600))
	t.Setenv("KUBECONFIG", kubeconfig)
	t.Setenv("KUBERNETES_SERVICE_HOST", "")

	require.NoError(t, RemoveRunner(t.Context(), &config.Kubernetes{Host: server.URL, Namespace: "ci"}, "a"))
	require.Len(t, deleted, 1)
	assert.Equal(t, "/api/v1/namespaces/ci/pods/held", <-deleted)
}
