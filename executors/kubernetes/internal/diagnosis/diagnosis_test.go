package diagnosis

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/wire"
)

// podWith is a bound pod, with more YAML on top.
func podWith(t *testing.T, more string) *corev1.Pod {
	t.Helper()
	var pod corev1.Pod
	require.NoError(t, yaml.UnmarshalStrict([]byte(`
spec:
  nodeName: n1
  containers:
  - {name: build, image: "app:1", resources: {limits: {memory: 48Mi}}}
  - {name: helper, image: "helper:1", resources: {limits: {memory: 32Mi}}}
  - {name: db, image: "db:1"}`), &pod))
	require.NoError(t, yaml.UnmarshalStrict([]byte(more), &pod))
	return &pod
}

func state(name, state string) string {
	return "status: {containerStatuses: [{name: " + name + ", state: {" + state + "}}]}"
}

func disrupted(reason string) string {
	return `status: {conditions: [{type: DisruptionTarget, status: "True", reason: ` + reason + `}]}`
}

func assertFailure(t *testing.T, reason job.Reason, words string, failure *job.Failure) {
	t.Helper()
	if reason == "" {
		assert.Nil(t, failure)
		return
	}
	require.NotNil(t, failure)
	assert.Equal(t, reason, failure.Reason)
	assert.Contains(t, failure.Message, words)
}

func TestStuck(t *testing.T) {
	for name, c := range map[string]struct {
		state  string
		reason job.Reason
		words  string
	}{
		"creating":          {state: `waiting: {reason: ContainerCreating}`},
		"rate limit":        {state: `waiting: {reason: ErrImagePull, message: "429 Too Many Requests: access denied for now"}`},
		"kubelet's own":     {state: `waiting: {reason: ErrImagePull, message: "pull QPS exceeded"}`},
		"cause yet to come": {state: `waiting: {reason: ImagePullBackOff, message: "Back-off pulling image"}`},
		"missing Secret":    {state: `waiting: {reason: CreateContainerConfigError, message: 'secret "s" not found'}`},
		"missing":           {`waiting: {reason: ErrImagePull, message: "app:1: not found"}`, job.ConfigurationError, "app:1 for the build container: it does not exist"},
		"denied":            {`waiting: {reason: ImagePullBackOff, message: "pull access denied"}`, job.ConfigurationError, "image_pull_secrets"},
		"no such registry":  {`waiting: {reason: ErrImagePull, message: "dial tcp: lookup x: no such host"}`, job.ConfigurationError, "name does not exist"},
		"node has no DNS":   {`waiting: {reason: ErrImagePull, message: "dial tcp: lookup x: i/o timeout"}`, job.SystemFailure, "the node"},
		"registry down":     {`waiting: {reason: ErrImagePull, message: "503 Service Unavailable"}`, job.DependencyFailure, "503"},
		"bad name":          {`waiting: {reason: InvalidImageName}`, job.ConfigurationError, "not a valid image name"},
		"never pull":        {`waiting: {reason: ErrImageNeverPull}`, job.ConfigurationError, "pull policy is never"},
		"root image":        {`waiting: {reason: CreateContainerConfigError, message: "container has runAsNonRoot and image will run as root"}`, job.ConfigurationError, "runAsNonRoot"},
		"no shell":          {`terminated: {reason: StartError, message: 'exec: "sh": executable file not found'}`, job.ConfigurationError, "app:1 has no shell"},
		"no shell in CRI-O": {"waiting: {reason: CreateContainerError, message: 'executable file `sh` not found'}", job.ConfigurationError, "app:1 has no shell"},
	} {
		t.Run(name, func(t *testing.T) { assertFailure(t, c.reason, c.words, Stuck(podWith(t, state(Build, c.state)))) })
	}
	assert.Nil(t, Stuck(podWith(t, state("db", `terminated: {reason: StartError}`))), "a service's end does not fail the job")
}

