package secrets

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
)

// These tests cover what moto does not check or do. The rest is in moto_test.go.

const (
	awsRole = `"jwt": "$ID_TOKEN", "role_arn": "arn:aws:iam::111111111111:role/ci"`
	awsJSON = `{"aws_secrets_manager": {"secret_id": "app/db", "server": {"region": "eu-west-1", "role_session_name": null, ` + awsRole + `}}}`
)

// useAWS leaves the SDK one server, and of the runner's identity nothing but the key RUNNER.
func useAWS(t *testing.T, address string) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	none := filepath.Join(t.TempDir(), "none")
	for name, value := range map[string]string{
		"ENDPOINT_URL": address, "EC2_METADATA_DISABLED": "true", "CONFIG_FILE": none, "SHARED_CREDENTIALS_FILE": none,
		"ACCESS_KEY_ID": "RUNNER", "SECRET_ACCESS_KEY": "runners-key",
	} {
		t.Setenv("AWS_"+name, value)
	}
}

// startAWS stands in for STS, which hands out the session's name as its key, and for Secrets
// Manager, whose secret app/db is the key and the region that the request was signed with.
func startAWS(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Amz-Target") == "" {
			assert.Equal(t, "AssumeRoleWithWebIdentity", r.FormValue("Action"))
			assert.Equal(t, idToken, r.FormValue("WebIdentityToken"))
			assert.Empty(t, r.Header.Get("Authorization"))
			if _, role, _ := strings.Cut(r.FormValue("RoleArn"), "/"); role != "ci" {
				answer(w, 400, "<ErrorResponse><Error><Code>%s</Code><Message>Not with %s</Message></Error></ErrorResponse>", role, idToken)
				return
			}
			answer(w, 200, `<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>%s</AccessKeyId>
				<SecretAccessKey>key</SecretAccessKey><SessionToken>%s</SessionToken></Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`,
				r.FormValue("RoleSessionName"), accessToken)
			return
		}
		var request struct{ SecretID string }
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&request))
		_, credential, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
		switch scope := strings.Split(credential, "/"); {
		case strings.HasSuffix(request.SecretID, "app/db"):
			answer(w, 200, `{"SecretString": "%s in %s"}`, scope[0], scope[2])
		case request.SecretID == "odd":
			answer(w, 200, `[%q]`, word)
		default:
			answer(w, 400, `{"__type": %q, "Message": "Not with %s"}`, request.SecretID, r.Header.Get("X-Amz-Security-Token"))
		}
	}))
	t.Cleanup(server.Close)
	useAWS(t, server.URL)
}

func TestAWSLoginsAndRefusals(t *testing.T) {
	startAWS(t)
	j := testJob{options: job.SecretOptions{SessionName: "7-1-::1" + strings.Repeat("x", 64)}}
	name := "7-1---1" + strings.Repeat("x", 57)
	j.check(t, awsJSON, map[change]outcome{
		{}:                 gives(name + " in eu-west-1"),
		{"null", `"mine"`}: gives("mine in eu-west-1"),
		{`"server"`, `"region": "us-east-2", "role_session_name": "outer", "server"`}:                                    gives("outer in us-east-2"),
		{`app/db", "server": {"region": "eu-west-1",`, `arn:aws:secretsmanager:ca-west-1:1:secret:app/db", "server": {`}: gives(name + " in ca-west-1"),

		{`"server"`, `"role_arn": "role/AccessDenied", "server"`}: refuses("logging in to AWS: status 400: AccessDenied: Not with [MASKED]; check AWS_ROLE_ARN"),
		{"role/ci", "role/IDPCommunicationError"}:                 fails("IDPCommunicationError"),
		{"app/db", "AccessDeniedException"}:                       refuses("from AWS Secrets Manager: status 400: AccessDeniedException: Not with [MASKED]; check"),
		{"app/db", "ThrottlingException"}:                         fails("status 400: ThrottlingException"),
		{"app/db", "odd"}:                                         fails("not in AWS's format"),
		{"app/db", ""}:                                            refuses("secret_id is empty"),
		{"eu-west-1", "else.test/"}:                               refuses("is no AWS region"),
		{"eu-west-1", ""}:                                         refuses("set the variable AWS_REGION"),
	})
}

func TestTheRunnersOwnAWSIdentity(t *testing.T) {
	startAWS(t)
	noLogin := change{awsRole, `"jwt": "$AWS_ID_TOKEN", "role_arn": null`}
	testJob{}.check(t, awsJSON, map[change]outcome{noLogin: refuses("set allow_runner_identity")})

	allowed := testJob{options: job.SecretOptions{AllowRunnerIdentity: true, SessionName: "job"}}
	allowed.check(t, awsJSON, map[change]outcome{
		noLogin: gives("RUNNER in eu-west-1"),
		// A job's own login never falls back on the runner's.
		{}:                              gives("job in eu-west-1"),
		{"role/ci", "role/Denied"}:      refuses("Denied"),
		{"$ID_TOKEN", ""}:               refuses("add AWS_ID_TOKEN"),
		{awsRole, `"jwt": "$ID_TOKEN"`}: refuses("no role to assume"),
	})

	t.Setenv("AWS_ACCESS_KEY_ID", "")
	allowed.check(t, awsJSON, map[change]outcome{noLogin: fails("the runner has no AWS identity")})

	require.NoError(t, os.WriteFile(os.Getenv("AWS_CONFIG_FILE"), []byte("[default]\ncredential_process = echo "+word), 0o600))
	allowed.check(t, awsJSON, map[change]outcome{noLogin: {job.SystemFailure, "credential_process gave no credentials"}})
}
