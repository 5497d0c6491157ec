package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/plan"
)

const (
	defaultRegion   = "us-east-1"
	unsignedPayload = "UNSIGNED-PAYLOAD"
)

var encryptions = map[string]string{
	"": "", "s3": "AES256", "aes256": "AES256", "kms": "aws:kms", "aws:kms": "aws:kms",
	"dsse-kms": "aws:kms:dsse", "aws:kms:dsse": "aws:kms:dsse",
}

type s3 struct {
	config.S3
	identity identity
	// fixed is nil if the runner's own identity signs.
	fixed      aws.CredentialsProvider
	encryption string
	signer     *v4.Signer
	session    *cached[s3Session]
	role       roleWatch
}

// s3Session is what has to be looked up before anything can be signed.
type s3Session struct {
	s3Endpoint
	reader, writer aws.CredentialsProvider
}

func newS3(settings config.S3, id identity) (*s3, error) {
	if settings.BucketName == "" {
		return nil, errors.New("[runners.cache.s3] has no BucketName")
	}
	if err := normalizeAddress(&settings); err != nil {
		return nil, err
	}
	encryption, known := encryptions[strings.ToLower(settings.ServerSideEncryption)]
	if !known {
		return nil, fmt.Errorf("[runners.cache.s3] has the ServerSideEncryption %q: use S3, KMS or DSSE-KMS", settings.ServerSideEncryption)
	}
	s := &s3{S3: settings, identity: id, encryption: encryption, session: newCached[s3Session]()}
	s.signer = v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping, o.DisableHeaderHoisting = true, true })

	hasKey := settings.AccessKey != "" && settings.SecretKey != ""
	switch kind := strings.ToLower(settings.AuthenticationType); {
	case kind == "iam", kind == "" && !hasKey:
	case kind != "" && kind != "access-key":
		return nil, fmt.Errorf("[runners.cache.s3] has the AuthenticationType %q: use iam or access-key", settings.AuthenticationType)
	case !hasKey:
		return nil, errors.New(`[runners.cache.s3] has the AuthenticationType "access-key": set AccessKey and SecretKey too`)
	default:
		s.fixed = credentials.NewStaticCredentialsProvider(settings.AccessKey, settings.SecretKey, settings.SessionToken)
	}
	return s, nil
}

func (s *s3) sign(ctx context.Context, r plan.LinkRequest, life time.Duration) (plan.SignedRequest, error) {
	// The providers renew their own credentials. The rest seldom changes.
	session, err := s.session.get(ctx, 24*time.Hour, s.openSession)
	if err != nil {
		return plan.SignedRequest{}, err
	}
	provider := session.writer
	if r.Method == http.MethodGet {
		provider = session.reader
	}
	keys, err := provider.Retrieve(ctx)
	if err != nil {
		return plan.SignedRequest{}, fmt.Errorf("getting credentials for S3: %w", err)
	}
	query, header := s.describe(r)
	query.Set("X-Amz-Expires", strconv.Itoa(int(life.Seconds())))
	request, err := http.NewRequestWithContext(ctx, r.Method, session.url+"/"+escapePath(r.Object)+"?"+query.Encode(), nil)
	if err != nil {
		return plan.SignedRequest{}, err
	}
	request.Header = header.Clone()
	address, _, err := s.signer.PresignHTTP(ctx, keys, request, unsignedPayload, session.service, session.region, time.Now())
	return plan.SignedRequest{URL: address, Header: header, Parts: plan.S3Parts}, err
}

// describe gives the query and the headers that make a request the S3 operation that it is meant to be.
func (s *s3) describe(r plan.LinkRequest) (url.Values, http.Header) {
	query, header := url.Values{}, http.Header{}
	switch {
	case r.Method == http.MethodGet:
	case r.UploadID != "":
		query.Set("uploadId", r.UploadID)
		if r.Method == http.MethodPut {
			query.Set("partNumber", strconv.Itoa(r.Part))
		}
	default:
		if r.Method == http.MethodPost {
			query.Set("uploads", "")
		}
		header.Set("Content-Type", "application/octet-stream")
		if key := headerText(r.Key); key != "" {
			header.Set("X-Amz-Meta-Cachekey", key)
		}
		if s.encryption != "" {
			header.Set("X-Amz-Server-Side-Encryption", s.encryption)
		}
		if strings.HasPrefix(s.encryption, "aws:kms") && s.ServerSideEncryptionKeyID != "" {
			header.Set("X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id", s.ServerSideEncryptionKeyID)
		}
	}
	return query, header
}

func (s *s3) openSession(ctx context.Context) (session s3Session, err error) {
	base := aws.Config{Credentials: s.fixed}
	uploadRole := cmp.Or(s.RoleARN, s.UploadRoleARN)
	if s.fixed == nil || uploadRole != "" || !keepsAddress(s.S3) {
		if base, err = s.identity.aws(ctx, s.fixed); err != nil {
			return session, fmt.Errorf("reading the runner's AWS settings: %w", err)
		}
	}
	region, fips := s.BucketLocation, wantsFIPS(ctx, base)
	if region == "" {
		if region, err = s.findRegion(ctx, cmp.Or(base.Region, defaultRegion), fips); err != nil {
			return session, err
		}
	}
	if session.s3Endpoint, err = findEndpoint(ctx, s.S3, region, fips); err != nil {
		return session, err
	}
	base.Region = region
	session.reader, session.writer = base.Credentials, base.Credentials
	if uploadRole != "" {
		session.writer = s.assume(base, uploadRole)
	}
	if s.RoleARN != "" {
		session.reader = session.writer
	}
	return session, nil
}

func (s *s3) assume(base aws.Config, role string) aws.CredentialsProvider {
	provider := stscreds.NewAssumeRoleProvider(sts.NewFromConfig(base), role, func(o *stscreds.AssumeRoleOptions) {
		o.RoleSessionName, o.Duration = "gitlab-runner-cache", time.Hour // The most that a chained role may have.
	})
	// The cache also lets only one request out at a time.
	cached := aws.NewCredentialsCache(s.role.requests(provider), renewAWSEarly)
	if !s.DisableAssumeRoleCredentialsCaching {
		return s.role.uses(cached)
	}
	return aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
		cached.Invalidate()
		return cached.Retrieve(ctx)
	})
}

// findRegion needs no rights: stores name a bucket's region even as they refuse the request.
func (s *s3) findRegion(ctx context.Context, guess string, fips bool) (string, error) {
	plain := s.S3
	plain.Accelerate = false
	endpoint, err := findEndpoint(ctx, plain, guess, fips)
	if err != nil {
		return "", err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodHead, endpoint.url, nil)
	if err != nil {
		return "", err
	}
	client := *s.identity.client
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	response, err := client.Do(request)
	if err != nil {
		return "", fmt.Errorf("asking for the bucket's region (set BucketLocation to skip this): %w", err)
	}
	defer response.Body.Close()
	return cmp.Or(response.Header.Get("X-Amz-Bucket-Region"), guess), nil
}
