// Package cache names a job's cache objects and signs the requests for them, so
// that a pod can reach its caches without ever holding the bucket's credentials.
package cache

import (
	"context"
	"fmt"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/featureflags"
)

const (
	// signTimeout bounds the delay that a slow identity service causes a job.
	signTimeout = 10 * time.Second
	signAtOnce  = 8
	// maxLife is the longest that any of the stores honours a signature.
	maxLife = 7 * 24 * time.Hour
)

// signer knows one kind of store. It is safe for concurrent use.
type signer interface {
	// sign gives a link that lasts for life, or as long as the credentials behind it.
	sign(ctx context.Context, request plan.LinkRequest, life time.Duration) (plan.SignedRequest, error)
}

// Store is a runner's bucket. It keeps credentials between jobs, and is safe for concurrent use.
type Store struct {
	// signer is nil if the runner has no bucket.
	signer        signer
	prefix        string
	maxUploadSize int64
}

// New checks the runner's [runners.cache], and touches no network.
func New(runner *config.Runner) (*Store, error) { return newStore(runner, cloudIdentity()) }

func newStore(runner *config.Runner, id identity) (*Store, error) {
	settings := runner.Cache
	s := &Store{prefix: settings.Path, maxUploadSize: settings.MaxUploadedArchiveSize}
	if !settings.Shared {
		s.prefix = path.Join(s.prefix, "runner", runner.ShortToken())
	}
	var err error
	switch strings.ToLower(settings.Type) {
	case "":
	case "s3", "s3v2":
		s.signer, err = newS3(settings.S3, id)
	case "gcs", "gcsv2":
		s.signer, err = newGCS(settings.GCS, s.maxUploadSize, id)
	case "azure":
		s.signer, err = newAzure(settings.Azure, id)
	default:
		err = fmt.Errorf("[runners.cache] has the Type %q: use s3, gcs or azure", settings.Type)
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Sign puts the job's objects in its plan and its ticket, and links to them in
// the plan. After an error the job can still run, and ask for links later.
func (s *Store) Sign(ctx context.Context, p *plan.Plan, ticket *job.Ticket) error {
	if s.signer == nil || len(p.Cache.Entries) == 0 {
		return nil
	}
	links := s.list(p, ticket)
	ctx, cancel := context.WithTimeout(ctx, signTimeout)
	defer cancel()
	var group errgroup.Group
	group.SetLimit(signAtOnce)
	for link, request := range links {
		group.Go(func() (err error) {
			*link, err = s.signer.sign(ctx, request, life(*ticket))
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("signing the cache's URLs: %w", err)
	}
	return nil
}

// list names the objects, and gives the links in the plan that are to be signed.
func (s *Store) list(p *plan.Plan, ticket *job.Ticket) map[*plan.SignedRequest]plan.LinkRequest {
	p.Cache.MaxUploadSize = s.maxUploadSize
	p.Cache.Objects = map[string][]plan.CacheObject{}
	links := map[*plan.SignedRequest]plan.LinkRequest{}
	for _, c := range p.Cache.Entries {
		for i, key := range slices.Concat([]string{c.Key}, c.FallbackKeys) {
			if _, known := p.Cache.Objects[key]; !known {
				p.Cache.Objects[key] = s.objects(ticket.ProjectID, key, p.Flags[string(featureflags.HashCacheKeys)])
			}
			for layout := range p.Cache.Objects[key] {
				object := &p.Cache.Objects[key][layout]
				if plan.Pulls(c) {
					links[&object.Get] = plan.LinkRequest{Method: http.MethodGet, Object: object.Name}
					ticket.CacheObjects = add(ticket.CacheObjects, object.Name)
				}
				if plan.Pushes(c) && i == 0 && layout == 0 {
					links[&object.Put] = plan.LinkRequest{Method: http.MethodPut, Object: object.Name, Key: key}
					ticket.CacheObjects = add(ticket.CacheObjects, object.Name)
					ticket.CacheUploads = add(ticket.CacheUploads, object.Name)
				}
			}
		}
	}
	return links
}

func add(names []string, name string) []string {
	if slices.Contains(names, name) {
		return names
	}
	return append(names, name)
}

// hashedName is the shape of another key's hashed name. A job that could use it
// as a key would reach the caches of protected branches.
var hashedName = regexp.MustCompile(`^[0-9a-f]{2}/[0-9a-f]{64}$`)

// objects gives a key's names in both of GitLab Runner's layouts, the one in use first.
func (s *Store) objects(projectID int64, key string, hashing bool) []plan.CacheObject {
	object := func(tail string) plan.CacheObject {
		return plan.CacheObject{Name: path.Join("/", s.prefix, "project", strconv.FormatInt(projectID, 10), tail)[1:]}
	}
	hash, clean := plan.HashCacheKey(key), plan.CleanCacheKey(key)
	hashed := object(hash[:2] + "/" + hash)
	switch usable := clean != "" && !hashedName.MatchString(clean); {
	case usable && hashing:
		return []plan.CacheObject{hashed, object(clean)}
	case usable:
		return []plan.CacheObject{object(clean), hashed}
	case hashing || clean != "":
		return []plan.CacheObject{hashed}
	}
	return nil
}

// life is how long a link must last: no job uses one past its deadline.
func life(ticket job.Ticket) time.Duration {
	return min(max(time.Until(ticket.Deadline()), 0)+job.TokenGrace, maxLife)
}
