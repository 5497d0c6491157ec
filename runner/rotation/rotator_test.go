package rotation

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/config"
)

const life = 100 * time.Hour

// world is a config with one token, and a GitLab that takes only its newest.
type world struct {
	t    *testing.T
	path string
	// log and latest are those of the process that started last.
	log    *test.Hook
	latest *Rotator

	mu     sync.Mutex
	resets int
	reads  int
	down   bool
	slow   time.Duration
	// entries are the store's, and nil while there is no cluster.
	entries map[string][]byte
}

func newWorld(t *testing.T, name, more string) *world {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	t.Setenv("TMPDIR", t.TempDir())
	w := &world{t: t, path: filepath.Join(t.TempDir(), name)}
	now := time.Now().UTC()
	entry := fmt.Sprintf("[[runners]]\nexecutor = 'kubernetes'\ntoken = 'token-0' # ours\ntoken_obtained_at = %s\ntoken_expires_at = %s\n%s\n",
		now.Format(time.RFC3339), now.Add(life).Format(time.RFC3339), more)
	require.NoError(t, os.WriteFile(w.path, []byte(entry+entry), 0o600))
	return w
}

// unreplaceable is a name that leaves no room for a temporary file's. Unlike a
// file mode, that stops root too.
var unreplaceable = strings.Repeat("c", 255)

func (w *world) reset(ctx context.Context, runner *config.Runner) (config.Token, error) {
	time.Sleep(w.slow)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.down {
		return config.Token{}, errors.New("GitLab is down")
	}
	assert.Equal(w.t, fmt.Sprint("token-", w.resets), runner.Token, "a dead token was used")
	w.resets++
	return config.Token{Value: fmt.Sprint("token-", w.resets), ObtainedAt: time.Now(), ExpiresAt: time.Now().Add(life)}, ctx.Err()
}

func (w *world) Read(ctx context.Context, runner *config.Runner) (entries map[string][]byte, err error) {
	err = w.Update(ctx, runner, func(stored map[string][]byte) error {
		w.reads++
		entries = maps.Clone(stored)
		return nil
	})
	return entries, err
}

func (w *world) Update(_ context.Context, _ *config.Runner, change func(map[string][]byte) error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.entries == nil {
		return errors.New("no cluster")
	}
	return change(w.entries)
}

// startPod runs a process with a disk of its own, which starts with that config.
func (w *world) startPod(text []byte) (inUse func() string, stop func()) {
	w.t.Setenv("KUBERNETES_SERVICE_HOST", "cluster.test")
	w.path = filepath.Join(w.t.TempDir(), "config.toml")
	require.NoError(w.t, os.WriteFile(w.path, text, 0o600))
	return w.run()
}

func (w *world) load() *config.Config {
	cfg, _, err := config.Load(w.path)
	require.NoError(w.t, err)
	return cfg
}

func (w *world) rotator() *Rotator {
	log, hook := test.NewNullLogger()
	w.log, w.latest = hook, New(w.path, log, w.reset, w)
	return w.latest
}

// run starts a process, and returns the token that it uses and the way to stop it.
func (w *world) run() (inUse func() string, stop func()) {
	rotator := w.rotator()
	var token string
	reload := func() {
		cfg, _, err := config.Load(rotator.path)
		require.NoError(w.t, err)
		rotator.Apply(cfg)
		w.mu.Lock()
		defer w.mu.Unlock()
		token = cfg.Runners[1].Token
	}
	reload()
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { rotator.Run(ctx, reload) })
	stop = func() {
		cancel()
		running.Wait()
	}
	w.t.Cleanup(stop)
	return func() string {
		synctest.Wait()
		w.mu.Lock()
		defer w.mu.Unlock()
		return token
	}, stop
}

func (w *world) logged() (text string) {
	for _, entry := range w.log.AllEntries() {
		text += entry.Message + "\n"
	}
	return text
}

