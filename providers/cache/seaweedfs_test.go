//go:build controlplane && linux

package cache

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/helpers/workspace"
	"github.com/podrunner/gitlab-runner/test/controlplane"
	"github.com/podrunner/gitlab-runner/test/programs"
)

// The ports are fixed, because the tests have a network of their own.
const seaweedAddress = "127.0.0.1:18333"

func TestMain(m *testing.M) {
	controlplane.Isolate(programs.SeaweedFS)
	os.Exit(m.Run())
}

// startSeaweed gives the settings of an empty bucket.
func startSeaweed(t *testing.T) config.Cache {
	dir := t.TempDir()
	accounts := filepath.Join(dir, "s3.json")
	require.NoError(t, os.WriteFile(accounts, []byte(`{"identities": [{"name": "runner", "actions": ["Admin", "Read", "Write", "List"],
		"credentials": [{"accessKey": "id", "secretKey": "top-secret"}]}]}`), 0o600))
	weed := exec.CommandContext(t.Context(), programs.SeaweedFS.Path(t), "-logtostderr", "server", "-dir", dir,
		"-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.volumeSizeLimitMB=128", "-master.peers=none",
		"-volume.max=30", "-volume.minFreeSpace=0", "-master.port=19333", "-volume.port=18080", "-filer.port=18888",
		"-filer.localSocket", dir+"/filer.sock", "-s3.localSocket", dir+"/s3.sock",
		"-s3", "-s3.port=18333", "-s3.port.iceberg=0", "-s3.config", accounts)
	var output bytes.Buffer
	weed.Dir, weed.Stdout, weed.Stderr = dir, &output, &output
	weed.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(t, weed.Start())
	t.Cleanup(func() {
		_ = weed.Wait()
		if t.Failed() {
			t.Log(output.String())
		}
	})
	require.Eventually(t, func() bool {
		asOwner(t, http.MethodPut, "/bucket", "")
		status, _ := asOwner(t, http.MethodPut, "/bucket/ready", "yes")
		return status == http.StatusOK
	}, 2*time.Minute, 200*time.Millisecond)

	settings := fixedS3()
	settings.S3.ServerAddress, settings.S3.Insecure, settings.S3.BucketLocation = seaweedAddress, true, ""
	return settings
}

// asOwner reaches the store without the code under test. It gives the status, and the answer's headers and body as text.
func asOwner(t *testing.T, method, path, body string) (int, string) {
	request, err := http.NewRequestWithContext(t.Context(), method, "http://"+seaweedAddress+path, strings.NewReader(body))
	if err != nil {
		return 0, err.Error()
	}
	request.Header.Set("X-Amz-Content-Sha256", unsignedPayload)
	keys := aws.Credentials{AccessKeyID: "id", SecretAccessKey: "top-secret"}
	if err := v4.NewSigner().SignHTTP(t.Context(), keys, request, unsignedPayload, "s3", defaultRegion, time.Now()); err != nil {
		return 0, err.Error()
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, fmt.Sprint(response.Header, string(text))
}

func inWorkspace(t *testing.T, volume string, p pod, stage func(pod)) {
	p.Plan.ProjectDir = filepath.Join(volume, wire.WorkspaceBuilds, "app")
	require.NoError(t, os.MkdirAll(filepath.Dir(p.Plan.ProjectDir), 0o777))
	var err error
	p.Workspace, err = workspace.Open(workspace.Setup{Volume: volume, ProjectDir: p.Plan.ProjectDir, Started: time.Now()})
	require.NoError(t, err)
	stage(p)
	require.NoError(t, p.Workspace.Close())
}

func TestCachesInSeaweedFS(t *testing.T) {
	settings := startSeaweed(t)
	id := identity{client: http.DefaultClient}
	store := open(t, settings, id)

	t.Run("any key comes back", func(t *testing.T) {
		for _, key := range []string{"main-protected", oddKey} {
			assert.Contains(t, newPod(t, store, deps(key)).save(t, key), "Created cache")
			later := newPod(t, store, deps("missing", key))
			assert.Equal(t, key, later.restore(t))
			assert.NotContains(t, later.Output(), "WARNING")
		}
		status, answer := asOwner(t, http.MethodHead, "/bucket/project/42/main-protected", "")
		assert.Equal(t, http.StatusOK, status)
		assert.Contains(t, answer, "X-Amz-Meta-Cachekey:[main-protected]")
	})
	t.Run("the plan's links serve without a runner", func(t *testing.T) {
		first, second := newPod(t, store, deps("alone"), inParts...), newPod(t, store, deps("alone"))
		first.Runner, second.Runner = nil, nil
		assert.Contains(t, first.save(t, large()), "Created cache")
		assert.True(t, large() == second.restore(t))
	})
	t.Run("a large cache goes in parts", func(t *testing.T) {
		assert.Contains(t, newPod(t, store, deps("large"), inParts...).save(t, large()), "Created cache")
		_, answer := asOwner(t, http.MethodHead, "/bucket/project/42/large", "")
		assert.Regexp(t, `Etag:\["[0-9a-f]+-3"\].*X-Amz-Meta-Cachekey:\[large\]`, answer)
		assert.True(t, large() == newPod(t, store, deps("large"), inParts...).restore(t))
	})
	t.Run("a workspace knows the cache that it saved, and when that is replaced", func(t *testing.T) {
		volume := t.TempDir()
		for _, variables := range [][]string{nil, inParts} {
			inWorkspace(t, volume, newPod(t, store, deps("kept"), variables...), func(p pod) { p.save(t, large()) })
			inWorkspace(t, volume, newPod(t, store, deps("kept")), func(p pod) {
				assert.True(t, large() == p.restore(t))
				assert.Contains(t, p.Output(), "The workspace has this very cache")
			})
		}
		newPod(t, store, deps("kept")).save(t, "newer")
		inWorkspace(t, volume, newPod(t, store, deps("kept")), func(p pod) { assert.Equal(t, "newer", p.restore(t)) })
	})
	t.Run("signatures are checked", func(t *testing.T) {
		wrong := settings
		wrong.S3.SecretKey = "guessed"
		output := newPod(t, open(t, wrong, id), deps("main")).save(t, "")
		assert.Contains(t, output, "SignatureDoesNotMatch")
		assert.NotContains(t, output, "X-Amz-")

		p := newPod(t, store, deps("topic"))
		link := &p.Plan.Cache.Objects["topic"][0].Put
		*link, p.Runner = plan.SignedRequest{URL: strings.Replace(link.URL, "/topic", "/main-protected", 1), Header: link.Header}, nil
		assert.Contains(t, p.save(t, ""), "SignatureDoesNotMatch")
	})
}
