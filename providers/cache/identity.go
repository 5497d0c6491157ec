package cache

import (
	"context"
	"net/http"
	"time"

	"cloud.google.com/go/compute/metadata"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"golang.org/x/oauth2/google"
)

// renewEarly keeps a link from being signed with credentials that end before it can be used.
const renewEarly = 5 * time.Minute

// identity gives the runner's own credentials in each cloud, as the vendor's
// library finds them, and the connection to the cloud's services.
type identity struct {
	client *http.Client
	// aws looks for credentials only if it is given none.
	aws           func(ctx context.Context, given aws.CredentialsProvider) (aws.Config, error)
	google        func(ctx context.Context) (*google.Credentials, error)
	googleAccount func(ctx context.Context) (string, error)
	azure         func() (azcore.TokenCredential, error)
}

func cloudIdentity() identity {
	return identity{
		client: &http.Client{Timeout: signTimeout},
		aws: func(ctx context.Context, given aws.CredentialsProvider) (aws.Config, error) {
			// Without a timeout, one request that hangs would hold up all later ones.
			// Web identities need some region for STS, and are often given none.
			return awsconfig.LoadDefaultConfig(ctx, awsconfig.WithCredentialsProvider(given),
				awsconfig.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(signTimeout)),
				awsconfig.WithDefaultRegion(defaultRegion), awsconfig.WithCredentialsCacheOptions(renewAWSEarly))
		},
		google: func(ctx context.Context) (*google.Credentials, error) {
			return google.FindDefaultCredentials(ctx, "https://www.googleapis.com/auth/cloud-platform")
		},
		googleAccount: func(ctx context.Context) (string, error) { return metadata.EmailWithContext(ctx, "default") },
		azure:         func() (azcore.TokenCredential, error) { return azidentity.NewDefaultAzureCredential(nil) },
	}
}

func renewAWSEarly(options *aws.CredentialsCacheOptions) { options.ExpiryWindow = renewEarly }

// cached holds a value that takes the network to get. A failure is not kept, and a
// caller that waits for another's fetch can give up.
type cached[T any] struct {
	lock  chan struct{}
	value T
	until time.Time
}

func newCached[T any]() *cached[T] { return &cached[T]{lock: make(chan struct{}, 1)} }

// get calls fetch unless it holds a value that is younger than maxAge.
func (c *cached[T]) get(ctx context.Context, maxAge time.Duration, fetch func(context.Context) (T, error)) (value T, err error) {
	select {
	case c.lock <- struct{}{}:
		defer func() { <-c.lock }()
	case <-ctx.Done():
		return value, context.Cause(ctx)
	}
	if time.Now().Before(c.until) {
		return c.value, nil
	}
	if value, err = fetch(ctx); err == nil {
		c.value, c.until = value, time.Now().Add(maxAge)
	}
	return value, err
}
