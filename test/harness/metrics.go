//go:build linux

package harness

import (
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
	t := r.stage.t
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

// Metric adds up the samples of a metric that have the label, such as `result="hit"`, or all for "".
func (r *Runner) Metric(name, label string) (sum float64) {
	r.stage.t.Helper()
	_, page := r.Page("/metrics")
	for _, sample := range regexp.MustCompile(`(?m)^`+name+`(\{.*\})? (\S+)$`).FindAllStringSubmatch(page, -1) {
		if strings.Contains(sample[1], label) {
			value, err := strconv.ParseFloat(sample[2], 64)
			require.NoError(r.stage.t, err)
			sum += value
		}
	}
	return sum
}
