package commands

import (
	"context"
	"maps"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/urfave/cli/v2"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/executors/kubernetes"
	"github.com/podrunner/gitlab-runner/runner/gitlab"
	"github.com/podrunner/gitlab-runner/runner/manager"
	"github.com/podrunner/gitlab-runner/runner/rotation"
)

const (
	// firstAnswerWait is how long the start waits to hear of its tokens.
	firstAnswerWait = 5 * time.Second
	longestAskPause = time.Minute
)

// tokenFiles watches each token_file, and finds out what `register` writes beside any other token:
// when it expires, and whether an earlier process has replaced it. Its methods are for one goroutine.
type tokenFiles struct {
	ctx     context.Context
	running *sync.WaitGroup
	changed func()
	ask     func(context.Context, *config.Runner) (config.Token, error)

	// awaited is set once an answer would come too late for the first config.
	awaited atomic.Bool
	watched map[string]bool
	// questions are by the token in the file.
	questions map[string]*tokenQuestion
}

type tokenQuestion struct {
	withdraw context.CancelFunc
	// tried is closed after the first attempt, and answered once answer is set.
	tried, answered chan struct{}
	answer          config.Token
}

func newTokenFiles(ctx context.Context, running *sync.WaitGroup, changed func(), ask func(context.Context, *config.Runner) (config.Token, error)) *tokenFiles {
	return &tokenFiles{ctx: ctx, running: running, changed: changed, ask: ask, watched: map[string]bool{}, questions: map[string]*tokenQuestion{}}
}

// complete puts in what is known so far, and begins to ask about the rest.
func (f *tokenFiles) complete(cfg *config.Config) {
	inUse := map[string]bool{}
	for _, runner := range cfg.Runners {
		if runner.TokenFile == "" || runner.CheckExecutor() != nil {
			continue
		}
		if path := runner.TokenFile; !f.watched[path] {
			f.watched[path] = true
			f.running.Go(func() { config.Watch(f.ctx, path, f.changed) })
		}
		if runner.Token == "" {
			continue
		}
		if inUse[runner.Token] = true; f.questions[runner.Token] == nil {
			f.questions[runner.Token] = f.begin(new(*runner))
		}
		if question := f.questions[runner.Token]; latch.Closed(question.answered) {
			runner.Token, runner.TokenExpiresAt = question.answer.Value, question.answer.ExpiresAt
			if !runner.TokenExpiresAt.IsZero() {
				runner.TokenObtainedAt = question.answer.ObtainedAt
			}
		}
	}
	maps.DeleteFunc(f.questions, func(token string, question *tokenQuestion) bool {
		if !inUse[token] {
			question.withdraw()
		}
		return !inUse[token]
	})
}

func (f *tokenFiles) begin(runner *config.Runner) *tokenQuestion {
	ctx, withdraw := context.WithCancel(f.ctx)
	question := &tokenQuestion{withdraw: withdraw, tried: make(chan struct{}), answered: make(chan struct{})}
	tried := sync.OnceFunc(func() { close(question.tried) })
	f.running.Go(func() {
		defer tried()
		// The manager logs why GitLab does not answer, or rejects the token.
		answer, err := f.ask(ctx, runner)
		pauses := wait.Backoff{Duration: time.Second, Factor: 2, Cap: longestAskPause, Steps: math.MaxInt}
		for err != nil {
			if tried(); !latch.Sleep(ctx, pauses.Step()) {
				return
			}
			answer, err = f.ask(ctx, runner)
		}
		question.answer = answer
		close(question.answered)
		if f.awaited.Load() && (answer.Value != runner.Token || !answer.ExpiresAt.IsZero()) {
			f.changed()
		}
	})
	return question
}

// await gives GitLab a moment to answer.
func (f *tokenFiles) await() {
	ctx, cancel := context.WithTimeout(f.ctx, firstAnswerWait)
	defer cancel()
	defer f.awaited.Store(true)
	for _, question := range f.questions {
		select {
		case <-question.tried:
		case <-ctx.Done():
		}
	}
}

// verifyLatest follows a token through its rotations. Even with an error, the credentials have the last token that it tried.
func verifyLatest(ctx context.Context, c *cli.Context, tokens *rotation.Rotator, runner *config.Runner) (credentials gitlab.Credentials, err error) {
	for _, previous := range manager.WithPrevious(runner, previousNamespaces(c))[1:] {
		if err := copyRotatedTokens(ctx, previous, runner); err != nil {
			logger(c).WithError(err).Debugf("Cannot copy rotated tokens from the namespace %s", previous.Kubernetes.Namespace)
		}
	}
	credentials.Token = runner.Token
	err = askGitLab(c.String("config"), logger(c), runner, func(client *gitlab.Client) error {
		return withLatestToken(ctx, tokens, runner, func(token string) (err error) {
			credentials, err = client.Verify(ctx, token)
			credentials.Token = token
			return err
		})
	})
	return credentials, err
}

// copyRotatedTokens moves them along with the jobs' namespace, where they are kept.
func copyRotatedTokens(ctx context.Context, from, to *config.Runner) error {
	ctx, cancel := context.WithTimeout(ctx, firstAnswerWait)
	defer cancel()
	rotated, err := kubernetes.TokenSecret{}.Read(ctx, from)
	if err != nil || len(rotated) == 0 {
		return err
	}
	return kubernetes.TokenSecret{}.Update(ctx, to, func(entries map[string][]byte) error {
		maps.Copy(entries, rotated)
		return nil
	})
}
