package secrets

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
)

const (
	idToken     = "the.jobs.id-token"
	accessToken = "short-lived-token"
	word        = "hunter2hunter2"
)

// cloud answers in place of every host, with no network.
type cloud struct{ http.Handler }

func (c cloud) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Scheme != "https" {
		return nil, fmt.Errorf("%s is not https", r.URL)
	}
	recorder := httptest.NewRecorder()
	c.ServeHTTP(recorder, r.Clone(r.Context()))
	return recorder.Result(), context.Cause(r.Context())
}

// testJob fetches secrets with the variable ID_TOKEN.
type testJob struct {
	cloud   http.Handler
	options job.SecretOptions
}

// resolve takes the JSON of a payload's secrets.
func (j testJob) resolve(t *testing.T, secrets string) (job.Variables, []string, error) {
	t.Helper()
	var parsed map[string]job.Secret
	require.NoError(t, json.Unmarshal([]byte(secrets), &parsed))
	j.options.Expand = job.Variables{{Key: "ID_TOKEN", Value: idToken}}.Expand
	s := newSession(cloud{j.cloud})
	defer s.close()
	resolved, warnings, err := s.resolve(t.Context(), parsed, j.options)
	for _, private := range []string{idToken, accessToken, word} {
		assert.NotContains(t, fmt.Sprint(warnings, err), private)
	}
	return resolved, warnings, err
}

// outcome is a value, or else the reason and a part of the message of a failure.
type outcome struct {
	reason job.Reason
	text   string
}

func gives(value string) outcome     { return outcome{"", value} }
func refuses(message string) outcome { return outcome{job.ConfigurationError, message} }
func fails(message string) outcome   { return outcome{job.DependencyFailure, message} }

// change replaces a part of a working secret.
type change struct{ from, to string }

func (j testJob) check(t *testing.T, secret string, cases map[change]outcome) {
	t.Helper()
	for c, want := range cases {
		require.Contains(t, secret, c.from)
		resolved, _, err := j.resolve(t, `{"A": `+strings.Replace(secret, c.from, c.to, 1)+`}`)
		if want.reason == "" {
			assert.NoError(t, err, c)
			assert.Equal(t, job.Variables{{Key: "A", Value: want.text, Masked: true, Raw: true, File: true}}, resolved, c)
		} else if assert.ErrorContains(t, err, want.text, c) {
			assert.Equal(t, want.reason, job.AsFailure(err).Reason, c)
			assert.Regexp(t, "^secret A: ", err.Error())
		}
	}
}

func answer(w http.ResponseWriter, status int, format string, args ...any) {
	w.WriteHeader(status)
	fmt.Fprintf(w, format, args...)
}

func TestASecretNamesOneKnownProvider(t *testing.T) {
	testJob{}.check(t, `{"file": true}`, map[change]outcome{
		{}:                               refuses("it names no provider; use one of aws_secrets_manager, azure_key_vault,"),
		{"true", `true, "akeyless": {}`}: refuses("secrets:akeyless is not supported"),
		{"true", `true, "vault": {}, "azure_key_vault": {}`}: refuses("it names two providers"),
		{"true", `"yes"`}: refuses("reading secrets:file"),
	})
}

func TestAMissingSecretMayBeLeftOut(t *testing.T) {
	j := testJob{cloud: google(t, new(int)), options: job.SecretOptions{AllowMissing: true}}

	resolved, warnings, err := j.resolve(t, fmt.Sprintf(`{"A": %s, "B": %s}`, strings.Replace(gcpJSON, "db", "none", 1), gcpJSON))

	require.NoError(t, err)
	assert.Equal(t, job.Variables{{Key: "B", Value: word, Masked: true, Raw: true, File: true}}, resolved)
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0], "Secret A is not set: Google Secret Manager has no projects/42/secrets/none/versions/latest (status 404")

	_, _, err = j.resolve(t, `{"A": `+strings.Replace(gcpJSON, "db", "private", 1)+`}`)
	assert.ErrorContains(t, err, "status 403", "a refusal is not a missing value")
}

func TestAJobsSecretsHaveALimit(t *testing.T) {
	s := newSession(cloud{google(t, new(int))})
	s.room = len(accessToken) + 2*len(word) - 1
	var secret job.Secret
	require.NoError(t, json.Unmarshal([]byte(gcpJSON), &secret))

	_, _, err := s.resolve(t.Context(), map[string]job.Secret{"A": secret, "B": secret}, job.SecretOptions{Expand: job.Variables{{Key: "ID_TOKEN", Value: idToken}}.Expand})

	assert.ErrorContains(t, err, "secret B: the job's secrets exceed 64 MiB")
}

func TestACloudsRedirectIsNotFollowed(t *testing.T) {
	j := testJob{cloud: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "sts.googleapis.com", r.URL.Host)
		http.Redirect(w, r, "https://other.test/", http.StatusTemporaryRedirect)
	})}
	j.check(t, gcpJSON, map[change]outcome{{}: refuses("status 307")})
}

func TestASilentStoreIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		j := testJob{cloud: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }), options: job.SecretOptions{Attempts: 2}}
		j.check(t, gcpJSON, map[change]outcome{{}: fails("no answer in 30s")})
		assert.Equal(t, 2*attemptTimeout+retryPause, time.Since(start))
	})
}

func TestOnlyAFailingServerIsAskedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tries := func(ctx context.Context, attempts int, reason job.Reason) (n int) {
			_, err := retry(ctx, attempts, func(context.Context) (string, error) {
				n++
				return "", job.Failf(reason, "no")
			})
			require.Error(t, err)
			return n
		}
		assert.Equal(t, 1, tries(t.Context(), 0, job.DependencyFailure))
		assert.Equal(t, 3, tries(t.Context(), 3, job.DependencyFailure))
		assert.Equal(t, 1, tries(t.Context(), 3, job.ConfigurationError))
		ctx, cancel := context.WithTimeout(t.Context(), retryPause+time.Millisecond)
		defer cancel()
		assert.Equal(t, 2, tries(ctx, 10, job.DependencyFailure))
	})
}
