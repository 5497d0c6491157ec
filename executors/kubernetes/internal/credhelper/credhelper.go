// Package credhelper runs Docker's credential helpers. Docker's own client is not used,
// since it has no time limit, and its errors quote output that may hold a password.
package credhelper

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"time"
)

const (
	callTimeout = 30 * time.Second
	// The limits of one job.
	maxTime  = time.Minute
	maxCalls = 100

	maxOutput = 64 << 10
)

// Helpers runs the programs for one job.
type Helpers struct {
	ctx       context.Context
	timeLeft  time.Duration
	callsLeft int
}

// New returns Helpers whose programs are ended when ctx is.
func New(ctx context.Context) *Helpers {
	return &Helpers{ctx: ctx, timeLeft: maxTime, callsLeft: maxCalls}
}

// List gives the registries for which a helper has a login.
func (h *Helpers) List(helper string) ([]string, error) {
	users, err := run[map[string]string](h, helper, "list", "")
	return slices.Sorted(maps.Keys(users)), err
}

// Get gives a helper's login for a registry.
func (h *Helpers) Get(helper, registry string) (username, password string, err error) {
	login, err := run[struct{ Username, Secret string }](h, helper, "get", registry)
	switch {
	case err != nil:
		return "", "", err
	case login.Secret == "":
		return "", "", fmt.Errorf("docker-credential-%s has none", helper)
	case login.Username == "<token>":
		return "", "", fmt.Errorf("docker-credential-%s gave an identity token, and Kubernetes needs a password; use image_pull_secrets", helper)
	}
	return login.Username, login.Secret, nil
}

func run[Answer any](h *Helpers, helper, action, input string) (answer Answer, err error) {
	if h.callsLeft--; h.callsLeft < 0 || h.timeLeft <= 0 {
		return answer, fmt.Errorf("the job has had its %d calls or %v of credential helpers; name fewer registries", maxCalls, maxTime)
	}
	start, timeout := time.Now(), min(callTimeout, h.timeLeft)
	ctx, cancel := context.WithTimeout(h.ctx, timeout)
	defer cancel()

	program := "docker-credential-" + helper
	var output limitedBuffer
	cmd := exec.CommandContext(ctx, program, action)
	// A process that the helper leaves behind may keep its output open.
	cmd.Stdin, cmd.Stdout, cmd.WaitDelay = strings.NewReader(input), &output, time.Second
	err = cmd.Run()
	h.timeLeft -= time.Since(start)

	switch {
	case errors.Is(err, exec.ErrNotFound):
		return answer, fmt.Errorf("%s is not on the runner's PATH; add it to the runner's image", program)
	case output.full:
		return answer, fmt.Errorf("%s printed more than %d KiB", program, maxOutput>>10)
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		if json.Unmarshal(output.data, &answer) != nil {
			return answer, fmt.Errorf("%s did not answer %s with a credential helper's JSON", program, action)
		}
		return answer, nil
	case ctx.Err() != nil:
		return answer, fmt.Errorf("%s gave no answer in %v", program, timeout.Round(time.Second))
	case bytes.Contains(output.data, []byte("credentials not found")):
		return answer, fmt.Errorf("%s has none", program)
	}
	return answer, fmt.Errorf("%s %s failed (%w); run it on the runner to see why", program, action, err)
}

type limitedBuffer struct {
	data []byte
	full bool
}

func (b *limitedBuffer) Write(p []byte) (int, error) {
	if b.full = len(b.data)+len(p) > maxOutput; b.full {
		return 0, bytes.ErrTooLarge
	}
	b.data = append(b.data, p...)
	return len(p), nil
}
