//go:build e2e && linux

package e2e

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/test/gitlab"
	"github.com/podrunner/gitlab-runner/test/harness"
	"github.com/podrunner/gitlab-runner/test/images"
)

func TestPullWithTheRunnersCredentialHelper(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	runner := s.Command(s.TOML(harness.Config{}), "run")
	runner.Env = append(runner.Env, "DOCKER_CONFIG="+runner.Dir, "PATH="+runner.Dir+":"+os.Getenv("PATH"))
	for name, text := range map[string]string{
		"config.json": `{"credsStore": "test"}`,
		"docker-credential-test": fmt.Sprintf(`#!/bin/sh
			case "$1 $(cat)" in
			"list ") echo '{"%s": "%s"}';;
			"get %[1]s") echo '{"Username": "%[2]s", "Secret": "%[3]s"}';;
			esac`, images.Host, images.User, images.Password),
	} {
		require.NoError(t, os.WriteFile(filepath.Join(runner.Dir, name), []byte(text), 0o700))
	}
	s.Launch(runner)
	// No node has this image, so it needs the login.
	image, err := images.Derive(t.Context(), images.Alpine, images.Additions{Files: map[string][]byte{"/unique": []byte(rand.Text())}})
	require.NoError(t, err)

	j := s.Queue(gitlab.JobSpec{Script: []string{"echo pulled"}, Image: images.Private(image)}).Wait(t)

	harness.Printed(t, j, "pulled")
	assert.NotContains(t, j.Log(), images.Password)
	s.AwaitClean()
}
