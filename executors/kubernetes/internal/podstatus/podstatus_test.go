package podstatus

import (
	"cmp"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/wire"
)

// podWith is a bound pod, with more YAML on top.
func podWith(t *testing.T, more string) Facts {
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
	return Of(&pod)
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

var ticket = job.Ticket{Taken: time.Unix(1000, 0), Timeout: time.Minute}

func TestObstacle(t *testing.T) {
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
		t.Run(name, func(t *testing.T) {
			obstacle := cmp.Or(podWith(t, state(Build, c.state)).Obstacle(), &Obstacle{})
			assertFailure(t, c.reason, c.words, obstacle.Failure)
			assert.Equal(t, name == "registry down" || name == "node has no DNS", obstacle.Grace > 0, "the kubelet gets more tries")
		})
	}
	assert.Nil(t, podWith(t, state("db", `terminated: {reason: StartError}`)).Obstacle(), "a service's end does not fail the job")
}

func TestStartInterrupted(t *testing.T) {
	for message, reason := range map[string]job.Reason{
		"failed to start containerd task: context canceled":           job.SystemFailure,
		"failed to create containerd task: signal: killed":            job.SystemFailure,
		"failed to create containerd task: executable file not found": "",
	} {
		pod := podWith(t, state(Helper, "terminated: {reason: StartError, message: '"+message+"'}"))
		assertFailure(t, reason, "broke off the start of the helper", pod.StartInterrupted())
	}
}

func TestPending(t *testing.T) {
	for pod, wanted := range map[string]Wait{
		`status: {conditions: [{type: PodScheduled, status: "False", message: "0/3 nodes"}]}`: {Cause: Scheduling, For: "a node that can take the pod: 0/3 nodes"},
		`spec: {nodeName: ""}`: {Cause: Startup, For: "the scheduler"},
		`{}`:                   {Cause: Startup, For: "node n1 to pull and start app:1, helper:1, db:1"},
		`spec: {volumes: [{name: repo, emptyDir: {}}, {name: data, nfs: {}}]}`: {Cause: Startup, For: "node n1 to mount data, and to pull and start app:1, helper:1, db:1"},
		state(Build, `running: {}`): {Cause: Startup, For: "node n1 to pull and start helper:1, db:1"},
		state("db", `waiting: {reason: ErrImagePull, message: toomanyrequests}`):           {Cause: RegistryRate, For: "the registry of db:1, which has a rate limit"},
		state("db", `waiting: {reason: CreateContainerConfigError, message: "no Secret"}`): {Cause: Dependency, For: "the db container: no Secret"},
	} {
		assert.Equal(t, wanted, podWith(t, pod).Pending(), pod)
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
			facts := podWith(t, pod)
			assertFailure(t, c.reason, c.words, facts.Lost(ticket, ticket.Deadline()))
			assert.Equal(t, c.neverRan, facts.CannotHaveRun() || facts.Rejected())
		})
	}
}

func TestUnreachable(t *testing.T) {
	lost := podWith(t, `status: {conditions: [{type: Ready, status: "False"}, {type: ContainersReady, status: "True"}]}`)
	assertFailure(t, job.SystemFailure, "node n1 was lost", lost.Unreachable(time.Minute))
	assertFailure(t, job.Timeout, "1m0s", podWith(t, `{}`).Unreachable(time.Minute))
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
		"stopped at a deadline": {
			wire.Result{Failure: script, Disrupted: true}, `{spec: {activeDeadlineSeconds: 15}, status: {startTime: "1970-01-01T00:16:40Z"}}`,
			true, job.Timeout, "activeDeadlineSeconds=15",
		},
		"died, cause due":     {wire.Result{Failure: died}, `{}`, true, job.ScriptFailure, "most likely, the build container ran out of memory at its limit of 48Mi"},
		"a kill with no name": {wire.Result{Failure: died}, state(Build, `terminated: {reason: Error, exitCode: 137}`), false, job.ScriptFailure, "48Mi"},
		"another architecture": {
			wire.Result{Failure: died}, state(Build, `terminated: {reason: Error, exitCode: 1, message: "exec /bin/sh: exec format error"}`),
			false, job.ConfigurationError, "app:1 of the build container is built for another architecture",
		},
		"its own output":    {wire.Result{Failure: died}, state(Build, `terminated: {reason: Error, exitCode: 127, message: "no libc.so"}`), false, job.SystemFailure, "no libc.so"},
		"cgroup v2 kill":    {wire.Result{Failure: died}, state(Build, `terminated: {reason: OOMKilled}`), false, job.ScriptFailure, "48Mi: raise memory_limit"},
		"cgroup v1 kill":    {wire.Result{Failure: &job.Failure{Reason: job.ScriptFailure, Symptom: job.OutOfMemory}}, `{}`, false, job.ScriptFailure, "raise memory_limit in config.toml"},
		"entrypoint's exit": {wire.Result{Failure: died}, state(Build, `terminated: {reason: Error, exitCode: 9}`), false, job.SystemFailure, "exit code 9"},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, c.unexplained, podWith(t, c.pod).Unexplained(&c.result))
			assertFailure(t, c.reason, c.words, podWith(t, c.pod).Explain(&c.result, ticket, ticket.Taken.Add(20*time.Second)))
		})
	}
}

