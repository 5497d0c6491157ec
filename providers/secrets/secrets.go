// Package secrets fetches the values that a job's `secrets:` keyword locates.
package secrets

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/latch"
)

const retryPause = time.Second

var errMissing = errors.New("no value")

type request struct {
	name    string
	file    bool
	locator vaultLocator
}

// Resolve returns one masked variable for each secret, sorted by name, and a
// warning for each that it left out. Its errors hold a *job.Failure.
func Resolve(ctx context.Context, secrets map[string]job.Secret, options job.SecretOptions) (resolved job.Variables, warnings []string, err error) {
	requests, err := parse(secrets, options.Expand)
	if err != nil || len(requests) == 0 {
		return nil, nil, err
	}
	client, err := newVault()
	if err != nil {
		return nil, nil, err
	}
	defer client.close()

	for _, r := range requests {
		value, err := retry(ctx, options.Attempts, func() (string, error) { return client.read(ctx, r.locator) })
		switch {
		case errors.Is(err, errMissing) && options.AllowMissing:
			warnings = append(warnings, fmt.Sprintf("Secret %s is not set: Vault has %v.", r.name, err))
		case errors.Is(err, errMissing):
			return nil, nil, job.Failf(job.ConfigurationError, "secret %s: Vault has %v; check its path, field and engine", r.name, err)
		case err != nil:
			return nil, nil, fmt.Errorf("secret %s: %w", r.name, err)
		default:
			resolved = append(resolved, job.Variable{Key: r.name, Value: value, Masked: true, Raw: true, File: r.file})
		}
	}
	return resolved, warnings, nil
}

// parse reads every locator first, so that a job that cannot run asks no server.
func parse(secrets map[string]job.Secret, expand func(string) string) ([]request, error) {
	var requests []request
	for _, name := range slices.Sorted(maps.Keys(secrets)) {
		r, err := parseOne(name, secrets[name], expand)
		if err != nil {
			return nil, job.Failf(job.ConfigurationError, "secret %s: %v", name, err)
		}
		requests = append(requests, r)
	}
	return requests, nil
}

func parseOne(name string, secret job.Secret, expand func(string) string) (request, error) {
	r := request{name: name, file: true}
	for _, key := range slices.Sorted(maps.Keys(secret)) {
		var err error
		switch {
		case string(secret[key]) == "null":
		case key == "file":
			err = json.Unmarshal(secret[key], &r.file)
		case key == "vault":
			err = json.Unmarshal(secret[key], &r.locator)
		default:
			return r, fmt.Errorf("secrets:%s is not supported; use secrets:vault, or fetch the value in the script with an ID token", key)
		}
		if err != nil {
			return r, fmt.Errorf("reading secrets:%s: %w", key, err)
		}
	}
	r.locator.expand(expand)
	return r, r.locator.check()
}

func retry(ctx context.Context, attempts int, read func() (string, error)) (string, error) {
	for attempt := 1; ; attempt++ {
		value, err := read()
		if err == nil || attempt >= attempts || job.AsFailure(err).Reason != job.DependencyFailure || !latch.Sleep(ctx, retryPause) {
			return value, err
		}
	}
}
