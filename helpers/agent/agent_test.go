//go:build linux

package agent

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

// The agent takes over its process, so tests start this binary again to be it.
func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "agent" {
		if err := Run(os.Args[2]); err != nil {
			panic(err)
		}
		return
	}
	goleak.VerifyTestMain(m)
}

type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (*output) Sync()  {}
func (*output) Flush() {}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

type fixture struct {
	*Session
	t      *testing.T
	dir    string
	link   *Listener
	agent  *exec.Cmd
	output output
}

// spawn starts an agent as an entrypoint would, after its prelude.
func spawn(t *testing.T, dir, prelude string) *exec.Cmd {
	agent := exec.Command("sh", "-c", prelude+"\n"+`exec "$0" agent "$PWD"`, os.Args[0])
	agent.Dir, agent.Stderr = dir, os.Stderr
	agent.Env = []string{"PATH=" + os.Getenv("PATH"), "IMAGE=image", "BOTH=image", "GORACE=atexit_sleep_ms=0"}
	require.NoError(t, agent.Start())
	return agent
}

func start(t *testing.T, prelude string) *fixture {
	t.Parallel()
	f := &fixture{t: t, dir: t.TempDir()}
	f.agent = spawn(t, f.dir, prelude)
	var err error
	f.link, err = Listen(f.dir)
	require.NoError(t, err)
	f.Session, err = f.link.Open(t.Context(), func() Output { return &f.output })
	require.NoError(t, err)
	t.Cleanup(func() {
		f.Close()
		f.link.Close()
		_ = f.agent.Wait()
	})
	return f
}

func (f *fixture) try(ctx context.Context, script string, env ...string) (Exit, error) {
	path := filepath.Join(f.t.TempDir(), "script")
	require.NoError(f.t, os.WriteFile(path, []byte(script), 0o600))
	return f.Run(ctx, path, env)
}

func (f *fixture) run(script string, env ...string) Exit {
	exit, err := f.try(f.t.Context(), script, env...)
	require.NoError(f.t, err)
	return exit
}

// leave stops waiting for a script once it has printed "ready" that many times.
func (f *fixture) leave(script string, times int) {
	ctx, cancel := context.WithCancel(f.t.Context())
	go func() {
		defer cancel()
		assert.Eventually(f.t, func() bool { return strings.Count(f.output.String(), "ready") == times }, time.Minute, time.Millisecond)
	}()
	_, err := f.try(ctx, script)
	require.ErrorIs(f.t, err, context.Canceled)
}

