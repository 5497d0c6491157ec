package cache

import (
	"context"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// Observer is told when the credentials of an S3 role are requested or reused.
type Observer interface {
	// AssumingRole is the start of a request to STS.
	AssumingRole() (done func(error))
	// ReusedRole is a signature that waited for no such request.
	ReusedRole()
}

// Observe must come before the Store's first use.
func (s *Store) Observe(observer Observer) {
	if bucket, ok := s.signer.(*s3); ok {
		bucket.role.observer = observer
	}
}

// roleWatch counts the calls that reach the cache of a role's credentials, and those that pass it.
type roleWatch struct {
	observer Observer
	answers  atomic.Int64
}

func (w *roleWatch) requests(sts aws.CredentialsProvider) aws.CredentialsProvider {
	if w.observer == nil {
		return sts
	}
	return aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
		done := w.observer.AssumingRole()
		keys, err := sts.Retrieve(ctx)
		w.answers.Add(1)
		done(err)
		return keys, err
	})
}

func (w *roleWatch) uses(cached aws.CredentialsProvider) aws.CredentialsProvider {
	if w.observer == nil {
		return cached
	}
	return aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
		before := w.answers.Load()
		keys, err := cached.Retrieve(ctx)
		if err == nil && w.answers.Load() == before {
			w.observer.ReusedRole()
		}
		return keys, err
	})
}
