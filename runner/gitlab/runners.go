package gitlab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const runnerTokenHeader = "RUNNER-TOKEN"

// Credentials are what GitLab says of a runner's token. It leaves out what it does not know.
type Credentials struct {
	ID    int64  `json:"id"`
	Token string `json:"token"`
	// ExpiresAt is zero for a token that does not expire.
	ExpiresAt time.Time `json:"token_expires_at"`
}

// Registration asks for a new runner under a registration token.
type Registration struct {
	Token           string   `json:"token"`
	Description     string   `json:"description,omitempty"`
	MaintenanceNote string   `json:"maintenance_note,omitempty"`
	Tags            []string `json:"tag_list,omitempty"`
	Paused          bool     `json:"paused"`
	Locked          bool     `json:"locked"`
	RunUntagged     bool     `json:"run_untagged"`
	AccessLevel     string   `json:"access_level,omitempty"`
	// MaximumTimeout is in seconds.
	MaximumTimeout int `json:"maximum_timeout,omitempty"`
}

// runnerBody is the body of a call under a runner's token.
type runnerBody struct {
	Token      string   `json:"token"`
	SystemID   string   `json:"system_id,omitempty"`
	LastUpdate string   `json:"last_update,omitempty"`
	Info       *info    `json:"info,omitempty"`
	Session    *Session `json:"session,omitempty"`
}

func runnerCall(endpoint, method, path string, body runnerBody) call {
	return jsonCall(endpoint, method, path, body).withToken(runnerTokenHeader, body.Token)
}

var errNotGitLab = errors.New("the answer is not GitLab's: check url")

// Verify checks a runner's token. GitLab 15 and older tell nothing more about it.
func (c *Client) Verify(ctx context.Context, token string) (Credentials, error) {
	// GitLab keeps the features of a system id's first call for most of an hour.
	body := runnerBody{Token: token, SystemID: c.options.SystemID, Info: &c.info}
	answer, err := c.expect(ctx, http.StatusOK, runnerCall("verify_runner", http.MethodPost, "runners/verify", body))
	if err != nil {
		return Credentials{}, err
	}
	credentials := Credentials{Token: token}
	if bare := strings.Trim(string(answer.body), "\" \r\n"); bare != "" && bare != "200" && json.Unmarshal(answer.body, &credentials) != nil {
		return Credentials{}, errNotGitLab
	}
	return credentials, nil
}

// Register makes a runner. A glrt- token is a runner's already: Verify it instead.
func (c *Client) Register(ctx context.Context, registration Registration) (Credentials, error) {
	body := struct {
		Registration
		Info info `json:"info"`
	}{registration, c.info}
	credentials, err := c.obtain(ctx, jsonCall("register_runner", http.MethodPost, "runners", body).withToken(runnerTokenHeader, registration.Token))
	if hasStatus(err, http.StatusGone) {
		err = fmt.Errorf("%w: registration tokens are switched off, so create the runner in GitLab and pass its glrt- token", err)
	}
	return credentials, err
}

// Unregister deletes the runner, for all of its replicas.
func (c *Client) Unregister(ctx context.Context, token string) error {
	_, err := c.expect(ctx, http.StatusNoContent, runnerCall("unregister_runner", http.MethodDelete, "runners", runnerBody{Token: token}))
	return err
}

// UnregisterManager deletes GitLab's record of this system id, if it has one.
func (c *Client) UnregisterManager(ctx context.Context, token string) error {
	body := runnerBody{Token: token, SystemID: c.options.SystemID}
	_, err := c.expect(ctx, http.StatusNoContent, runnerCall("unregister_runner_manager", http.MethodDelete, "runners/managers", body))
	if hasStatus(err, http.StatusNotFound) {
		return nil
	}
	return err
}

// ResetToken replaces a runner's token. The old one is dead at once.
func (c *Client) ResetToken(ctx context.Context, token string) (Credentials, error) {
	return c.obtain(ctx, runnerCall("reset_token", http.MethodPost, "runners/reset_authentication_token", runnerBody{Token: token}))
}

// ResetTokenAs is ResetToken on the authority of a personal access token.
func (c *Client) ResetTokenAs(ctx context.Context, id int64, personalToken string) (Credentials, error) {
	return c.obtain(ctx, call{
		endpoint: "reset_token", method: http.MethodPost,
		path:   "runners/" + strconv.FormatInt(id, 10) + "/reset_authentication_token",
		header: map[string]string{"PRIVATE-TOKEN": personalToken},
	})
}

func (c *Client) obtain(ctx context.Context, call call) (Credentials, error) {
	answer, err := c.expect(ctx, http.StatusCreated, call)
	if err != nil {
		return Credentials{}, err
	}
	var credentials Credentials
	if json.Unmarshal(answer.body, &credentials) != nil || credentials.Token == "" {
		return Credentials{}, errNotGitLab
	}
	return credentials, nil
}

func (c *Client) expect(ctx context.Context, status int, call call) (answer, error) {
	answer, err := c.do(ctx, call)
	if err == nil && answer.status != status {
		err = c.runnerErr(call, answer)
	}
	return answer, err
}

func (c *Client) runnerErr(call call, answer answer) error {
	err := answer.runnerErr()
	if c.options.OnRejected != nil && errors.Is(err, ErrRejected) {
		c.options.OnRejected(call.header[runnerTokenHeader])
	}
	return err
}

func hasStatus(err error, status int) bool {
	refusal, ok := errors.AsType[*statusError](err)
	return ok && refusal.status == status
}