func TestRotatesAtThreeQuartersOfEachLife(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, "config.toml", "")
		inUse, _ := w.run()
		time.Sleep(75*time.Hour - time.Second)
		assert.Equal(t, "token-0", inUse())
		time.Sleep(time.Second)
		assert.Equal(t, "token-1", inUse())
		time.Sleep(75 * time.Hour)
		assert.Equal(t, "token-2", inUse())

		text, _ := os.ReadFile(w.path)
		assert.Equal(t, 2, strings.Count(string(text), `token = "token-2" # ours`))
		assert.NotContains(t, w.logged(), "token-")
	})
}

func TestTriesAgainWhileGitLabIsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, "config.toml", "")
		w.down = true
		inUse, _ := w.run()
		time.Sleep(80 * time.Hour)
		assert.Equal(t, "token-0", inUse())
		assert.Equal(t, 6, strings.Count(w.logged(), "could not be replaced: GitLab is down"))
		w.mu.Lock()
		w.down = false
		w.mu.Unlock()
		time.Sleep(time.Hour)
		assert.Equal(t, "token-1", inUse())
	})
}

func TestTheFlagLeavesAWarningInsteadOfARotation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, "config.toml", "feature_flags.FF_DISABLE_AUTOMATIC_TOKEN_ROTATION = true")
		inUse, _ := w.run()
		time.Sleep(life)
		assert.Equal(t, "token-0", inUse())
		assert.Contains(t, w.logged(), "run 'gitlab-runner reset-token'")
	})
}

func TestAReadOnlyConfigLosesNoToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, unreplaceable, "")
		inUse, stop := w.run()
		time.Sleep(94 * time.Hour)
		assert.Equal(t, "token-0", inUse(), "the token that a restart would find is kept while it has some life")
		assert.Contains(t, w.logged(), "is not replaced yet because")
		time.Sleep(2 * time.Hour)
		assert.Equal(t, "token-1", inUse())
		assert.Contains(t, w.logged(), "copy it to where the config comes from")
		stop()

		inUse, stop = w.run()
		assert.Equal(t, "token-1", inUse(), "after a restart")
		time.Sleep(life)
		assert.Equal(t, "token-2", inUse())
		assert.Equal(t, "token-0", w.load().Runners[0].Token)
		stop()

		writable := filepath.Join(filepath.Dir(w.path), "config.toml")
		require.NoError(t, os.Rename(w.path, writable))
		w.path = writable
		inUse, _ = w.run()
		assert.Equal(t, "token-2", inUse())
		assert.Equal(t, "token-2", w.load().Runners[0].Token, "once the config can take it")
		files, _ := os.ReadDir(filepath.Dir(w.path))
		assert.Len(t, files, 1, "the fallback file is gone")
	})
}

// shortLived is a config whose token has 100 minutes left.
func shortLived(executor string) []byte {
	now := time.Now().UTC()
	return bytes.Repeat(fmt.Appendf(nil, "[[runners]]\nexecutor = %q\ntoken = 'token-0'\ntoken_obtained_at = %s\ntoken_expires_at = %s\n",
		executor, now.Format(time.RFC3339), now.Add(100*time.Minute).Format(time.RFC3339)), 2)
}

func TestReplicasAndLaterPodsShareARotatedToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, text := newWorld(t, "config.toml", ""), shortLived("kubernetes")
		w.entries, w.slow = map[string][]byte{}, time.Second
		first, _ := w.startPod(text)
		second, _ := w.startPod(text)
		time.Sleep(75*time.Minute + 2*storeInterval)
		assert.Equal(t, []string{"token-1", "token-1"}, []string{first(), second()})

		_, err := w.rotator().Rotate(t.Context(), w.load().Runners[0])
		require.NoError(t, err)
		later, _ := w.startPod(text)
		assert.Equal(t, "token-2", later())
		files, _ := os.ReadDir(filepath.Dir(w.path))
		assert.Len(t, files, 1, "no fallback file is made for the second entry")
		assert.NotContains(t, fmt.Sprintf("%s", w.entries), "token-")
	})
}

