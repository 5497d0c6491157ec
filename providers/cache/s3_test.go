package cache

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/plan"
)

func TestBucketURL(t *testing.T) {
	for _, c := range []struct {
		config.S3
		want string
	}{
		{config.S3{}, "https://bkt.s3.dualstack.eu-west-1.amazonaws.com"},
		{config.S3{ServerAddress: "s3.amazonaws.com", DualStack: new(false)}, "https://bkt.s3.eu-west-1.amazonaws.com"},
		{config.S3{ServerAddress: "s3-us-gov-west-1.amazonaws.com:443", BucketLocation: "us-gov-west-1"}, "https://bkt.s3-us-gov-west-1.amazonaws.com"},
		{config.S3{ServerAddress: "s3.eu-west-1.amazonaws.com"}, "https://bkt.s3.eu-west-1.amazonaws.com"},
		{config.S3{ServerAddress: "s3.eu-west-1.amazonaws.com", Accelerate: true}, "https://bkt.s3-accelerate.dualstack.amazonaws.com"},
		{config.S3{BucketLocation: "fips-us-east-1", DualStack: new(false)}, "https://bkt.s3-fips.us-east-1.amazonaws.com"},
		{config.S3{BucketLocation: "us-iso-east-1", DualStack: new(false)}, "https://bkt.s3.us-iso-east-1.c2s.ic.gov"},
		{config.S3{Insecure: true}, "http://bkt.s3.dualstack.eu-west-1.amazonaws.com"},
		{config.S3{BucketLocation: "cn-north-1"}, "https://bkt.s3.dualstack.cn-north-1.amazonaws.com.cn"},
		{config.S3{Accelerate: true}, "https://bkt.s3-accelerate.dualstack.amazonaws.com"},
		{config.S3{BucketName: "with.dots"}, "https://s3.dualstack.eu-west-1.amazonaws.com/with.dots"},
		{config.S3{PathStyle: new(true)}, "https://s3.dualstack.eu-west-1.amazonaws.com/bkt"},
		{config.S3{ServerAddress: "s3-fips.us-east-1.amazonaws.com"}, "https://bkt.s3-fips.us-east-1.amazonaws.com"},
		{config.S3{ServerAddress: "minio:9000", Insecure: true}, "http://minio:9000/bkt"},
		{config.S3{ServerAddress: "HTTP://Minio:80/"}, "http://minio/bkt"},
		{config.S3{ServerAddress: "[::1]:9000"}, "https://[::1]:9000/bkt"},
		{config.S3{ServerAddress: "store.invalid", PathStyle: new(false)}, "https://bkt.store.invalid"},
	} {
		c.BucketName = cmp.Or(c.BucketName, "bkt")
		require.NoError(t, normalizeAddress(&c.S3))
		endpoint, err := findEndpoint(t.Context(), c.S3, cmp.Or(c.BucketLocation, "eu-west-1"), false)
		require.NoError(t, err)
		assert.Equal(t, c.want, endpoint.url)
	}
	_, err := findEndpoint(t.Context(), config.S3{BucketName: "bkt", Accelerate: true}, "us-east-1", true)
	assert.ErrorContains(t, err, "Accelerate cannot be used with FIPS")
}

func TestExpressAndFIPSLinks(t *testing.T) {
	const express, zone = "ci--usw2-az1--x-s3", "s3express-usw2-az1.us-west-2.amazonaws.com"
	for _, c := range []struct {
		bucket, address string
		fips            aws.FIPSEndpointState
		host, scope     string
	}{
		{express, "", aws.FIPSEndpointStateUnset, zone, "/us-west-2/s3express/"},
		{express, zone, aws.FIPSEndpointStateUnset, zone, "/us-west-2/s3express/"},
		{"bkt", "", aws.FIPSEndpointStateEnabled, "s3-fips.dualstack.us-west-2.amazonaws.com", "/us-west-2/s3/"},
	} {
		settings := fixedS3()
		settings.S3.BucketName, settings.S3.ServerAddress, settings.S3.BucketLocation = c.bucket, c.address, "us-west-2"
		p, _ := signed(t, open(t, settings, identity{aws: func(_ context.Context, given aws.CredentialsProvider) (aws.Config, error) {
			return aws.Config{Credentials: given, ConfigSources: []any{awsconfig.LoadOptions{}, awsconfig.EnvConfig{UseFIPSEndpoint: c.fips}}}, nil
		}}), deps("main"))
		link := parse(t, p.Cache.Objects["main"][0].Get)
		assert.Equal(t, c.bucket+"."+c.host+"/project/42/main", link.Host+link.Path)
		assert.Contains(t, link.Query().Get("X-Amz-Credential"), c.scope)
	}
}

func TestUploadsCarryTheirEncryptionAndKey(t *testing.T) {
	for setting, want := range map[string][2]string{"": {}, "s3": {"AES256", ""}, "KMS": {"aws:kms", "alias/ci"}, "dsse-kms": {"aws:kms:dsse", "alias/ci"}} {
		settings := fixedS3()
		settings.S3.ServerSideEncryption, settings.S3.ServerSideEncryptionKeyID, settings.S3.SessionToken = setting, "alias/ci", "session"
		p, _ := signed(t, open(t, settings, identity{}), deps("main"))
		object := p.Cache.Objects["main"][0]
		header, query := object.Put.Header, parse(t, object.Put).Query()
		assert.Equal(t, want, [2]string{header.Get("X-Amz-Server-Side-Encryption"), header.Get("X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id")})
		assert.Equal(t, "main", header.Get("X-Amz-Meta-Cachekey"))
		for name := range header {
			assert.Contains(t, strings.Split(query.Get("X-Amz-SignedHeaders"), ";"), strings.ToLower(name))
		}
		assert.Equal(t, "session", query.Get("X-Amz-Security-Token"))
		assert.Empty(t, object.Get.Header)
	}
}

