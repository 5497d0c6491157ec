package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	smithyauth "github.com/aws/smithy-go/auth"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/podrunner/gitlab-runner/common/config"
)

var (
	// amazonHost matches Amazon's usual endpoints, for which Accelerate has another.
	amazonHost = regexp.MustCompile(`^s3([.-](dualstack\.)?[a-z]{2}(-[a-z]+)+-\d+)?\.amazonaws\.com$`)
	// virtualHosts are known to take a bucket in the host's name.
	virtualHosts = regexp.MustCompile(`(\.amazonaws\.com(\.cn)?|\.aliyuncs\.com|^storage\.googleapis\.com)$`)
	// hostLabel has no dot, which a wildcard certificate would not match.
	hostLabel = regexp.MustCompile(`^[a-z0-9][a-z0-9-]*$`)
)

// normalizeAddress leaves host[:port] in ServerAddress, of which people also write the scheme.
func normalizeAddress(s *config.S3) error {
	if s.ServerAddress == "" {
		return nil
	}
	text := strings.ToLower(s.ServerAddress)
	if !strings.Contains(text, "://") {
		text = scheme(*s) + "://" + text
	}
	address, err := url.Parse(text)
	if err != nil || address.Host == "" || strings.TrimSuffix(text, "/") != address.Scheme+"://"+address.Host ||
		address.Scheme != "http" && address.Scheme != "https" {
		return errors.New("[runners.cache.s3] needs a ServerAddress of the form host or host:port, with no path or login")
	}
	s.Insecure = address.Scheme == "http"
	// A signature covers the host without its default port.
	s.ServerAddress = strings.TrimSuffix(address.Host, map[string]string{"http": ":80", "https": ":443"}[address.Scheme])
	return nil
}

func scheme(s config.S3) string {
	if s.Insecure {
		return "http"
	}
	return "https"
}

// s3Endpoint is where a bucket is, and the scope of signatures for it.
type s3Endpoint struct {
	// url has no trailing slash.
	url, service, region string
}

// keepsAddress is false for Amazon's global address, which does not reach every region.
func keepsAddress(s config.S3) bool {
	return s.ServerAddress != "" && s.ServerAddress != "s3.amazonaws.com" && (!s.Accelerate || !amazonHost.MatchString(s.ServerAddress))
}

func findEndpoint(ctx context.Context, s config.S3, region string, fips bool) (s3Endpoint, error) {
	e := s3Endpoint{service: "s3", region: region}
	express := strings.HasSuffix(s.BucketName, "--x-s3")
	if host := s.ServerAddress; keepsAddress(s) {
		if express {
			e.service = "s3express"
		}
		e.url = scheme(s) + "://" + s.BucketName + "." + host
		if *cmp.Or(s.PathStyle, new(!virtualHosts.MatchString(host) || !hostLabel.MatchString(s.BucketName))) {
			e.url = scheme(s) + "://" + host + "/" + escapePath(s.BucketName)
		}
		return e, nil
	}

	// The SDK's clients take a region such as fips-us-east-1 to ask for FIPS.
	if plain := strings.TrimSuffix(strings.TrimPrefix(region, "fips-"), "-fips"); plain != region {
		region, fips = plain, true
	}
	resolved, err := awss3.NewDefaultEndpointResolverV2().ResolveEndpoint(ctx, awss3.EndpointParameters{
		Bucket: &s.BucketName, Region: &region, UseFIPS: &fips, Accelerate: &s.Accelerate,
		UseDualStack: cmp.Or(s.DualStack, new(!express)), ForcePathStyle: new(aws.ToBool(s.PathStyle) && !s.Accelerate),
		// A session lasts 5 minutes, which a link in a plan must outlast. An access point for many regions needs another kind of signature.
		DisableS3ExpressSessionAuth: new(true), DisableMultiRegionAccessPoints: new(true),
	})
	if err != nil {
		return e, fmt.Errorf("[runners.cache.s3] names no endpoint of Amazon's (check BucketName, BucketLocation, DualStack and Accelerate): %w", err)
	}
	resolved.URI.Scheme = scheme(s)
	e.url = strings.TrimSuffix(resolved.URI.String(), "/")
	if options, _ := smithyauth.GetAuthOptions(&resolved.Properties); len(options) > 0 {
		e.service, _ = smithyhttp.GetSigV4SigningName(&options[0].SignerProperties)
		e.region, _ = smithyhttp.GetSigV4SigningRegion(&options[0].SignerProperties)
	}
	return e, nil
}

// wantsFIPS reads AWS_USE_FIPS_ENDPOINT, or else the profile's use_fips_endpoint.
func wantsFIPS(ctx context.Context, base aws.Config) bool {
	for _, source := range base.ConfigSources {
		if s, ok := source.(interface {
			GetUseFIPSEndpoint(context.Context) (aws.FIPSEndpointState, bool, error)
		}); ok {
			if state, found, _ := s.GetUseFIPSEndpoint(ctx); found {
				return state == aws.FIPSEndpointStateEnabled
			}
		}
	}
	return false
}
