package kubernetes

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
)

func TestStartLimit(t *testing.T) {
	taken := time.Unix(1000, 0)
	for words, c := range map[string]struct {
		timeout, prepare, wanted time.Duration
		reason                   job.Reason
	}{
		"poll_timeout (3m0s)":     {time.Hour, 0, 3 * time.Minute, job.SystemFailure},
		"prepare_timeout (1m0s)":  {time.Hour, time.Minute, time.Minute, job.Timeout},
		"the job's timeout of 9s": {9 * time.Second, time.Minute, 9 * time.Second, job.Timeout},
	} {
		entry := &config.Runner{PrepareTimeout: c.prepare}
		r := &run{
			executor: &executor{runner: entry, settings: &entry.Kubernetes},
			record:   record{Ticket: job.Ticket{Taken: taken, Timeout: c.timeout}}, began: taken,
		}
		assert.Equal(t, c.wanted, r.patience().Sub(taken), words)
		failure := r.tiredOf("a node")
		assert.Equal(t, c.reason, failure.Reason, words)
		assert.Contains(t, failure.Message, words+"; it was waiting for a node")
	}
}
