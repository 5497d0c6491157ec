//go:build controlplane && linux

package secrets

import (
	"bytes"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/test/controlplane"
	"github.com/podrunner/gitlab-runner/test/programs"
)

// The port is fixed, because the tests have a network of their own.
const motoAddress = "http://127.0.0.1:15000"

func TestMain(m *testing.M) {
	controlplane.Isolate(programs.Moto)
	os.Exit(m.Run())
}

func startMoto(t *testing.T) {
	useAWS(t, motoAddress)
	moto := exec.CommandContext(t.Context(), programs.Moto.Path(t), "-H", "127.0.0.1", "-p", "15000")
	var output bytes.Buffer
	moto.Stdout, moto.Stderr, moto.SysProcAttr = &output, &output, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(t, moto.Start())
	t.Cleanup(func() {
		if _ = moto.Wait(); t.Failed() {
			t.Log(output.String())
		}
	})
	require.Eventually(t, func() bool { return asOwner(t, "111111111111", "ListSecrets", "{}") }, 2*time.Minute, 200*time.Millisecond)
}

// asOwner calls an account's Secrets Manager in eu-west-1, without the code under test.
func asOwner(t *testing.T, account, action, body string) (ok bool) {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, motoAddress, strings.NewReader(body))
	if err != nil {
		return false
	}
	request.Header = http.Header{
		"X-Amz-Target": {"secretsmanager." + action}, "X-Moto-Account-Id": {account}, "Content-Type": {"application/x-amz-json-1.1"},
		"Authorization": {"AWS4-HMAC-SHA256 Credential=OWNER/20260101/eu-west-1/secretsmanager/aws4_request, SignedHeaders=host, Signature=0"},
	}
	response, err := http.DefaultClient.Do(request)
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

func TestSecretsInMoto(t *testing.T) {
	startMoto(t)
	const (
		first  = "00000000-0000-0000-0000-000000000001"
		fields = `{"word": "` + word + `", "id": 12345678901234567891, "on": true, "list": []}`
	)
	// moto keeps accounts apart, so only the role's credentials find its secrets. Any other key is of account 123456789012.
	require.True(t, asOwner(t, "111111111111", "CreateSecret", `{"Name": "app/db", "SecretString": "old", "ClientRequestToken": "`+first+`"}`))
	require.True(t, asOwner(t, "111111111111", "PutSecretValue", `{"SecretId": "app/db", "SecretString": "`+strings.ReplaceAll(fields, `"`, `\"`)+`"}`))
	require.True(t, asOwner(t, "111111111111", "CreateSecret", `{"Name": "keystore", "SecretBinary": "/u0A"}`))
	require.True(t, asOwner(t, "123456789012", "CreateSecret", `{"Name": "app/db", "SecretString": "the runner's"}`))
	with := func(more string) change { return change{`"server"`, more + `, "server"`} }

	testJob{options: job.SecretOptions{AllowRunnerIdentity: true, SessionName: "7-1-gitlab.test"}}.check(t, awsJSON, map[change]outcome{
		{}:                                     gives(fields),
		with(`"field": "word"`):                gives(word),
		with(`"field": "id"`):                  gives("12345678901234567891"),
		with(`"field": "on"`):                  gives("true"),
		with(`"version_stage": "AWSPREVIOUS"`): gives("old"),
		with(`"version_id": "` + first + `"`):  gives("old"),
		{"app/db", "keystore"}:                 gives("/u0A"),
		{awsRole, `"jwt": ""`}:                 gives("the runner's"),

		with(`"field": "list"`):                              refuses("is no string, number or boolean"),
		with(`"field": "none"`):                              refuses(`has no value for field "none" in app/db`),
		with(`"field": "a", "version_stage": "AWSPREVIOUS"`): refuses("is not a JSON object"),
		with(`"region": "us-east-1"`):                        refuses("AWS Secrets Manager has no app/db (status "),
		{"app/db", "none"}:                                   refuses("ResourceNotFoundException"),
	})
}
