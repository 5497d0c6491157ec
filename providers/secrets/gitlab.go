package secrets

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"path"

	"github.com/podrunner/gitlab-runner/common/job"
)

const gitLabStore = "GitLab's secrets manager"

// gitLabLocator is `secrets:gitlab_secrets_manager`: one read from OpenBao, which carries its own login.
type gitLabLocator struct {
	kvField
	Server struct {
		URL  string `json:"url"`
		Auth struct {
			Path  string `json:"path"`
			Mount string `json:"auth_mount"`
			JWT   string `json:"jwt"`
			Role  string `json:"role"`
		} `json:"inline_auth"`
	} `json:"server"`
}

// prepare expands nothing: GitLab fills these fields in, and a job's variables must not change them.
func (l *gitLabLocator) prepare(job.SecretOptions) error {
	if auth := l.Server.Auth; !isWebAddress(l.Server.URL) || auth.JWT == "" || auth.Path+auth.Mount == "" {
		return errors.New("GitLab sent no address or no login for its secrets manager; check that it is turned on for the project or group")
	}
	return l.checkEngine()
}

func (l *gitLabLocator) read(ctx context.Context, s *session) (string, error) {
	auth := l.Server.Auth
	header := map[string]string{
		"X-Vault-Inline-Auth-Path":           cmp.Or(auth.Path, path.Join("auth", auth.Mount, "login")),
		"X-Vault-Inline-Auth-Parameter-jwt":  inlineParameter("jwt", auth.JWT),
		"X-Vault-Inline-Auth-Parameter-role": inlineParameter("role", auth.Role),
	}
	s.private[auth.JWT], s.private[inlineParameter("jwt", auth.JWT)] = true, true
	value, err := l.readField(ctx, s, gitLabStore, l.Server.URL, header, "the secret's name, and its environment and branch")
	if err == nil && value[0] != '"' {
		return "", job.Failf(job.ConfigurationError, "%s has no string in field %.100q; save the secret again", gitLabStore, l.Field)
	}
	return textOf(value), err
}

func inlineParameter(key, value string) string {
	text, _ := json.Marshal(map[string]string{"key": key, "value": value}) // Strings always encode.
	return base64.RawURLEncoding.EncodeToString(text)
}
