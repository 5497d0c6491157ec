package commands

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/urfave/cli/v2"

	"github.com/podrunner/gitlab-runner/commands/internal/logging"
	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/runner/metrics"
	standin "github.com/podrunner/gitlab-runner/test/gitlab"
)

// source is that of `run`. Read its log only after closing it.
func (o *operator) source() (*configSource, *strings.Builder) {
	log, flags := &strings.Builder{}, flag.NewFlagSet("run", flag.ContinueOnError)
	flags.String("config", o.path, "")
	source := watchConfig(cli.NewContext(newApp(logging.New(log)), flags, nil), metrics.New("s_1"))
	o.t.Cleanup(source.close)
	return source, log
}

func TestAReloadThatWouldFailEveryJobIsRefused(t *testing.T) {
	o := newOperator(t, standin.Options{})
	limited := func(name, limit string) string {
		return o.entry(name, standin.RunnerToken) + fmt.Sprintf("kubernetes.memory_limit = %q\n", limit)
	}
	o.write(limited("bad", "2GB"))
	source, log := o.source()
	_, err := source.first()
	require.NoError(t, err, "the start is unready instead")

	o.write(limited("bad", "2GB") + limited("good", "2Gi"))
	require.Len(t, source.reload().Runners, 2, "a fault that was there holds up no other edit")
	o.write(limited("bad", "2GB") + limited("good", "3GB"))
	assert.Equal(t, "2Gi", source.reload().Runners[1].Kubernetes.BuildResources.Memory.Limit)
	source.close()
	assert.Regexp(t, `The old config stays in use: .*good.* can take no jobs: .*3GB`, log.String())
}

func TestATokenFileIsFollowed(t *testing.T) {
	o := newOperator(t, standin.Options{TokenLifetime: time.Hour})
	o.write(fmt.Sprintf("[[runners]]\nurl = %q\ntoken_file = %q\nexecutor = 'kubernetes'\n", o.gitlab.URL, o.file("mounted", standin.RunnerToken)))
	source, _ := o.source()
	cfg, err := source.first()
	require.NoError(t, err)
	assert.WithinDuration(t, o.gitlab.Runners()[0].ExpiresAt, cfg.Runners[0].TokenExpiresAt, time.Second)

	o.file("mounted", "")
	assert.Equal(t, standin.RunnerToken, source.reload().Runners[0].Token)
	o.write("broken")
	o.file("mounted", "glrt-next\n")
	assert.Equal(t, "glrt-next", source.reload().Runners[0].Token)
}

func TestTokenFilesAskUntilTheyHaveAnAnswer(t *testing.T) {
	o := &operator{t: t, path: t.TempDir() + "/config.toml"}
	synctest.Test(t, func(t *testing.T) {
		var running sync.WaitGroup
		var changes, questions atomic.Int32
		ctx, stop := context.WithCancel(t.Context())
		defer running.Wait()
		defer stop()
		began := time.Now()
		files := newTokenFiles(ctx, &running, func() { changes.Add(1) }, func(_ context.Context, runner *config.Runner) (config.Token, error) {
			if questions.Add(1); time.Since(began) < time.Hour || runner.Token == "dead" {
				return config.Token{}, errors.New("no answer")
			}
			return config.Token{Value: "rotated"}, nil
		})
		path := o.file("mounted", "first")
		tokenInUse := func() string {
			runner := &config.Runner{TokenFile: path, Executor: "kubernetes"}
			runner.ReadTokenFile()
			files.complete(&config.Config{Runners: []*config.Runner{runner}})
			return runner.Token
		}
		assert.Equal(t, "first", tokenInUse())
		files.await()
		time.Sleep(time.Hour + longestAskPause)
		assert.EqualValues(t, 1, changes.Load())
		assert.Equal(t, "rotated", tokenInUse())

		o.file("mounted", "dead")
		time.Sleep(5 * time.Second)
		assert.EqualValues(t, 2, changes.Load())
		assert.Equal(t, "dead", tokenInUse())

		o.file("mounted", "next")
		tokenInUse()
		synctest.Wait()
		asked := questions.Load()
		time.Sleep(time.Hour)
		assert.Equal(t, asked, questions.Load(), "the dead token is dropped")
	})
}
