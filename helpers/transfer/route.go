package transfer

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
)

// router sends requests for the runner over its stream.
type router struct{ network, runner http.RoundTripper }

func (r router) RoundTrip(request *http.Request) (*http.Response, error) {
	if origin(request.URL) != plan.RunnerURL {
		return r.network.RoundTrip(request)
	}
	if r.runner == nil {
		return nil, errors.New("no runner is attached")
	}
	response, err := r.runner.RoundTrip(request)
	if err == nil {
		response.Request = request
	}
	return response, err
}

func checkRedirect(next *http.Request, via []*http.Request) error {
	// Following would turn some uploads into a GET, whose success would pass for theirs.
	if via[0].Method != http.MethodGet || len(via) >= maxRedirects {
		return http.ErrUseLastResponse
	}
	next.Header.Del("Referer")
	first := via[0].URL
	upgraded := next.URL.Scheme == "https" && next.URL.Host == first.Host
	// One ingress can serve both GitLab and its object store.
	if origin(next.URL) != origin(first) && !upgraded || next.URL.Path != first.Path {
		next.Header.Del(TokenHeader)
	}
	return nil
}

func origin(u *url.URL) string { return u.Scheme + "://" + u.Host }

// proxyConfig prefers the job's variables to the container's environment, as git does, to which they are exported.
func proxyConfig(variables job.Variables) *httpproxy.Config {
	value := func(key string) string {
		lower := strings.ToLower(key)
		for _, name := range []string{key, lower} {
			if text := variables.Get(name); text != "" {
				return text
			}
		}
		if slices.ContainsFunc(variables, func(v job.Variable) bool { return v.Key == key || v.Key == lower }) {
			return ""
		}
		return cmp.Or(os.Getenv(key), os.Getenv(lower))
	}
	return &httpproxy.Config{HTTPProxy: value("HTTP_PROXY"), HTTPSProxy: value("HTTPS_PROXY"), NoProxy: value("NO_PROXY")}
}

func newTLSConfig(server plan.Server, caFile string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	mounted, err := os.ReadFile(caFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("reading the certificate authority: %w", err)
	}
	if server.CA != "" || len(mounted) > 0 {
		if config.RootCAs, err = x509.SystemCertPool(); err != nil {
			config.RootCAs = x509.NewCertPool()
		}
		config.RootCAs.AppendCertsFromPEM([]byte(server.CA))
		config.RootCAs.AppendCertsFromPEM(bytes.TrimPrefix(mounted, []byte("\ufeff")))
	}
	if server.Cert != "" {
		pair, err := tls.X509KeyPair([]byte(server.Cert), []byte(server.Key))
		if err != nil {
			return nil, fmt.Errorf("the runner's tls-cert-file and tls-key-file are not a pair: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
