package warmpool

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus/podtest"
)

func TestAClaimedPodsDeadline(t *testing.T) {
	created := time.Unix(1000, 0)
	seen, ticket := created.Add(32*time.Second), job.Ticket{Taken: created.Add(50 * time.Second), Timeout: time.Minute}
	for name, c := range map[string]struct {
		// onNode is what the node's clock says, from the pod's creation.
		onNode              time.Duration
		cold, limit, wanted *int64
		possible            bool
	}{
		"its time on the node is added":       {0, new(int64(61)), nil, new(int64(111)), true},
		"its wait for a node is not":          {30 * time.Second, new(int64(61)), nil, new(int64(81)), true},
		"a clock that is behind is bounded":   {-time.Hour, new(int64(61)), nil, new(int64(111)), true},
		"and so is one that is ahead":         {time.Hour, new(int64(61)), nil, new(int64(79)), true},
		"the cluster's limit is lowered":      {0, new(int64(61)), new(int64(3600)), new(int64(111)), true},
		"but cannot be raised":                {0, new(int64(61)), new(int64(61)), new(int64(111)), false},
		"with the flag off, it is left":       {0, nil, new(int64(3600)), nil, true},
		"unless it would cut the job's short": {0, nil, new(int64(100)), nil, false},
	} {
		pod := podtest.After(podtest.New(), podtest.Accepted(created.Add(c.onNode)))
		pod.Spec.ActiveDeadlineSeconds = c.limit
		seconds, possible := Request{Ticket: ticket, Deadline: c.cold}.deadline(&Pod{Pod: pod, onNode: onNodeSince(pod, created, seen)})
		assert.Equal(t, c.wanted, seconds, name)
		assert.Equal(t, c.possible, possible, name)
	}
}
