//go:build e2e && linux

package e2e

import (
	"archive/zip"
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/test/gitlab"
	"github.com/podrunner/gitlab-runner/test/harness"
	"github.com/podrunner/gitlab-runner/test/images"
)

func TestArtifactsPassFromRootToAnyUID(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{GitLab: gitlab.Options{TLS: true, RedirectArtifacts: true}})
	authority := filepath.Join(t.TempDir(), "ca.crt")
	require.NoError(t, os.WriteFile(authority, s.GitLab.CA, 0o600))
	s.Start(harness.Config{
		Runner:     fmt.Sprintf("tls-ca-file = %q", authority),
		Kubernetes: "[runners.kubernetes.helper_container_security_context]\nread_only_root_filesystem = true",
	})
	s.GitLab.Inject(gitlab.Fault{Route: gitlab.UploadArtifact, LoseAnswer: true})

	first := s.Queue(gitlab.JobSpec{
		Checkout: true,
		Script: []string{
			"umask 077", "mkdir -p out/sub", "echo 'echo built' > 'out/sub/a b'", "chmod u+x out/sub/*", "ln -s 'sub/a b' out/link",
			"touch -d @1600000001 out/old out/skip.o", "echo '<testsuite/>' > report.xml", "echo NAME=from-script >> $GITLAB_ENV", "exit 3",
		},
		Edit: func(p *job.Payload) {
			p.Artifacts = []job.Artifact{
				{Type: "archive", Format: "zip", Name: "$NAME", Untracked: true, Exclude: []string{"**/*.o", "*.xml"}, When: job.OnFailure},
				{Type: "junit", Format: "gzip", Paths: []string{"*.xml"}, When: job.Always},
				{Type: "sast", Format: "raw", Paths: []string{"report.xml"}},
			}
		},
	}).Wait(t)
	require.Equal(t, 3, first.ExitCode())
	uploaded := first.Artifact("archive")
	assert.Equal(t, "from-script.zip", uploaded.Name)
	index, err := zip.NewReader(bytes.NewReader(uploaded.Data), int64(len(uploaded.Data)))
	require.NoError(t, err)
	var names []string
	for _, f := range index.File {
		names = append(names, f.Name)
	}
	assert.Equal(t, []string{"out/link", "out/old", "out/sub/a b"}, names)
	assert.NotEmpty(t, first.Artifact("junit").Data)
	assert.Empty(t, first.Artifact("sast").Data, "it is due only on success")

	s.GitLab.Inject(gitlab.Fault{Route: gitlab.UploadArtifact, Status: 413})
	second := s.Queue(gitlab.JobSpec{
		Image:  images.NonRoot,
		Script: []string{"test -L out/link && out/link", "stat -c %Y out/old", "echo more >> out/old", "touch out/sub/new", "rm out/link", "echo changed"},
		Edit: func(p *job.Payload) {
			p.Dependencies = []job.Dependency{first.AsDependency(p)}
			p.Artifacts = []job.Artifact{{Type: "archive", Format: "zip", Paths: []string{"out"}}}
		},
	}).Wait(t)
	harness.Printed(t, second, "built", "1600000001", "changed")
	assert.Equal(t, 1, s.GitLab.Calls(gitlab.Storage))
	assert.Equal(t, "script_failure", second.Outcome(), "a refused upload fails the job")
	assert.Contains(t, second.Log(), "have the maximum artifacts size raised")
}
