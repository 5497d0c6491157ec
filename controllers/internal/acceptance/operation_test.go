//go:build controlplane && linux

package acceptance

import (
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A replica serves its probes and metrics.
type replica struct {
	*process
	probes, metrics string
}

var replicas atomic.Int32

func startReplica(start func(args ...string) *process) replica {
	// Ports below the ephemeral range, in a network that is ours alone.
	port := 10000 + 2*replicas.Add(1)
	r := replica{probes: fmt.Sprint("127.0.0.1:", port), metrics: fmt.Sprint("127.0.0.1:", port+1)}
	r.process = start("--leader-elect", "--leader-elect-retry-period=200ms",
		"--health-probe-bind-address="+r.probes, "--metrics-bind-address="+r.metrics)
	return r
}

func (r replica) awaitPage(address, path, text string) {
	r.t.Helper()
	eventually(r.t, func(t *assert.CollectT) {
		response, err := http.Get("http://" + address + path)
		require.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		assert.Equal(t, http.StatusOK, response.StatusCode)
		assert.Contains(t, string(body), text)
	})
}

// checkHandover expects the metric from the leader only, and then from the standby.
func checkHandover(start func(args ...string) *process, lease, metric string) {
	leader := startReplica(start)
	leader.awaitPage(leader.metrics, "/metrics", metric)

	standby := startReplica(start)
	standby.awaitPage(standby.probes, "/healthz", "ok")
	standby.awaitPage(standby.probes, "/readyz", "ok")
	standby.awaitPage(standby.metrics, "/metrics", `leader_election_master_status{name="`+lease+`"} 0`)
	assert.NotContains(standby.t, string(standby.output()), "Starting workers")

	leader.stop()
	standby.awaitPage(standby.metrics, "/metrics", metric)
	standby.stop()
}

func TestRuntimeControllerHandsOver(t *testing.T) {
	t.Parallel()
	g := newGarden(t)
	g.create(g.example("ci"))
	checkHandover(func(args ...string) *process { return g.start(args...).controller },
		"podrunner-runtime", `podrunner_runtime_state{name="ci",namespace="`+g.name+`",reason="Pending",state="Pending"} 1`)
	assert.Equal(t, 1, g.writes())
}

func TestSidecarControllerHandsOver(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.pod("bare")
	s.injector.Inject(proxy(newImage))
	checkHandover(func(args ...string) *process { s.start(args...); return s.controller },
		"podrunner-sidecars", `podrunner_sidecar_failed_workloads{class="user"} 1`)
}

func TestMissingCRDStopsStartUp(t *testing.T) {
	t.Parallel()
	api := newAPIProxy(t, installed["runtime"], newCase())
	api.hideGroup("infrastructuremanager.kyma-project.io")
	p := launch(t, installed["runtime"], api, "--gardener-kubeconfig="+api.kubeconfig)
	require.Error(t, p.wait())
	assert.Contains(t, string(p.output()), "apply its CRD from deploy/crds")
}