func TestCutShort(t *testing.T) {
	for message, reason := range map[string]job.Reason{
		"failed to start containerd task: context canceled":           job.SystemFailure,
		"failed to create containerd task: signal: killed":            job.SystemFailure,
		"failed to create containerd task: executable file not found": "",
	} {
		pod := podWith(t, state(Helper, "terminated: {reason: StartError, message: '"+message+"'}"))
		assertFailure(t, reason, "broke off the start of the helper", CutShort(pod))
	}
}

func TestPending(t *testing.T) {
	for pod, wanted := range map[string]Wait{
		`status: {conditions: [{type: PodScheduled, status: "False", message: "0/3 nodes"}]}`: {Scheduling, "a node that can take the pod: 0/3 nodes"},
		`spec: {nodeName: ""}`: {Startup, "the scheduler"},
		`{}`:                   {Startup, "node n1 to pull images, mount volumes and start the pod"},
		state("db", `waiting: {reason: ErrImagePull, message: toomanyrequests}`):           {RegistryRate, "the registry of db:1, which has a rate limit"},
		state("db", `waiting: {reason: CreateContainerConfigError, message: "no Secret"}`): {Dependency, "the db container: no Secret"},
	} {
		assert.Equal(t, wanted, Pending(podWith(t, pod)), pod)
	}
}

func TestLost(t *testing.T) {
	for pod, c := range map[string]struct {
		reason   job.Reason
		words    string
		neverRan bool
	}{
		`status: {phase: Failed, reason: DeadlineExceeded}`:                                          {job.Timeout, "1m0s", false},
		disrupted("PreemptionByScheduler"):                                                           {job.SystemFailure, "preempted", false},
		disrupted("EvictionByEvictionAPI"):                                                           {job.SystemFailure, "drain of node n1", false},
		disrupted("DeletionByTaintManager"):                                                          {job.SystemFailure, "node n1 was lost", false},
		`status: {phase: Failed, reason: Evicted, message: "The node was low on resource: memory."}`: {job.SystemFailure, "low on resource", false},
		`status: {phase: Failed, reason: Evicted, message: "Pod ephemeral local storage usage exceeds the total limit 1Gi."}`: {job.ScriptFailure, "ephemeral_storage_limit", false},
		`status: {phase: Failed, reason: OutOfcpu, message: "Pod was rejected: Node didn't have enough resource"}`:            {job.SystemFailure, "OutOfcpu", true},
		`status: {phase: Failed, reason: OutOfcpu, message: "Pod was rejected", containerStatuses: [{state: {running: {}}}]}`: {job.SystemFailure, "OutOfcpu", false},
		`{metadata: {deletionTimestamp: "2026-01-01T00:00:00Z"}, spec: {nodeName: ""}}`:                                       {job.SystemFailure, "deleted", true},
		state(Helper, `terminated: {reason: OOMKilled}`):                                                                      {job.SystemFailure, "32Mi: raise helper_memory_limit", false},
		state("db", `terminated: {reason: OOMKilled}`):                                                                        {job.SystemFailure, "node n1 ran out of memory: reserve what it needs with service_memory_request", false},
		state(Helper, `terminated: {reason: Error, exitCode: 2}`):                                                             {job.SystemFailure, "helper container ended before the job: exit code 2", false},
	} {
		t.Run(c.words, func(t *testing.T) {
			assertFailure(t, c.reason, c.words, Lost(podWith(t, pod), time.Minute))
			assert.Equal(t, c.neverRan, NeverRan(podWith(t, pod)))
		})
	}
}

func TestUnreachable(t *testing.T) {
	lost := podWith(t, `status: {conditions: [{type: Ready, status: "False"}, {type: ContainersReady, status: "True"}]}`)
	assertFailure(t, job.SystemFailure, "node n1 was lost", Unreachable(lost, time.Minute))
	assertFailure(t, job.Timeout, "1m0s", Unreachable(podWith(t, `{}`), time.Minute))
}

