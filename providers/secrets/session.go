package secrets

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"

	"github.com/podrunner/gitlab-runner/common/job"
)

const maxAnswer = 8 << 20

// session holds one job's connections and logins. No other job sees them.
type session struct {
	cloud *http.Client
	// vault is made when it is needed, so that bad settings for it fail only its jobs.
	vault *http.Client
	aws   map[awsLogin]*secretsmanager.Client
	// tokens are by the address and the body of their login.
	tokens map[string]string
	// private are the tokens that were sent, which a server's answer may repeat.
	private map[string]bool
	// room is what is left of maxTotal.
	room int
}

func newSession(cloud http.RoundTripper) *session {
	// A redirect would take the job's token to another server.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &session{
		cloud: &http.Client{Transport: cloud, CheckRedirect: stay},
		aws:   map[awsLogin]*secretsmanager.Client{}, tokens: map[string]string{}, private: map[string]bool{}, room: maxTotal,
	}
}

func (s *session) close() {
	if s.cloud.CloseIdleConnections(); s.vault != nil {
		s.vault.CloseIdleConnections()
	}
}

// exchange is one call to a store that answers in JSON.
type exchange struct {
	client *http.Client
	url    string
	// header leaves out the empty values.
	header map[string]string
	// body, if set, makes the call a POST.
	body string
	// cure is what to check if the store refuses.
	cure string
}

func call[Answer any](ctx context.Context, s *session, e exchange) (answer Answer, err error) {
	method := http.MethodGet
	if e.body != "" {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, e.url, strings.NewReader(e.body))
	if err != nil {
		return answer, job.Failf(job.ConfigurationError, "%v", err)
	}
	for name, value := range e.header {
		if value != "" {
			request.Header.Set(name, value)
		}
	}
	response, err := e.client.Do(request)
	if errors.As(err, new(*tls.CertificateVerificationError)) && e.client == s.vault {
		return answer, job.Failf(job.DependencyFailure, "%v; check the runner's VAULT_CACERT and VAULT_TLS_SERVER_NAME", err)
	} else if err != nil {
		return answer, job.Failf(job.DependencyFailure, "%v", err)
	}
	defer response.Body.Close()

	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	switch status := response.StatusCode; {
	case status != http.StatusOK:
		// 412 is a replica of Vault that has not caught up with the login yet.
		passing := status >= 500 || slices.Contains([]int{http.StatusRequestTimeout, http.StatusPreconditionFailed, http.StatusTooManyRequests}, status)
		return answer, s.refused(status, reasons(body), passing, e.cure)
	case err != nil:
		return answer, job.Failf(job.DependencyFailure, "reading the answer: %v", err)
	case json.Unmarshal(body, &answer) != nil:
		return answer, job.Failf(job.DependencyFailure, "the answer is not the store's JSON, or is over %d MiB", maxAnswer>>20)
	}
	return answer, nil
}

// login makes the call once for all of a job's secrets.
func (s *session) login(ctx context.Context, e exchange, idToken string) (string, error) {
	key := fmt.Sprintf("%q", []string{e.url, e.header[namespaceHeader], e.body})
	if token, known := s.tokens[key]; known {
		return token, nil
	}
	s.private[idToken] = true
	answer, err := call[struct {
		OAuth string `json:"access_token"`
		Vault struct {
			Token    string `json:"client_token"`
			Metadata struct {
				Certificate string `json:"cert_name"`
			} `json:"metadata"`
		} `json:"auth"`
	}](ctx, s, e)
	token := answer.OAuth + answer.Vault.Token
	switch {
	case err != nil:
		return "", err
	case answer.Vault.Metadata.Certificate != "":
		// The job picks the login's path, and the runner's client certificate goes with every call.
		return "", job.Failf(job.ConfigurationError, "that path would log in with the runner's certificate, which jobs may not use; set VAULT_AUTH_PATH to a jwt login")
	case token == "":
		return "", job.Failf(job.ConfigurationError, "the answer holds no token; check %s", e.cure)
	}
	s.tokens[key], s.private[token], s.room = token, true, s.room-len(token)
	return token, nil
}

// oauth is a call to a cloud's token endpoint.
func (s *session) oauth(address string, form url.Values, cure string) exchange {
	header := map[string]string{"Content-Type": "application/x-www-form-urlencoded"}
	return exchange{client: s.cloud, url: address, header: header, body: form.Encode(), cure: cure}
}

func (s *session) bearer(address, token, cure string) exchange {
	return exchange{client: s.cloud, url: address, header: map[string]string{"Authorization": "Bearer " + token}, cure: cure}
}

// reasons picks the words of an error in Vault's, OAuth's, Google's or Azure's format. Nothing
// else of an answer is shown, since the job may name a server that only the runner can reach.
func reasons(body []byte) []string {
	var flat struct {
		Errors      []string `json:"errors"`
		Error       string   `json:"error"`
		Description string   `json:"error_description"`
	}
	var nested struct {
		Error struct{ Code, Status, Message string }
	}
	_, _ = json.Unmarshal(body, &flat), json.Unmarshal(body, &nested) // Each takes the fields that fit.
	return append(flat.Errors, flat.Error, flat.Description, nested.Error.Code, nested.Error.Status, nested.Error.Message)
}

// refusal is an answer that is not a success.
type refusal struct {
	*job.Failure
	// answer is the status and the store's words.
	answer  string
	missing bool
}

func (r refusal) Unwrap() error { return r.Failure }

func (s *session) refused(status int, words []string, passing bool, cure string) refusal {
	words = slices.DeleteFunc(words, func(word string) bool { return word == "" })
	answer := strings.Join(append([]string{fmt.Sprintf("status %d", status)}, words...), ": ")
	// The log's masks know only some of the tokens, and none that is cut short.
	for token := range s.private {
		if len(token) >= job.ShortestSecret {
			answer = strings.ReplaceAll(answer, token, "[MASKED]")
		}
	}
	answer = fmt.Sprintf("%.500s", strings.Join(strings.Fields(answer), " "))
	if passing {
		return refusal{Failure: job.Failf(job.DependencyFailure, "%s", answer)}
	}
	return refusal{job.Failf(job.ConfigurationError, "%s; check %s", answer, cure), answer, status == http.StatusNotFound}
}

// readError explains a failed read of a secret.
func readError(err error, store, secret string) error {
	if r, ok := errors.AsType[refusal](err); ok && r.missing {
		return missingf("%s has no %.300s (%s); check its name and version", store, secret, r.answer)
	}
	return fmt.Errorf("reading %.300s from %s: %w", secret, store, err)
}
