package secrets

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"net/url"
	"regexp"
	"strings"

	"github.com/podrunner/gitlab-runner/common/job"
)

const gcpStore = "Google Secret Manager"

var gcpVersionName = regexp.MustCompile(`^projects/\w[\w.:-]*/secrets/[\w-]+/versions/[\w-]+$`)

// gcpLocator is `secrets:gcp_secret_manager`. Google's library would bring gRPC along, for two calls.
type gcpLocator struct {
	Name    string `json:"name"`
	Version scalar `json:"version"`
	Server  struct {
		Project  scalar `json:"project_number"`
		Pool     string `json:"workload_identity_federation_pool_id"`
		Provider string `json:"workload_identity_federation_provider_id"`
		JWT      string `json:"jwt"`
	} `json:"server"`
}

// scalar is text that may be written as a number, as in `version: 1`.
type scalar string

func (s *scalar) UnmarshalJSON(value []byte) error {
	*s = scalar(textOf(value))
	return nil
}

func (l *gcpLocator) prepare(options job.SecretOptions) error {
	server := &l.Server
	expand(options, &l.Name, (*string)(&l.Version), (*string)(&server.Project), &server.Pool, &server.Provider, &server.JWT)
	switch {
	case server.Project == "" || server.Pool == "" || server.Provider == "":
		return errors.New("the login to Google is not complete; set the variables GCP_PROJECT_NUMBER, " +
			"GCP_WORKLOAD_IDENTITY_FEDERATION_POOL_ID and GCP_WORKLOAD_IDENTITY_FEDERATION_PROVIDER_ID")
	case server.JWT == "":
		return errors.New("there is no token to log in to Google with; add id_tokens to the job, and name one in the secret's token")
	case !gcpVersionName.MatchString(l.versionName()):
		return fmt.Errorf("%.300q is no secret of %s; write its name as NAME or projects/PROJECT/secrets/NAME", l.versionName(), gcpStore)
	}
	return nil
}

func (l *gcpLocator) versionName() string {
	name := l.Name
	if !strings.HasPrefix(name, "projects/") {
		name = fmt.Sprintf("projects/%s/secrets/%s", l.Server.Project, name)
	}
	return fmt.Sprintf("%s/versions/%s", name, cmp.Or(l.Version, "latest"))
}

func (l *gcpLocator) read(ctx context.Context, s *session) (string, error) {
	server := l.Server
	token, err := s.login(ctx, s.oauth("https://sts.googleapis.com/v1/token", url.Values{
		"grant_type": {"urn:ietf:params:oauth:grant-type:token-exchange"},
		"audience": {fmt.Sprintf("//iam.googleapis.com/projects/%s/locations/global/workloadIdentityPools/%s/providers/%s",
			server.Project, server.Pool, server.Provider)},
		"scope":                {"https://www.googleapis.com/auth/cloud-platform"},
		"requested_token_type": {"urn:ietf:params:oauth:token-type:access_token"},
		"subject_token_type":   {"urn:ietf:params:oauth:token-type:id_token"},
		"subject_token":        {server.JWT},
	}, "the pool, the provider and the ID token's aud"), server.JWT)
	if err != nil {
		return "", fmt.Errorf("logging in to Google: %w", err)
	}

	answer, err := call[struct {
		Payload *struct {
			Data     []byte      `json:"data"`
			Checksum json.Number `json:"dataCrc32c"`
		} `json:"payload"`
	}](ctx, s, s.bearer("https://secretmanager.googleapis.com/v1/"+l.versionName()+":access", token,
		"that the version is enabled, and that the pool's principal is a Secret Accessor"))
	if payload := answer.Payload; err == nil {
		if payload != nil && (payload.Checksum == "" || payload.Checksum == crc32c(payload.Data)) {
			return string(payload.Data), nil
		}
		err = job.Failf(job.DependencyFailure, "the answer lacks the value, or the value does not match its checksum")
	}
	return "", readError(err, gcpStore, l.versionName())
}

func crc32c(data []byte) json.Number {
	return json.Number(fmt.Sprint(crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli))))
}
