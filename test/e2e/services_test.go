//go:build e2e && linux

package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/test/gitlab"
	"github.com/podrunner/gitlab-runner/test/harness"
	"github.com/podrunner/gitlab-runner/test/images"
)

func shellService(alias, script string, variables ...job.Variable) job.Image {
	return job.Image{Name: images.Alpine, Alias: alias, Entrypoint: []string{"sh", "-c"}, Command: []string{script}, Variables: variables}
}

func TestServicesAreReachedAndWaitedFor(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	s.Start(harness.Config{Kubernetes: `
[[runners.kubernetes.services]]
name = "alpine:3"
alias = "from-config"
environment = ["WORD=the config's", "HEALTHCHECK_TCP_PORT=8081"]
entrypoint = ["sh", "-c"]
command = ['echo "$WORD" > /tmp/index.html; exec httpd -f -p 8081 -h /tmp']`})

	j := s.Queue(gitlab.JobSpec{
		// No retries: the script starts only when both ports are open.
		Script: []string{
			"wget -qO- http://from-config:8081/", "wget -qO- http://web.local:8080/", "wget -qO- http://alpine:8080/ | wc -l",
			gitlab.Mark("start"), "sleep 600",
		},
		Variables: job.Variables{{Key: "CI_DEBUG_SERVICES", Value: "true", Public: true}, {Key: "KEY", Value: "hunter2hunter2", Masked: true}},
		Edit: func(p *job.Payload) {
			p.Services = []job.Image{
				shellService("web, web.local", `echo "starting with $KEY"; sleep 3; echo "$CI_PROJECT_NAME's" > /tmp/index.html; exec httpd -f -p 8080 -h /tmp`,
					job.Variable{Key: "HEALTHCHECK_TCP_PORT", Value: "8080", Public: true}, job.Variable{Key: "KEY", Value: "$KEY", Public: true}),
				shellService("brief", "exit 3"),
			}
		},
	}).Reached(t, "start")

	s.AwaitLog(j, "[service:web] starting with [MASKED]")
	s.AwaitLog(j, "The service brief (alpine:3) has ended")
	assert.Equal(t, "running", j.Status(), "a service that ends does not end the job")
	j.Cancel()
	harness.Printed(t, j.Wait(t), "the config's", "app's", "1")
	assert.NotContains(t, j.Log(), "hunter2")
}

func TestServicesCannotReadTheJobsSecrets(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	s.Start(harness.Config{})
	// While the script runs, the service copies its environment and every volume that it has.
	const search = `until [ -e /builds/go ]; do sleep 0.1; done
{ env; for m in $(awk '$2 !~ "^/($|proc|sys|dev)" {print $2}' /proc/mounts); do find "$m" -type f -exec cat {} +; done; } > /tmp/found 2>&1
mv /tmp/found /builds/found; sleep 600`

	j := s.Queue(gitlab.JobSpec{
		Checkout: true,
		Script: []string{
			"touch /builds/go", "until [ -e /builds/found ]; do sleep 0.1; done",
			`for v in "$PUBLIC" "$(cat "$FILE")" "$SECRET" "$CI_JOB_TOKEN"; do grep -qF "$v" /builds/found && printf 'found ' || printf 'hidden '; done; echo`,
		},
		Variables: job.Variables{
			{Key: "PUBLIC", Value: "a-public-value", Public: true},
			{Key: "FILE", Value: "a-value-in-a-file", File: true},
			{Key: "SECRET", Value: "a-protected-value"},
		},
		Edit: func(p *job.Payload) { p.Services = []job.Image{shellService("", search)} },
	}).Wait(t)

	harness.Printed(t, j, "found hidden hidden hidden ")
}

func TestServicesWithPortsGetAService(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	s.Grant(append(harness.SmallestRole(), harness.Rule("", "services", "create get"))...)
	s.Start(harness.Config{})
	web := shellService("web", "exec httpd -f -p 8080")
	web.Ports = []job.Port{{Number: 8080, Protocol: "http"}}
	j := s.Queue(gitlab.JobSpec{Script: []string{gitlab.Mark("start"), "sleep 600"}, Edit: func(p *job.Payload) { p.Services = []job.Image{web} }})
	j.Reached(t, "start")
	pod := s.AwaitPod(j, "an address", func(p *corev1.Pod) bool { return p.Status.PodIP != "" })

	harness.Await(t, "the Service to lead to the pod", func() bool {
		slices, err := s.Client.DiscoveryV1().EndpointSlices(s.Namespace).List(t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		if len(slices.Items) != 1 || len(slices.Items[0].Endpoints) != 1 {
			return false
		}
		return slices.Items[0].Endpoints[0].Addresses[0] == pod.Status.PodIP && *slices.Items[0].Ports[0].Port == 8080
	})
	j.Cancel()
	j.Wait(t)
	s.AwaitClean()
}
