//go:build linux

package harness

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"
)

// Listen is the line of Config.Global that Page and Metric need.
const Listen = `listen_address = "127.0.0.1:0"`

var servingMetrics = regexp.MustCompile(`Serving metrics.* address=(\S+)`)

// Page fetches a path from the runner's listen_address.
func (r *Runner) Page(path string) (status int, body string) {
	t := r.env.t
	t.Helper()
	r.AwaitLog("Serving metrics")
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+servingMetrics.FindStringSubmatch(r.Log())[1]+path, nil)
	require.NoError(t, err)
	request.Close = true // An open connection would show in the runner's own counts.
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(text)
}

// AwaitPage waits until the path answers with the status, and a body that matches the pattern.
func (r *Runner) AwaitPage(path string, status int, pattern string) {
	r.env.t.Helper()
	Await(r.env.t, fmt.Sprintf("%s to answer %d with %s", path, status, pattern), func() bool {
		got, body := r.Page(path)
		return got == status && regexp.MustCompile(pattern).MatchString(body)
	})
}

// Metric adds up the samples of a metric that have the label, such as `result="hit"`, or all for "".
func (r *Runner) Metric(name, label string) (sum float64) {
	r.env.t.Helper()
	_, page := r.Page("/metrics")
	for _, sample := range regexp.MustCompile(`(?m)^`+name+`(\{.*\})? (\S+)$`).FindAllStringSubmatch(page, -1) {
		if strings.Contains(sample[1], label) {
			value, err := strconv.ParseFloat(sample[2], 64)
			require.NoError(r.env.t, err)
			sum += value
		}
	}
	return sum
}
