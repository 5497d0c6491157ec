// Package secrets fetches the values that a job's `secrets:` keyword locates.
package secrets

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/latch"
)

const (
	attemptTimeout = 30 * time.Second
	retryPause     = time.Second
	// maxTotal bounds the values and tokens of one job, which may name a server of its own.
	maxTotal = 64 << 20
)

// A locator is a provider's object in a job's secret.
type locator interface {
	// prepare expands the job's variables in it, and refuses one that cannot work. It asks no server.
	prepare(job.SecretOptions) error
	read(context.Context, *session) (string, error)
}

var providers = map[string]func() locator{
	"aws_secrets_manager":    func() locator { return new(awsLocator) },
	"azure_key_vault":        func() locator { return new(azureLocator) },
	"gcp_secret_manager":     func() locator { return new(gcpLocator) },
	"gitlab_secrets_manager": func() locator { return new(gitLabLocator) },
	"vault":                  func() locator { return new(vaultLocator) },
}

// missingError means that the store answered, and has no such value.
type missingError struct{ error }

func missingf(format string, args ...any) error {
	return missingError{job.Failf(job.ConfigurationError, format, args...)}
}

func (e missingError) Unwrap() error { return e.error }

type request struct {
	name    string
	file    bool
	locator locator
}

// Resolve returns one masked variable for each secret, sorted by name, and a
// warning for each that it left out. Its errors hold a *job.Failure.
func Resolve(ctx context.Context, secrets map[string]job.Secret, options job.SecretOptions) (resolved job.Variables, warnings []string, err error) {
	s := newSession(&http.Transport{Proxy: http.ProxyFromEnvironment})
	defer s.close()
	return s.resolve(ctx, secrets, options)
}

func (s *session) resolve(ctx context.Context, secrets map[string]job.Secret, options job.SecretOptions) (resolved job.Variables, warnings []string, err error) {
	requests, err := parse(secrets, options)
	if err != nil {
		return nil, nil, err
	}
	for _, r := range requests {
		value, err := retry(ctx, options.Attempts, func(ctx context.Context) (string, error) { return r.locator.read(ctx, s) })
		s.room -= len(value)
		switch {
		case s.room < 0:
			return nil, nil, job.Failf(job.ConfigurationError, "secret %s: the job's secrets exceed %d MiB; fetch large ones in the script", r.name, maxTotal>>20)
		case errors.As(err, new(missingError)) && options.AllowMissing:
			warnings = append(warnings, fmt.Sprintf("Secret %s is not set: %v.", r.name, err))
		case err != nil:
			return nil, nil, fmt.Errorf("secret %s: %w", r.name, err)
		case !r.file && !utf8.ValidString(value):
			return nil, nil, job.Failf(job.ConfigurationError, "secret %s: it is binary, and so must be a file; remove file: false", r.name)
		default:
			resolved = append(resolved, job.Variable{Key: r.name, Value: value, Masked: true, Raw: true, File: r.file})
		}
	}
	return resolved, warnings, nil
}

// parse reads every locator first, so that a job that cannot run asks no server.
func parse(secrets map[string]job.Secret, options job.SecretOptions) ([]request, error) {
	var requests []request
	for _, name := range slices.Sorted(maps.Keys(secrets)) {
		r, err := parseOne(name, secrets[name])
		if err == nil {
			err = r.locator.prepare(options)
		}
		if err != nil {
			return nil, job.Failf(job.ConfigurationError, "secret %s: %v", name, err)
		}
		requests = append(requests, r)
	}
	return requests, nil
}

func parseOne(name string, secret job.Secret) (request, error) {
	r := request{name: name, file: true}
	known := strings.Join(slices.Sorted(maps.Keys(providers)), ", ")
	for _, key := range slices.Sorted(maps.Keys(secret)) {
		var err error
		switch {
		case string(secret[key]) == "null":
		case key == "token": // GitLab has copied it into the provider's object.
		case key == "file":
			err = json.Unmarshal(secret[key], &r.file)
		case providers[key] == nil:
			return r, fmt.Errorf("secrets:%.100s is not supported; use one of %s, or fetch the value in the script with an ID token", key, known)
		case r.locator != nil:
			return r, errors.New("it names two providers; remove one")
		default:
			r.locator = providers[key]()
			err = json.Unmarshal(secret[key], r.locator)
		}
		if err != nil {
			return r, fmt.Errorf("reading secrets:%s: %w", key, err)
		}
	}
	if r.locator == nil {
		return r, fmt.Errorf("it names no provider; use one of %s", known)
	}
	return r, nil
}

func expand(options job.SecretOptions, texts ...*string) {
	for _, text := range texts {
		*text = options.Expand(*text)
	}
}

func retry(ctx context.Context, attempts int, read func(context.Context) (string, error)) (string, error) {
	for attempt := 1; ; attempt++ {
		limited, cancel := context.WithTimeoutCause(ctx, attemptTimeout, fmt.Errorf("no answer in %v", attemptTimeout))
		value, err := read(limited)
		cancel()
		if err == nil || attempt >= attempts || job.AsFailure(err).Reason != job.DependencyFailure || !latch.Sleep(ctx, retryPause) {
			return value, err
		}
	}
}
