//go:build e2e && linux

package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/test/cluster"
	"github.com/podrunner/gitlab-runner/test/gitlab"
	"github.com/podrunner/gitlab-runner/test/harness"
	"github.com/podrunner/gitlab-runner/test/images"
)

func jobWithCache(image string, keys []string, script ...string) gitlab.JobSpec {
	return gitlab.JobSpec{Image: image, Script: script, Edit: func(p *job.Payload) {
		p.Caches = []job.Cache{{Key: keys[0], FallbackKeys: keys[1:], Paths: []string{"deps/"}, Policy: "pull-push"}}
	}}
}

func TestACacheOnAVolumeServesAnyUID(t *testing.T) {
	t.Parallel()
	volume := t.TempDir()
	s := harness.New(t, harness.Options{})
	s.Start(harness.Config{Kubernetes: fmt.Sprintf("[[runners.kubernetes.volumes.host_path]]\nname = \"cache\"\nmount_path = \"/cache\"\nhost_path = %q", volume)})

	s.Queue(jobWithCache("", []string{"main"}, "umask 077", "mkdir deps", "echo from-root > deps/file")).Wait(t)
	second := s.Queue(jobWithCache(images.NonRoot, []string{"topic", "main"}, "cat deps/file", "echo changed > deps/file", "touch deps/own")).Wait(t)
	harness.Printed(t, second, "from-root", "Job succeeded")
	third := s.Queue(jobWithCache(images.NonRoot, []string{"topic"}, "cat deps/file", "stat -c %u deps/own")).Wait(t)
	harness.Printed(t, third, "changed", "1234", "The cache is up to date")

	for _, name := range []string{"main/cache.zip", "main/metadata.json", "topic/cache.zip"} {
		_, err := os.Stat(filepath.Join(volume, "group/app", name))
		assert.NoError(t, err)
	}
}

// expiringBucket is an STS, and a bucket that takes only its session tokens, until they are expired.
type expiringBucket struct {
	mu              sync.Mutex
	issued, expired int
	objects         map[string][]byte
}

func (c *expiringBucket) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	c.mu.Lock()
	defer c.mu.Unlock()
	token, _ := strconv.Atoi(r.URL.Query().Get("X-Amz-Security-Token"))
	switch {
	case r.Method == http.MethodPost && r.URL.Path == "/":
		c.issued++
		fmt.Fprintf(w, `<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>role</AccessKeyId><SecretAccessKey>role-secret</SecretAccessKey>
			<SessionToken>%d</SessionToken><Expiration>%s</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>`,
			c.issued, time.Now().Add(time.Minute).UTC().Format(time.RFC3339))
	case token <= c.expired:
		http.Error(w, "<Error><Code>ExpiredToken</Code></Error>", http.StatusBadRequest)
	case r.Method == http.MethodPut:
		c.objects[r.URL.Path] = body
	case c.objects[r.URL.Path] == nil:
		http.NotFound(w, r)
	default:
		_, _ = w.Write(c.objects[r.URL.Path])
	}
}

func (c *expiringBucket) expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.expired = c.issued
}

func TestAJobThatOutlastsItsCredentialsSavesItsCache(t *testing.T) {
	t.Parallel()
	cloud := &expiringBucket{objects: map[string][]byte{}}
	listener, err := net.Listen("tcp", cluster.NodeIP+":0")
	require.NoError(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: cloud}}
	server.Start()
	defer server.Close()

	s := harness.New(t, harness.Options{})
	command := s.Command(s.TOML(harness.Config{Runner: fmt.Sprintf(`
		[runners.cache]
		Type = "s3"
		Shared = true
		[runners.cache.s3]
		ServerAddress = %q
		Insecure = true
		BucketName = "bucket"
		BucketLocation = "us-east-1"
		AccessKey = "id"
		SecretKey = "configured-secret"
		RoleARN = "arn:aws:iam::000000000000:role/cache"`, listener.Addr())}), "run")
	command.Env = append(command.Environ(), "AWS_ENDPOINT_URL_STS="+server.URL, "AWS_EC2_METADATA_DISABLED=true")
	s.Launch(command)

	wait, proceed := s.Gate()
	first := s.Queue(jobWithCache("", []string{"main"}, gitlab.Mark("running"), wait, "mkdir deps", "echo cached > deps/file")).Reached(t, "running")
	secret, err := s.Client.CoreV1().Secrets(s.Namespace).Get(t.Context(), s.Pod(first).Name, metav1.GetOptions{})
	require.NoError(t, err)
	stored, err := plan.Decode(secret.Data[wire.PlanFile])
	require.NoError(t, err)
	given, err := json.Marshal(stored)
	require.NoError(t, err)
	assert.Contains(t, string(given), "X-Amz-Signature")
	assert.NotRegexp(t, "configured-secret|role-secret", string(given)+s.Pod(first).String())
	cloud.expire()
	proceed()
	assert.Contains(t, first.Wait(t).Log(), "Created cache")
	assert.NotContains(t, first.Log(), "X-Amz-")

	harness.Printed(t, s.Queue(jobWithCache("", []string{"topic", "main"}, "cat deps/file")).Wait(t), "cached")
}