func TestTerminationResult(t *testing.T) {
	for message, wanted := range map[string]*wire.Result{
		``:                 nil,
		`panic: not JSON`:  nil,
		`{"failure":null}`: {},
		`{"failure":{"reason":"script_failure","exit_code":7}}`: {Failure: &job.Failure{Reason: job.ScriptFailure, ExitCode: 7, Message: "exit code 7"}},
		`{"failure":{"reason":"job_execution_timeout"}}`:        {Failure: job.TimedOut(time.Minute)},
	} {
		assert.Equal(t, wanted, podWith(t, state(Helper, "terminated: {message: '"+message+"'}")).TerminationResult(time.Minute), message)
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
			assert.Equal(t, cause, Delay(err).Cause, err)
		}
	}
	for why, reason := range map[string]job.Reason{
		`User "u" cannot create resource "pods"`: job.SystemFailure,
		`violates PodSecurity "restricted"`:      job.ConfigurationError,
		`failed quota: q: must specify cpu`:      job.ConfigurationError,
	} {
		assert.Zero(t, Delay(forbidden(why)), why)
		assertFailure(t, reason, why, OfCall("creating it", forbidden(why), &config.Kubernetes{}).Failure)
	}
}

func TestWhoseDeadlineItWas(t *testing.T) {
	for name, c := range map[string]struct {
		seconds string
		seen    time.Duration
		words   string
	}{
		"ours":                       {"61", 62 * time.Second, "took longer than the job's timeout of 1m0s"},
		"a warm pod's":               {"400", 62 * time.Second, "took longer than the job's timeout of 1m0s"},
		"shortened":                  {"15", 16 * time.Second, "deadline (activeDeadlineSeconds=15) before the job's timeout of 1m0s"},
		"shortened, and seen late":   {"15", time.Hour, "activeDeadlineSeconds=15"},
		"a warm pod's, and cut down": {"350", 20 * time.Second, "activeDeadlineSeconds=350"},
	} {
		pod := podWith(t, `{spec: {activeDeadlineSeconds: `+c.seconds+`}, status: {phase: Failed, reason: DeadlineExceeded}}`)
		t.Run(name, func(t *testing.T) { assertFailure(t, job.Timeout, c.words, pod.Lost(ticket, ticket.Taken.Add(c.seen))) })
	}
}

func TestCannotHaveRun(t *testing.T) {
	const broken = `state: {terminated: {reason: StartError, containerID: c, message: "context canceled"}}`
	const unknown = `state: {terminated: {reason: ContainerStatusUnknown}}`
	for status, wanted := range map[string]bool{
		`{containerStatuses: [{name: helper, ` + broken + `}]}`:                                              true,
		`{containerStatuses: [{name: build, ` + broken + `}]}`:                                               true,
		`{containerStatuses: [{name: db, ` + broken + `}]}`:                                                  false,
		`{initContainerStatuses: [{name: proxy, restartCount: 1, ` + broken + `}]}`:                          false,
		`{containerStatuses: [{name: helper, restartCount: 1, ` + broken + `}]}`:                             false,
		`{phase: Failed, containerStatuses: [{name: helper, ` + unknown + `}]}`:                              true,
		`{phase: Failed, containerStatuses: [{name: helper, containerID: c, ` + unknown + `}]}`:              false,
		`{phase: Failed, containerStatuses: [{name: helper, lastState: {terminated: {}}, ` + unknown + `}]}`: false,
		`{phase: Failed, containerStatuses: [{name: helper, state: {waiting: {}}}]}`:                         false, // the node was lost
	} {
		assert.Equal(t, wanted, podWith(t, "status: "+status).CannotHaveRun(), status)
	}
}

