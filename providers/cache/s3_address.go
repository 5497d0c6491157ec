package cache

import (
	"errors"
	"net/url"
	"regexp"
	"strings"

	"github.com/podrunner/gitlab-runner/common/config"
)

var (
	// amazonHost matches Amazon's public endpoints, which are replaced by the one of the bucket's region.
	amazonHost = regexp.MustCompile(`^(s3([.-](dualstack\.)?[a-z]{2}(-[a-z]+)+-\d+)?\.amazonaws\.com(\.cn)?)?$`)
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

// bucketURL has no trailing slash.
func bucketURL(s config.S3, region string) string {
	host := s.ServerAddress
	amazon := amazonHost.MatchString(host)
	if amazon {
		host = amazonEndpoint(s, region)
	}
	pathStyle := !virtualHosts.MatchString(host) || !hostLabel.MatchString(s.BucketName)
	if s.PathStyle != nil {
		pathStyle = *s.PathStyle
	}
	if pathStyle && (!amazon || !s.Accelerate) {
		return scheme(s) + "://" + host + "/" + escapePath(s.BucketName)
	}
	return scheme(s) + "://" + s.BucketName + "." + host
}

func amazonEndpoint(s config.S3, region string) string {
	stack, domain := "", "amazonaws.com"
	if s.DualStack == nil || *s.DualStack {
		stack = "dualstack."
	}
	if strings.HasPrefix(region, "cn-") {
		domain += ".cn"
	}
	if s.Accelerate {
		return "s3-accelerate." + stack + domain
	}
	return "s3." + stack + region + "." + domain
}
