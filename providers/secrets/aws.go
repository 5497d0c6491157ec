package secrets

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	awsretry "github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"

	"github.com/podrunner/gitlab-runner/common/job"
)

const awsStore = "AWS Secrets Manager"

var (
	awsRegion        = regexp.MustCompile(`^[a-z0-9-]*$`)
	notInSessionName = regexp.MustCompile(`[^\w+=,.@-]`)
)

// awsLocator is `secrets:aws_secrets_manager`.
type awsLocator struct {
	SecretID     string `json:"secret_id"`
	VersionID    string `json:"version_id"`
	VersionStage string `json:"version_stage"`
	Field        string `json:"field"`
	// The secret's own settings win over Server's, and prepare adds the rest to them.
	awsLogin
	Server awsLogin `json:"server"`
}

// awsLogin stands for the runner's own identity if it has no role.
type awsLogin struct {
	Region      string `json:"region"`
	Role        string `json:"role_arn"`
	SessionName string `json:"role_session_name"`
	JWT         string `json:"jwt"`
}

func (l *awsLocator) prepare(options job.SecretOptions) error {
	server := &l.Server
	expand(options, &l.SecretID, &l.VersionID, &l.VersionStage, &l.Field, &l.Region, &l.Role, &l.SessionName,
		&server.Region, &server.Role, &server.SessionName, &server.JWT)
	named, _ := arn.Parse(l.SecretID) // A plain name has no region.
	l.awsLogin = awsLogin{
		Region: cmp.Or(l.Region, server.Region, named.Region), Role: cmp.Or(l.Role, server.Role), JWT: server.JWT,
		SessionName: cmp.Or(l.SessionName, server.SessionName, fmt.Sprintf("%.64s", notInSessionName.ReplaceAllString(options.SessionName, "-"))),
	}
	switch {
	case l.SecretID == "":
		return errors.New("its secret_id is empty; give the secret's name or ARN")
	case !awsRegion.MatchString(l.Region):
		return fmt.Errorf("%.100q is no AWS region; set the variable AWS_REGION to one such as eu-west-1", l.Region)
	case l.Role == "" && l.JWT != "":
		return errors.New("it has an ID token for AWS, but no role to assume; set the variable AWS_ROLE_ARN")
	case l.Role != "" && l.JWT == "":
		return errors.New("there is no token to assume the AWS role with; add AWS_ID_TOKEN to the job's id_tokens")
	case l.Role == "" && !options.AllowRunnerIdentity:
		return errors.New("it names no AWS role, and jobs may not use the runner's own identity; " +
			"set the variable AWS_ROLE_ARN and add AWS_ID_TOKEN to id_tokens, or set allow_runner_identity in the runner's [runners.secrets]")
	}
	return nil
}

func (l *awsLocator) read(ctx context.Context, s *session) (string, error) {
	client, err := l.client(ctx, s)
	if err != nil {
		return "", fmt.Errorf("logging in to AWS: %w", err)
	}
	secret, err := client.GetSecretValue(ctx, &secretsmanager.GetSecretValueInput{
		SecretId: &l.SecretID, VersionId: unlessEmpty(l.VersionID), VersionStage: unlessEmpty(l.VersionStage),
	})
	if err != nil {
		return "", readError(s.awsError(err, "the secret's region, and the role's policy for it and its key"), awsStore, l.SecretID)
	}
	value := cmp.Or(aws.ToString(secret.SecretString), base64.StdEncoding.EncodeToString(secret.SecretBinary))
	if l.Field == "" {
		return value, nil
	}
	return l.pickField(value)
}

func (l *awsLocator) pickField(secret string) (string, error) {
	var fields map[string]json.RawMessage
	if json.Unmarshal([]byte(secret), &fields) != nil {
		return "", job.Failf(job.ConfigurationError, "%.300s in %s is not a JSON object; remove field to get all of it", l.SecretID, awsStore)
	}
	switch value := fields[l.Field]; {
	case value == nil || string(value) == "null":
		return "", missingf("%s has no value for field %.100q in %.300s; check the field's name", awsStore, l.Field, l.SecretID)
	case value[0] == '{' || value[0] == '[':
		return "", job.Failf(job.ConfigurationError, "field %.100q of %.300s is no string, number or boolean; remove field to get all of the secret", l.Field, l.SecretID)
	default:
		return textOf(value), nil
	}
}

func unlessEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func (login awsLogin) client(ctx context.Context, s *session) (*secretsmanager.Client, error) {
	if client := s.aws[login]; client != nil {
		return client, nil
	}
	// Given credentials keep the SDK from looking for the runner's.
	var given aws.CredentialsProvider
	if login.Role != "" {
		given = aws.AnonymousCredentials{}
	}
	settings, err := awsconfig.LoadDefaultConfig(ctx, awsconfig.WithRegion(login.Region), awsconfig.WithCredentialsProvider(given),
		awsconfig.WithRetryMaxAttempts(1), // Our own retry covers every store, so the SDK does not retry.
		// The SDK has no way to close the connections when the job has its secrets.
		awsconfig.WithHTTPClient(awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) { t.DisableKeepAlives = true })))
	switch {
	case err != nil:
		return nil, job.Failf(job.SystemFailure, "reading the runner's AWS settings: %v", err)
	case settings.Region == "":
		return nil, job.Failf(job.ConfigurationError, "the secret has no region; set the variable AWS_REGION")
	case login.Role != "":
		settings.Credentials, err = login.assumeRole(ctx, s, settings)
	default:
		err = checkRunnersIdentity(ctx, settings)
	}
	if err != nil {
		return nil, err
	}
	s.aws[login] = secretsmanager.NewFromConfig(settings)
	return s.aws[login], nil
}

func checkRunnersIdentity(ctx context.Context, settings aws.Config) error {
	switch _, err := settings.Credentials.Retrieve(ctx); {
	case err == nil:
		return nil
	case errors.As(err, new(*processcreds.ProviderError)): // The SDK's error quotes the program's output, which may hold credentials.
		return job.Failf(job.SystemFailure, "the runner's credential_process gave no credentials; run it on the runner to see why")
	default:
		return job.Failf(job.DependencyFailure, "the runner has no AWS identity; give one to its own pod, not to the job's: %v", err)
	}
}

func (login awsLogin) assumeRole(ctx context.Context, s *session, settings aws.Config) (aws.CredentialsProvider, error) {
	s.private[login.JWT] = true
	role, err := sts.NewFromConfig(settings).AssumeRoleWithWebIdentity(ctx, &sts.AssumeRoleWithWebIdentityInput{
		RoleArn: &login.Role, RoleSessionName: &login.SessionName, WebIdentityToken: &login.JWT,
	})
	if err != nil {
		return nil, s.awsError(err, "AWS_ROLE_ARN, the role's trust policy and the ID token's aud")
	}
	keys := role.Credentials
	if keys == nil {
		return nil, job.Failf(job.DependencyFailure, "the answer holds no credentials")
	}
	// An error about a signature quotes the request.
	s.private[aws.ToString(keys.SessionToken)] = true
	return credentials.NewStaticCredentialsProvider(aws.ToString(keys.AccessKeyId), aws.ToString(keys.SecretAccessKey), aws.ToString(keys.SessionToken)), nil
}

func (s *session) awsError(err error, cure string) error {
	answer, isAnswer := errors.AsType[smithy.APIError](err)
	response, hasStatus := errors.AsType[*awshttp.ResponseError](err)
	switch {
	case errors.As(err, new(*smithy.DeserializationError)):
		return job.Failf(job.DependencyFailure, "the answer is not in AWS's format") // The SDK's words may quote it.
	case !isAnswer || !hasStatus:
		return job.Failf(job.DependencyFailure, "%v", err)
	}
	// AWS gives status 400 for nearly all, its own rate limit included.
	passing := awsretry.IsErrorRetryables(awsretry.DefaultRetryables).IsErrorRetryable(err).Bool() || answer.ErrorCode() == "IDPCommunicationError"
	r := s.refused(response.HTTPStatusCode(), []string{answer.ErrorCode(), answer.ErrorMessage()}, passing, cure)
	r.missing = answer.ErrorCode() == "ResourceNotFoundException"
	return r
}