func TestOnlyAQuotaThatOtherPodsFillNeedsRoom(t *testing.T) {
	for figures, wanted := range map[string]bool{
		"requested: requests.memory=512Mi, used: requests.memory=1Gi, limited: requests.memory=1Gi":                           true,
		"requested: requests.memory=2064Mi, used: requests.memory=0, limited: requests.memory=1Gi":                            false,
		"requested: limits.cpu=1,requests.cpu=2500m, used: limits.cpu=4,requests.cpu=0, limited: limits.cpu=4,requests.cpu=2": false,
		"requested: pods=1, used: pods=0, limited: pods=0":                                                                    true,
	} {
		wait := Delay(apierrors.NewForbidden(schema.GroupResource{Resource: "pods"}, "p", errors.New("exceeded quota: q, "+figures)))
		assert.Equal(t, Quota, wait.Cause, figures)
		assert.Equal(t, wanted, wait.NeedsRoom, figures)
	}
}

func TestRetryLimits(t *testing.T) {
	settings := &config.Kubernetes{RetryLimit: 3, RetryLimits: map[string]int{"flaky policy": 7, "TLS": 9}}
	for _, c := range []struct {
		err              error
		retried, unclear bool
		limit            int
	}{
		{errors.New("connection refused"), true, true, 3},
		{errors.New("TLS handshake timeout"), true, true, 9},
		{apierrors.NewTooManyRequests("later", 1), true, false, 0},
		{apierrors.NewBadRequest("a flaky policy said no"), true, false, 7},
		{apierrors.NewBadRequest("invalid"), false, false, 0},
		{job.Failf(job.ConfigurationError, "TLS is no reason"), false, false, 0},
	} {
		problem := OfCall("a call", c.err, settings)
		assert.Equal(t, c.retried, problem.Wait.Cause != "", c.err)
		assert.Equal(t, c.unclear, problem.Unclear, c.err)
		assert.Equal(t, c.limit, problem.MaxTries, c.err)
	}
}

func TestExit(t *testing.T) {
	for name, c := range map[string]struct{ container, ended, wanted string }{
		"a service's own words": {"db", "exitCode: 1, reason: Error, message: password", "exit code 1 (Error)"},
		"the runtime's":         {"db", "exitCode: 128, reason: StartError, message: no such file", "exit code 128 (StartError): no such file"},
		"the build's":           {"build", "exitCode: 1, reason: Error, message: why", "exit code 1 (Error): why"},
	} {
		assert.Equal(t, c.wanted, podWith(t, state(c.container, "terminated: {"+c.ended+"}")).Exit(c.container), name)
	}
}

func TestCauses(t *testing.T) {
	for want, failure := range map[job.Cause]*job.Failure{
		job.CauseEvicted:      podWith(t, disrupted("EvictionByEvictionAPI")).Deleted(),
		job.CausePreempted:    podWith(t, disrupted("PreemptionByScheduler")).Deleted(),
		job.CauseNodeLost:     podWith(t, disrupted("DeletionByTaintManager")).Deleted(),
		job.CausePodDeleted:   podWith(t, `{}`).Deleted(),
		job.CauseOutOfMemory:  podWith(t, state(Helper, `terminated: {reason: OOMKilled}`)).Lost(ticket, ticket.Taken),
		job.CauseContainer:    podWith(t, state(Helper, `terminated: {reason: Error, exitCode: 2}`)).Lost(ticket, ticket.Taken),
		job.CauseArchitecture: podWith(t, state(Helper, `terminated: {exitCode: 1, message: "exec format error"}`)).Lost(ticket, ticket.Taken),
		job.CauseImagePull:    podWith(t, state(Build, `waiting: {reason: ErrImagePull, message: "not found"}`)).Obstacle().Failure,
		job.CauseTimeout:      job.TimedOut(time.Minute),
	} {
		assert.Equal(t, want, failure.EffectiveCause(), failure)
	}
	assert.Equal(t, job.CauseNoNode, Wait{Cause: Scheduling}.FailureCause())
}

func TestANodeWhoseClockIsBehindDoesNotAgeItsPods(t *testing.T) {
	pod := podWith(t, `{metadata: {creationTimestamp: "1970-01-01T00:16:40Z"}, spec: {activeDeadlineSeconds: 61}, status: {startTime: "1970-01-01T00:06:40Z"}}`)
	assert.Equal(t, time.Second, pod.TimeOnNode(ticket.Taken.Add(time.Second)))
	assert.Equal(t, 61*time.Second, pod.Deadline().Sub(ticket.Taken))
}