func TestTheRegionIsLookedUpOnce(t *testing.T) {
	settings, asked := fixedS3(), 0
	settings.S3.BucketLocation = ""
	store := open(t, settings, identity{client: clientOf(func(w http.ResponseWriter, r *http.Request) {
		asked++
		assert.Equal(t, "HEAD https://s3.invalid/bucket", r.Method+" "+r.URL.String())
		w.Header().Set("X-Amz-Bucket-Region", "ap-south-1")
		http.Redirect(w, r, "/elsewhere", http.StatusMovedPermanently)
	})})
	for range 2 {
		p, _ := signed(t, store, deps("main"))
		assert.Contains(t, parse(t, p.Cache.Objects["main"][0].Get).Query().Get("X-Amz-Credential"), "/ap-south-1/s3/")
	}
	assert.Equal(t, 1, asked)
}

// tokenServer is an STS whose session tokens say which role they are for, and until when.
type tokenServer struct {
	mu      sync.Mutex
	callers []string
}

func (s *tokenServer) identity() identity {
	return identity{aws: func(_ context.Context, given aws.CredentialsProvider) (aws.Config, error) {
		if given == nil {
			given = credentials.NewStaticCredentialsProvider("own", "own-secret", "")
		}
		return aws.Config{Credentials: given, BaseEndpoint: new("https://sts.invalid"), HTTPClient: clientOf(s.assumeRole)}, nil
	}}
}

func (s *tokenServer) assumeRole(w http.ResponseWriter, r *http.Request) {
	life, err := time.ParseDuration(r.PostFormValue("DurationSeconds") + "s")
	_, caller, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
	if err != nil || life > time.Hour || r.PostFormValue("Action") != "AssumeRole" || caller == "" {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	s.mu.Lock()
	s.callers = append(s.callers, strings.Split(caller, "/")[0])
	s.mu.Unlock()
	until := time.Now().Add(life).UTC().Format(time.RFC3339)
	fmt.Fprintf(w, `<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>%s</AccessKeyId>
		<SecretAccessKey>s</SecretAccessKey><SessionToken>%s</SessionToken><Expiration>%[2]s</Expiration>
		</Credentials></AssumeRoleResult></AssumeRoleResponse>`, r.PostFormValue("RoleArn"), until)
}

func signerOf(t *testing.T, link plan.SignedRequest) string {
	return strings.Split(parse(t, link).Query().Get("X-Amz-Credential"), "/")[0]
}

func TestWhoSigns(t *testing.T) {
	for _, c := range []struct {
		edit           func(*config.S3)
		reader, writer string
		callers        []string
	}{
		{func(*config.S3) {}, "id", "id", nil},
		{func(s *config.S3) { s.AuthenticationType = "IAM" }, "own", "own", nil},
		{func(s *config.S3) { s.SecretKey = "" }, "own", "own", nil},
		{func(s *config.S3) { s.UploadRoleARN = "upload" }, "id", "upload", []string{"id"}},
		{func(s *config.S3) { s.AccessKey, s.RoleARN, s.UploadRoleARN = "", "role", "upload" }, "role", "role", []string{"own"}},
		{func(s *config.S3) { s.UploadRoleARN, s.DisableAssumeRoleCredentialsCaching = "upload", true }, "id", "upload", []string{"id", "id"}},
	} {
		settings, sts := fixedS3(), &tokenServer{}
		c.edit(&settings.S3)
		store := open(t, settings, sts.identity())
		for range 2 {
			p, _ := signed(t, store, deps("main"))
			assert.Equal(t, c.reader, signerOf(t, p.Cache.Objects["main"][0].Get))
			assert.Equal(t, c.writer, signerOf(t, p.Cache.Objects["main"][0].Put))
		}
		assert.Equal(t, c.callers, sts.callers)
	}
}

func TestFreshLinksOutliveThePlansCredentials(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		left := func(link plan.SignedRequest) time.Duration {
			until, err := time.Parse(time.RFC3339, parse(t, link).Query().Get("X-Amz-Security-Token"))
			require.NoError(t, err)
			return time.Until(until)
		}
		settings, sts := fixedS3(), &tokenServer{}
		settings.S3.RoleARN = "role"
		store := open(t, settings, sts.identity())
		p, ticket := signed(t, store, deps("main"))
		for range 150 {
			time.Sleep(time.Minute)
			fresh, status := ask(t, store.Handler(ticket), plan.LinkRequest{Method: http.MethodPut, Object: "project/42/main"})
			require.Equal(t, http.StatusOK, status)
			require.GreaterOrEqual(t, left(fresh), renewEarly)
		}
		assert.Negative(t, left(p.Cache.Objects["main"][0].Put))
		assert.Len(t, sts.callers, 3)
	})
}