func TestExplain(t *testing.T) {
	script := &job.Failure{Reason: job.ScriptFailure, Message: "exit code 1", ExitCode: 1}
	died := &job.Failure{Reason: job.SystemFailure, Message: "build went", Symptom: job.BuildEnded}
	for name, c := range map[string]struct {
		result      wire.Result
		pod         string
		unexplained bool
		reason      job.Reason
		words       string
	}{
		"success in a drain": {result: wire.Result{Disrupted: true}, pod: disrupted("EvictionByEvictionAPI")},
		"plain failure":      {wire.Result{Failure: script}, `{}`, false, job.ScriptFailure, "exit code 1"},
		"failure in a drain": {wire.Result{Failure: script}, disrupted("EvictionByEvictionAPI"), false, job.SystemFailure, "drain"},
		"timeout in a drain": {wire.Result{Failure: job.TimedOut(time.Minute)}, disrupted("EvictionByEvictionAPI"), false, job.Timeout, "1m0s"},
		"sealed before it":   {wire.Result{Failure: script, Sealed: true}, disrupted("EvictionByEvictionAPI"), false, job.ScriptFailure, "exit code 1"},
		"stopped, cause due": {wire.Result{Failure: script, Disrupted: true}, `{}`, true, job.SystemFailure, "node n1 stopped"},
		"died, cause due":    {wire.Result{Failure: died}, `{}`, true, job.SystemFailure, "build went"},
		"cgroup v2 kill":     {wire.Result{Failure: died}, state(Build, `terminated: {reason: OOMKilled}`), false, job.ScriptFailure, "48Mi: raise memory_limit"},
		"cgroup v1 kill":     {wire.Result{Failure: &job.Failure{Reason: job.ScriptFailure, Symptom: job.OutOfMemory}}, `{}`, false, job.ScriptFailure, "KUBERNETES_MEMORY_LIMIT"},
		"entrypoint's exit":  {wire.Result{Failure: died}, state(Build, `terminated: {reason: Error, exitCode: 9}`), false, job.SystemFailure, "exit code 9"},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, c.unexplained, Unexplained(&c.result, podWith(t, c.pod)))
			assertFailure(t, c.reason, c.words, Explain(&c.result, podWith(t, c.pod)))
		})
	}
}

func TestLastWords(t *testing.T) {
	for message, wanted := range map[string]*wire.Result{
		``:                 nil,
		`panic: not JSON`:  nil,
		`{"failure":null}`: {},
		`{"failure":{"reason":"script_failure","exit_code":7}}`: {Failure: &job.Failure{Reason: job.ScriptFailure, ExitCode: 7, Message: "exit code 7"}},
		`{"failure":{"reason":"job_execution_timeout"}}`:        {Failure: job.TimedOut(time.Minute)},
	} {
		assert.Equal(t, wanted, LastWords(podWith(t, state(Helper, "terminated: {message: '"+message+"'}")), time.Minute), message)
	}
}

func TestDelay(t *testing.T) {
	pods := schema.GroupResource{Resource: "pods"}
	forbidden := func(why string) error { return apierrors.NewForbidden(pods, "p", errors.New(why)) }
	for cause, errs := range map[Cause][]error{
		Quota:      {forbidden("exceeded quota: q"), apierrors.NewConflict(schema.GroupResource{Resource: "resourcequotas"}, "q", errors.New("modified"))},
		Throttling: {apierrors.NewTooManyRequests("later", 1)},
		Webhook:    {apierrors.NewInternalError(errors.New(`failed calling webhook "w"`))},
		Dependency: {forbidden(`serviceaccount "default" not found`)},
		APIServer:  {errors.New("connection refused"), apierrors.NewServiceUnavailable("starting")},
	} {
		for _, err := range errs {
			require.NotNil(t, Delay(err), err)
			assert.Equal(t, cause, Delay(err).Cause, err)
		}
	}
	for why, reason := range map[string]job.Reason{
		`User "u" cannot create resource "pods"`: job.SystemFailure,
		`violates PodSecurity "restricted"`:      job.ConfigurationError,
		`failed quota: q: must specify cpu`:      job.ConfigurationError,
	} {
		assert.Nil(t, Delay(forbidden(why)), why)
		assertFailure(t, reason, why, Refusal("creating it", forbidden(why)))
	}
}