func (f *fixture) pid(file string) int {
	text, err := os.ReadFile(filepath.Join(f.dir, file))
	require.NoError(f.t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	require.NoError(f.t, err)
	return pid
}

// exists is true of a zombie too.
func exists(pid int) bool {
	_, err := os.Stat(fmt.Sprint("/proc/", pid))
	return err == nil
}

const daemon = `(setsid sh -c 'echo $$ >daemon~; mv daemon~ daemon; exec sleep 600' &); until [ -e daemon ]; do sleep 0.01; done`

func TestRun(t *testing.T) {
	f := start(t, "")
	exit := f.run(`cat; echo "$IMAGE $BOTH $BYTES"; echo error >&2; echo named >/dev/stdout; stat -L -c %a /dev/stderr; exit 3`,
		"BOTH=job", "BYTES=\xff")
	assert.Equal(t, Exit{Code: 3}, exit)
	assert.Equal(t, "image job \xff\nerror\nnamed\n666\n", f.output.String())
	assert.Equal(t, []int{os.Getuid(), os.Getgid()}, []int{f.UID, f.GID})
	assert.Equal(t, Exit{Code: 137}, f.run("kill -KILL $$"))
}

func TestScriptInheritsNothingOfTheAgent(t *testing.T) {
	f := start(t, "trap '' HUP")
	f.run(`grep -E 'Sig(Ign|Blk)' /proc/self/status; ls -l /proc/$$/fd/ | grep -c socket`)
	// Signals 32 and 33 are the C library's own, and make's children start with them ignored.
	assert.Regexp(t, "^SigBlk:\t0{16}\nSigIgn:\t0{7}[01][08]0{7}\n0\n$", f.output.String())
}

func TestScriptThatCannotStartLeavesTheAgentWorking(t *testing.T) {
	f := start(t, "")
	_, err := f.try(t.Context(), ":", "HUGE="+strings.Repeat("x", 4<<20))
	require.ErrorContains(t, err, "argument list too long")
	assert.Equal(t, Exit{}, f.run(":"))
}

func TestAgentSurvivesSignals(t *testing.T) {
	f := start(t, "")
	exit := f.run(`for s in HUP INT QUIT ILL TRAP ABRT BUS FPE USR1 SEGV USR2 PIPE ALRM TERM TSTP TTIN TTOU XCPU SYS; do
		kill -$s $PPID; done; kill 0`)
	assert.Equal(t, 143, exit.Code)
	assert.Equal(t, Exit{}, f.run(":"))
}

func TestAllOutputArrivesBeforeTheExit(t *testing.T) {
	f := start(t, "")
	for i := 1; i <= 20; i++ {
		f.run("head -c 200000 /dev/zero")
		require.Len(t, f.output.String(), i*200_000)
	}
}

func TestNoisyBackgroundProcessLivesOnAndStallsNothing(t *testing.T) {
	f := start(t, "")
	assert.Equal(t, Exit{}, f.run("while :; do echo noise; done & echo $! >noisy; echo last"))
	assert.Contains(t, f.output.String(), "last\n")
	assert.Zero(t, f.run(`kill -0 "$(cat noisy)"`).Code)

	err := f.Stop(t.Context(), 0)
	require.NoError(t, err)
	assert.False(t, exists(f.pid("noisy")))
}

func TestOrphansAreReaped(t *testing.T) {
	f := start(t, "")
	f.run(daemon + `; grep PPid "/proc/$(cat daemon)/status"; kill "$(cat daemon)"`)
	assert.Equal(t, fmt.Sprintf("PPid:\t%d\n", f.agent.Process.Pid), f.output.String())
	pid := f.pid("daemon")
	assert.Eventually(t, func() bool { return !exists(pid) }, time.Minute, time.Millisecond)
}

func TestStopTerminatesTheWholeTreeAndWaitsForIt(t *testing.T) {
	f := start(t, "")
	f.leave(`worker='sleep 600 & trap "sleep 0.1; echo $0 tidied; exit" TERM; echo ready; wait'
		(setsid sh -c "$worker" daemon &); sh -c "$worker" child; echo unreachable`, 2)
	err := f.Stop(t.Context(), time.Hour)
	require.NoError(t, err)
	assert.Contains(t, f.output.String(), "daemon tidied")
	assert.Contains(t, f.output.String(), "child tidied")
	assert.NotContains(t, f.output.String(), "unreachable")
	assert.Equal(t, Exit{Code: 5}, f.run("exit 5"), "the next script gets its own exit")
}

const stubborn = `trap '' TERM; echo $$ >shell; echo ready; sleep 600`

func TestStopKillsWhatOutlastsTheGrace(t *testing.T) {
	f := start(t, "")
	f.leave(stubborn, 1)
	err := f.Stop(t.Context(), 50*time.Millisecond)
	require.NoError(t, err)
	assert.False(t, exists(f.pid("shell")))
}

func TestSecondStopCutsTheGraceShort(t *testing.T) {
	f := start(t, "")
	f.leave(stubborn, 1)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	err := f.Stop(ctx, time.Hour)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	err = f.Stop(t.Context(), 0)
	require.NoError(t, err)
	assert.False(t, exists(f.pid("shell")))
}

func TestStopSparesTheEntrypointsDaemons(t *testing.T) {
	f := start(t, "sleep 600 2>&- & echo $! >inherited")
	err := f.Stop(t.Context(), time.Hour)
	require.NoError(t, err)
	assert.NoError(t, syscall.Kill(f.pid("inherited"), syscall.SIGKILL))
}

func TestAgentEndsItsProcessesAndExitsWhenTheHelperGoes(t *testing.T) {
	f := start(t, "")
	f.run(daemon)
	require.NoError(t, f.link.Close())
	require.NoError(t, f.agent.Wait())
	assert.False(t, exists(f.pid("daemon")))
}

func TestAgentsDeath(t *testing.T) {
	f := start(t, "")
	_, err := f.try(t.Context(), "echo last words; kill -KILL $PPID")
	require.ErrorIs(t, err, ErrEnded)
	assert.Equal(t, "last words\n", f.output.String())
	err = f.Stop(t.Context(), 0)
	assert.ErrorIs(t, err, ErrEnded)
}

func TestOnlyOneAgentIsAccepted(t *testing.T) {
	f := start(t, "")
	require.NoError(t, spawn(t, f.dir, "").Wait())
	f.run("echo $PPID")
	assert.Equal(t, fmt.Sprintln(f.agent.Process.Pid), f.output.String())
}

func TestWaitingForTheAgentEnds(t *testing.T) {
	link, err := Listen(t.TempDir())
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = link.Open(ctx, nil)
	require.ErrorIs(t, err, context.Canceled)

	go link.Close()
	_, err = link.Open(t.Context(), nil)
	assert.ErrorIs(t, err, ErrEnded)
	assert.NoError(t, link.Close())
}

func TestAPipeIsTheScriptsUsersAndTheHelperStaysRoot(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can act as another user")
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	ends, err := pipeFor(1234)
	require.NoError(t, err)
	defer syscall.Close(ends[0])
	defer syscall.Close(ends[1])
	var stat syscall.Stat_t
	require.NoError(t, syscall.Fstat(ends[1], &stat))
	assert.EqualValues(t, 1234, stat.Uid)
	assert.Zero(t, os.Geteuid())
}

func FuzzParseStat(f *testing.F) {
	f.Add("a) Z 1 1 (b\n")
	f.Fuzz(func(t *testing.T, name string) {
		p, ok := parseStat([]byte("42 (" + name + ") S 7 8 9 0 -1\n"))
		require.True(t, ok)
		require.Equal(t, process{pid: 42, parent: 7, group: 8}, p)
		parseStat([]byte(name))
	})
}
