//go:build e2e && linux

package e2e

import (
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/test/gitlab"
	"github.com/podrunner/gitlab-runner/test/harness"
	"github.com/podrunner/gitlab-runner/test/images"
)

// Running jobs are stored data. `make test` builds the first release from git's history.
func TestJobsOfTheFirstReleaseAreFinished(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		signal    syscall.Signal
		ownHelper bool
	}{
		"handed over, with its helper image": {syscall.SIGTERM, true},
		"killed, with the stock image":       {syscall.SIGKILL, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := harness.New(t, harness.Options{GitLab: gitlab.Options{OldRunners: true}})
			oldBinary := filepath.Join(harness.Root(t), "bin/first-release/gitlab-runner")
			require.FileExists(t, oldBinary, "run `make bin/first-release/gitlab-runner` first")
			if c.ownHelper {
				var err error
				s.HelperImage, err = images.WithHelper(t.Context(), filepath.Join(filepath.Dir(oldBinary), "podrunner-helper"))
				require.NoError(t, err)
			}
			startOld := func(config harness.Config) *harness.Runner {
				cmd := s.Command(s.TOML(config), "run")
				cmd.Path = oldBinary
				return s.Launch(cmd)
			}
			const overwrite = `namespace_overwrite_allowed = "team-.*"` + "\n"
			team, proxy := s.TeamNamespace(), s.Proxy()
			config := configWithPool(overwrite+proxy.TOML(), "")
			config.Concurrent = 5
			old := startOld(config)
			awaitWarmPods(t, old, 1)

			gate, finish := s.Gate()
			warm := s.Queue(harness.Counter(gate)).Reached(t, "half")
			require.Contains(t, s.Pod(warm).Name, "warm")
			spec := harness.Counter(gate)
			spec.Image = images.Bash
			cold := s.Queue(spec).Reached(t, "half")
			spec.Variables = append(spec.Variables, job.Variable{Key: "KUBERNETES_NAMESPACE_OVERWRITE", Value: team})
			elsewhere := s.Queue(spec).Reached(t, "half")
			spec = harness.Counter()
			spec.Image = images.Slow(images.Alpine, 40*time.Second)
			pulling := s.Queue(spec)
			s.Pod(pulling)
			proxy.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
				if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/pods") {
					http.Error(w, "Too many requests", http.StatusTooManyRequests)
					return
				}
				server.ServeHTTP(w, r)
			})
			spec.Image = images.Bash
			withoutPod := s.Queue(spec)
			s.AwaitLog(withoutPod, "throttling")

			// A replica sweeps before it asks for jobs, so each build has looked at the other's.
			current := s.Start(configWithPool(overwrite, ""))
			awaitWarmPods(t, current, 1)
			beside := s.Queue(harness.Counter(gate)).Reached(t, "half")
			secondOld := startOld(harness.Config{Kubernetes: overwrite})
			secondOld.AwaitLog("Asking for jobs")
			secondOld.Signal(syscall.SIGTERM)
			secondOld.Wait()
			for _, runner := range []*harness.Runner{old, secondOld, current} {
				assert.NotContains(t, runner.Log(), takenOver)
				assert.NotContains(t, runner.Log(), "belonged to no job")
			}

			old.Signal(c.signal)
			harness.Await(t, "five takeovers", func() bool { return strings.Count(current.Log(), takenOver) == 5 })
			finish()
			for _, j := range []*gitlab.Job{warm, cold, elsewhere, pulling, withoutPod, beside} {
				harness.CountedOnce(t, j)
				assert.Equal(t, 1, strings.Count(j.Log(), "Running with Podrunner"), j.Log())
				assert.Equal(t, 1, strings.Count(j.Log(), "Job succeeded"), j.Log())
			}
			current.Signal(syscall.SIGQUIT)
			current.Wait()
			s.AwaitClean()
			s.AwaitEmpty(team)
		})
	}
}
