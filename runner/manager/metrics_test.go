package manager

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	standin "github.com/podrunner/gitlab-runner/test/gitlab"
)

func (w *world) metricsPage(m *Manager) string {
	page := httptest.NewRecorder()
	w.options.Metrics.Handler(m.Status, false).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return page.Body.String()
}

// metric is the value of the first sample that starts so.
func (w *world) metric(m *Manager, start string) string {
	sample := regexp.MustCompile(`(?m)^gitlab_runner_` + regexp.QuoteMeta(start) + `.* (\S+)$`).FindStringSubmatch(w.metricsPage(m))
	require.NotNil(w, sample, start)
	return sample[1]
}

func TestSlotsAndRequestsAreCounted(t *testing.T) {
	inWorld(t, standin.Options{}, func(w *world) {
		w.gitlab.Inject(standin.Fault{Route: standin.RequestJob, Status: http.StatusNotFound, Times: 1})
		for range 3 {
			w.queue(100)
		}
		m := w.start("concurrent = 3", w.entry(token))
		w.sleep(30 * time.Second)
		m.Apply(w.config("concurrent = 1", w.entry(token)))

		assert.Equal(w, "1", w.metric(m, "worker_feed_failures_total"))
		assert.Equal(w, "2", w.metric(m, "request_concurrency_exceeded_total"), "the third job took the last slot")
		assert.Equal(w, "3", w.metric(m, `worker_slot_operations_total{operation="started"}`))
		assert.Equal(w, "2", w.metric(m, `worker_slot_operations_total{operation="stopped"}`))
	})
}

func TestExpressionsAreCounted(t *testing.T) {
	inWorld(t, standin.Options{}, func(w *world) {
		m := w.start(w.entry(token))
		for _, script := range []string{"${{ job.inputs.a }}${{ job.inputs.a }}", "${{ job.inputs.b }}", "${{ 1 + }}", "${{ job.inputs.a"} {
			w.queue(0, func(p *job.Payload) {
				p.Steps[0].Script = []string{script}
				assert.NoError(w, json.Unmarshal([]byte(`[{"key": "a", "value": {"type": "number", "content": 0}}]`), &p.Inputs))
			}).Wait(w)
		}
		assert.Equal(w, "2", w.metric(m, "job_inputs_interpolations_total"))
		assert.Equal(w, "1", w.metric(m, `job_inputs_interpolation_failures_total{error_type="evaluation"}`))
		assert.Equal(w, "2", w.metric(m, `job_inputs_interpolation_failures_total{error_type="parse"}`))
	})
}
