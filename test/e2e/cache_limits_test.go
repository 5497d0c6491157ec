//go:build e2e && linux

package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/test/cluster"
	"github.com/podrunner/gitlab-runner/test/gitlab"
	"github.com/podrunner/gitlab-runner/test/harness"
)

func TestACacheTooLargeForTheHelpersMemoryIsAWarning(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	s.Start(harness.Config{Kubernetes: `helper_memory_limit = "48Mi"`})
	// With paths this long, a few files take as much memory as very many would.
	j := s.Queue(gitlab.JobSpec{
		Script: []string{"d=deps/$(printf '%0250d/' $(seq 14))", "mkdir -p $d", "(cd $d && seq 20000 | xargs touch)", "touch app", "ln -s /logs-podrunner own"},
		Edit: func(p *job.Payload) {
			p.Caches = []job.Cache{{Key: "large", Paths: []string{"deps/"}}, {Key: "small", Paths: []string{"app"}}}
			p.Artifacts = []job.Artifact{{Type: "archive", Format: "zip", Paths: []string{"app", "own/log"}}}
		},
	}).Wait(t)
	harness.Printed(t, j, "Job succeeded")
	assert.Regexp(t, `(?s)raise helper_memory_limit.*Created cache.*own/log: left out`, j.Log())
	assert.NotEmpty(t, j.Artifact("archive").Data)
}

func TestAJobWhosePodGoesWhileItSavesItsCacheHasPassed(t *testing.T) {
	t.Parallel()
	saving := latch.New()
	listener, err := net.Listen("tcp", cluster.NodeIP+":0")
	require.NoError(t, err)
	store := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPut {
			http.NotFound(w, r)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body)
		saving.Set()
		<-r.Context().Done()
	})}}
	store.Start()
	defer store.Close()
	defer store.CloseClientConnections()

	s := harness.New(t, harness.Options{})
	s.Start(harness.Config{Runner: fmt.Sprintf(`
		[runners.cache]
		Type = "s3"
		[runners.cache.s3]
		ServerAddress = %q
		Insecure = true
		BucketName = "bucket"
		BucketLocation = "us-east-1"
		AccessKey = "id"
		SecretKey = "secret"`, listener.Addr())})
	j := s.Queue(jobWithCache("", []string{"main"}, "mkdir deps"))
	harness.Await(t, "the cache's upload", saving.IsSet)
	require.NoError(t, s.Client.CoreV1().Pods(s.Namespace).Delete(t.Context(), s.Pod(j).Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}))
	harness.Printed(t, j.Wait(t), "Job succeeded")
}