func TestTheStoreIsWatchedOnlyAfterARejection(t *testing.T) {
	for name, test := range map[string]struct {
		config    func() []byte
		idleReads int
	}{
		"a token that expires": {func() []byte { return shortLived("kubernetes") }, 6},
		"one that does not":    {func() []byte { return bytes.ReplaceAll(shortLived("kubernetes"), []byte("token_"), []byte("# ")) }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w, text := newWorld(t, "config.toml", ""), test.config()
				w.entries = map[string][]byte{}
				inUse, _ := w.startPod(text)
				pod, old := w.latest, w.load().Runners[0]
				time.Sleep(55 * time.Minute)
				inUse()
				assert.Equal(t, test.idleReads, w.reads)

				// GitLab ends the old token before the other process has stored the new one.
				pod.Suspect(old.Token)
				assert.Equal(t, "token-0", inUse())
				w.path = filepath.Join(t.TempDir(), "config.toml")
				require.NoError(t, os.WriteFile(w.path, text, 0o600))
				_, err := w.rotator().Rotate(t.Context(), old)
				require.NoError(t, err)
				time.Sleep(storeInterval)
				assert.Equal(t, "token-1", inUse())
			})
		})
	}
}

func TestAPodDoesNotRotateOntoItsDiskAloneUntilItMust(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, text := newWorld(t, "config.toml", ""), shortLived("kubernetes")
		inUse, _ := w.startPod(text)
		time.Sleep(94 * time.Minute)
		assert.Equal(t, "token-0", inUse())
		time.Sleep(2 * time.Minute)
		assert.Equal(t, "token-1", inUse())

		w.mu.Lock()
		w.entries = map[string][]byte{}
		w.mu.Unlock()
		time.Sleep(2 * storeInterval)
		later, _ := w.startPod(text)
		assert.Equal(t, "token-1", later(), "once the cluster is back")
	})
}

func TestTheTokenOfAnotherExecutorIsLeftAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inUse, _ := newWorld(t, "config.toml", "").startPod(shortLived("docker"))
		time.Sleep(2 * time.Hour)
		assert.Equal(t, "token-0", inUse())
	})
}

func TestAStopWaitsForATokenOnItsWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, "config.toml", "")
		w.slow = 10 * time.Second
		_, stop := w.run()
		time.Sleep(75*time.Hour + time.Second)
		stop()
		assert.Equal(t, "token-1", w.load().Runners[0].Token)
	})
}

func TestAConfigReadBeforeARotationGetsTheNewToken(t *testing.T) {
	w := newWorld(t, "config.toml", "")
	rotator, stale := w.rotator(), w.load()
	for range 2 {
		_, err := rotator.Rotate(t.Context(), w.load().Runners[0])
		require.NoError(t, err)
	}
	rotator.Apply(stale)
	assert.Equal(t, "token-2", stale.Runners[0].Token)
}

func TestAFallbackFileGoesToTheFirstDirectoryThatTakesIt(t *testing.T) {
	blocked := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(blocked, nil, 0o600))
	s, token := fallbackDirs{blocked, t.TempDir()}, config.Token{Value: "new", ObtainedAt: time.Unix(1, 0).UTC()}
	path, err := s.write("old", token)
	require.NoError(t, err)
	assert.Equal(t, s[1], filepath.Dir(path))
	got, _ := s.read("old")
	assert.Equal(t, token, got)
	_, found := s.read("another")
	assert.False(t, found)

	// A fallback file that one release wrote must open in the next.
	text, _ := os.ReadFile(filepath.Join(s[1], ".runner_token_cba06b5736faf67e54b07b561eae9439"))
	assert.JSONEq(t, `{"token":"new","token_obtained_at":"1970-01-01T00:00:01Z","token_expires_at":"0001-01-01T00:00:00Z"}`, string(text))
}
