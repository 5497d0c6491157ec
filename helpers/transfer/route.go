package transfer

import (
	"cmp"
	"errors"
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
type router struct {
	network, runner http.RoundTripper
	// prepare comes before any use of network.
	prepare func()
}

func (r router) RoundTrip(request *http.Request) (*http.Response, error) {
	if origin(request.URL) != plan.RunnerURL {
		r.prepare()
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
