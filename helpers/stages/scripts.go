//go:build linux

package stages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/helpers/agent"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
	"github.com/podrunner/gitlab-runner/helpers/script"
)

const (
	scriptTimeoutVariable      = "RUNNER_SCRIPT_TIMEOUT"
	afterScriptTimeoutVariable = "RUNNER_AFTER_SCRIPT_TIMEOUT"

	defaultAfterScriptTimeout = 5 * time.Minute
	// terminationGrace is the time between SIGTERM and SIGKILL.
	terminationGrace = 10 * time.Second
	// agentTimeout bounds the wait for an agent that a script has frozen.
	agentTimeout = 3 * time.Second
)

// runSteps runs the job's scripts until limit ends. A script that limit cuts
// short gets its grace period, for as long as ctx allows.
func (p *player) runSteps(ctx, limit context.Context) (result error) {
	limit, cancel := withTimeout(limit, scriptTimeoutVariable, p.timeout(scriptTimeoutVariable))
	defer cancel()
	for _, step := range p.Plan.Steps {
		if len(step.Script) == 0 || !step.When.Applies(result == nil) {
			continue
		}
		name := "step_" + strings.ToLower(step.Name)
		err := p.stage(limit, name, fmt.Sprintf("Executing %q stage of the job script", name), func(limit context.Context) error {
			return p.runScript(ctx, limit, name, step.Script)
		})
		switch {
		case err == nil:
		case job.AsFailure(err).Reason != job.ScriptFailure:
			return err
		case step.AllowFailure:
			p.notices.Warnf("%s failed, which is allowed: %v", name, err)
		case result == nil:
			result = err
		}
	}
	return result
}

// runAfterScript returns the result of all scripts, given that of the steps.
func (p *player) runAfterScript(ctx context.Context, timeout time.Duration, result error) error {
	failure := job.AsFailure(result)
	p.status = status(failure)
	if timedOut(context.Cause(ctx)) {
		p.sayWhatIsDropped()
	}
	if len(p.Plan.AfterScript) == 0 || ctx.Err() != nil || failure != nil && failure.Symptom == job.BuildEnded {
		return result
	}
	_ = p.stage(ctx, "after_script", "Running after_script", func(ctx context.Context) error {
		limit, cancel := withTimeout(ctx, afterScriptTimeoutVariable, timeout)
		defer cancel()
		limit, cancel = p.Notice.until(limit, afterScriptIsKilled)
		defer cancel()
		err := p.runScript(ctx, limit, "after_script", p.Plan.AfterScript)
		switch {
		case err == nil || ctx.Err() != nil:
		case result == nil && !jobenv.Bool(p.settings(), "AFTER_SCRIPT_IGNORE_ERRORS", true):
			result = fmt.Errorf("after_script: %w", err)
		default:
			p.notices.Warnf("after_script failed, but job will continue unaffected: %v", err)
		}
		return nil
	})
	if timedOut(context.Cause(ctx)) {
		p.sayWhatAfterScriptDropped(result == nil)
	}
	return result
}

// status is CI_JOB_STATUS once the steps have ended.
func status(failure *job.Failure) string {
	switch {
	case failure == nil:
		return "success"
	case failure.Reason == job.Canceled:
		return "canceled"
	case failure.Reason == job.Timeout:
		return "timedout"
	}
	return "failed"
}

// timeout is the duration that a variable holds, or 0 if it holds none that fits in the job's time.
func (p *player) timeout(key string) time.Duration {
	wanted := jobenv.Duration(p.settings(), key)
	if wanted != 0 && wanted > p.timeLeft() {
		p.notices.Warnf("%s is ignored: %s would end after the job's own timeout", key, wanted)
		return 0
	}
	return wanted
}

func (p *player) afterScriptTimeout() time.Duration {
	if len(p.Plan.AfterScript) == 0 {
		return 0
	}
	return cmp.Or(p.timeout(afterScriptTimeoutVariable), defaultAfterScriptTimeout)
}

// withTimeout applies the timeout of the variable key. 0 means none.
func withTimeout(ctx context.Context, key string, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, timeout, job.Failf(job.Timeout, "the script took longer than %s, which %s sets", timeout, key))
}

// runScript runs commands in the build container.
func (p *player) runScript(ctx, limit context.Context, name string, commands []string) error {
	// An earlier script may have removed it. If it cannot be put back, this one says what it misses.
	_ = p.projectDir.furnish(p.Plan.Variables)
	env := script.NewEnvironment(p.variables())
	p.warnOnce(env.Warnings...)
	p.OnPlace(p.place(env))
	path := filepath.Join(p.ScriptsDir, url.PathEscape(name))
	if err := os.WriteFile(path, jobenv.Script(p.settings(), name, commands, env.Locals).Text(), 0o644); err != nil {
		return fmt.Errorf("writing the script: %w", err)
	}

	exit, err := p.session.Run(limit, path, env.Exported)
	if timedOut(err) {
		p.listProcesses(ctx)
	}
	if err != nil && limit.Err() != nil && ctx.Err() == nil {
		p.terminate(ctx, err)
	}
	if ctx.Err() != nil {
		p.endProcesses(ctx)
	}
	if err != nil || exit.Code == 0 {
		return explain(err)
	}
	failure := &job.Failure{Reason: job.ScriptFailure, ExitCode: exit.Code, Message: fmt.Sprintf("exit code %d", exit.Code)}
	if exit.OutOfMemory {
		failure.Symptom = job.OutOfMemory
	}
	return failure
}

func (p *player) terminate(ctx context.Context, cause error) {
	p.notices.Warnf("Sending SIGTERM to the job's processes: %v", cause)
	ctx, cancel := context.WithTimeout(ctx, terminationGrace+agentTimeout)
	defer cancel()
	patience, cancel := p.Notice.until(ctx, scriptIsKilled)
	defer cancel()
	if p.session.Stop(patience, terminationGrace) != nil {
		_ = p.session.Stop(ctx, 0) // cause is the result, however this goes
	}
}

// endProcesses kills what the scripts left running, so that it can neither
// change the files that are archived next nor outlive the job.
func (p *player) endProcesses(ctx context.Context) {
	if p.session == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), agentTimeout)
	defer cancel()
	_ = p.session.Stop(ctx, 0) // without an agent, there is nothing to stop
	p.session.Close()
	p.session = nil
	p.measures.countDisk(p.Plan.ProjectDir)
}

// explain marks the agent's end, so that the runner looks for its cause.
func explain(err error) error {
	if errors.Is(err, agent.ErrEnded) {
		return &job.Failure{Reason: job.SystemFailure, Symptom: job.BuildEnded, Message: agent.ErrEnded.Error()}
	}
	return err
}
