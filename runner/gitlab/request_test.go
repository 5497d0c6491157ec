package gitlab

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
	standin "github.com/podrunner/gitlab-runner/test/gitlab"
)

func ask(t *testing.T, client *Client, request JobRequest) (Poll, time.Duration) {
	t.Helper()
	began := time.Now()
	request.Token = standin.RunnerToken
	poll, err := client.RequestJob(t.Context(), request)
	require.NoError(t, err)
	return poll, time.Since(began)
}

func TestLongPolling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, client := inMemory(t, standin.Options{LongPoll: 50 * time.Second})
		expect := func(request JobRequest, want Poll, held time.Duration) {
			t.Helper()
			poll, took := ask(t, client, request)
			assert.Equal(t, want, poll)
			assert.Equal(t, held, took)
		}
		expect(JobRequest{}, Poll{Again: true}, 0)
		expect(JobRequest{}, Poll{Again: true}, 50*time.Second)
		expect(JobRequest{}, Poll{Again: true}, 50*time.Second) // The answer without a value did not erase it.
		expect(JobRequest{NoWait: true}, Poll{}, 0)

		time.AfterFunc(7*time.Second, func() { server.Queue(standin.JobSpec{}) })
		expect(JobRequest{}, Poll{Again: true}, 7*time.Second)
		poll, _ := ask(t, client, JobRequest{})
		assert.NotNil(t, poll.Job)
	})
}

func TestShortPolling(t *testing.T) {
	server, client := inMemory(t, standin.Options{})
	for range 2 {
		poll, _ := ask(t, client, JobRequest{})
		assert.Equal(t, Poll{}, poll)
	}
	server.Inject(standin.Fault{Route: standin.RequestJob, Status: http.StatusConflict})
	poll, _ := ask(t, client, JobRequest{})
	assert.Equal(t, Poll{Again: true}, poll)

	queued := server.Queue(standin.JobSpec{Script: []string{"true"}, Edit: func(p *job.Payload) {
		p.Git.Ref = "refs/merge-requests/1/head"
		p.Artifacts = []job.Artifact{{Type: "junit", Exclude: []string{"x"}}}
		p.Caches = []job.Cache{{FallbackKeys: []string{"x"}}}
		p.Steps = append(p.Steps, job.Step{Name: "release"})
		p.Secrets = map[string]job.Secret{"X": {}}
	}})
	poll, _ = ask(t, client, JobRequest{})
	require.NotNil(t, poll.Job, "each feature that the job needs is advertised")
	assert.Equal(t, queued.Payload(), poll.Job.Payload)
}

func TestWithdrawingLosesNoJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, client := inMemory(t, standin.Options{LongPoll: 50 * time.Second})
		afterASecond := func() JobRequest {
			withdraw := make(chan struct{})
			time.AfterFunc(time.Second, func() { close(withdraw) })
			return JobRequest{Token: standin.RunnerToken, Withdraw: withdraw}
		}

		ask(t, client, JobRequest{})
		server.Queue(standin.JobSpec{})
		server.Queue(standin.JobSpec{})
		ask(t, client, JobRequest{})
		server.Inject(standin.Fault{Route: standin.RequestJob, Delay: 20 * time.Second})
		poll, _ := ask(t, client, afterASecond())
		assert.NotNil(t, poll.Job, "no long poll holds the request after a job, so it is waited for")

		ask(t, client, JobRequest{})
		began := time.Now()
		_, err := client.RequestJob(t.Context(), afterASecond())
		require.Error(t, err)
		assert.Equal(t, heldAfter, time.Since(began))

		unreachable := newClient(t, config.Runner{URL: server.URL}, Options{Dial: func(context.Context, string, string) (net.Conn, error) {
			<-t.Context().Done()
			return nil, net.ErrClosed
		}})
		began = time.Now()
		_, err = unreachable.RequestJob(t.Context(), afterASecond())
		require.Error(t, err)
		assert.Equal(t, stuckAfter, time.Since(began))
	})
}

func TestPayloadAsGitLabWritesIt(t *testing.T) {
	assigned, err := ReadAssignedJob(strings.NewReader(`{"id":9007199254740993,"token":"glcbt-1","new_field":[1],
		"job_info":{"name":"unit","project_id":3,"time_in_queue_seconds":1.5,"project_jobs_running_on_instance_runners_count":"+Inf"},
		"runner_info":{"timeout":60,"runner_session_url":null},"variables":[{"key":"A","value":null,"public":true,"masked":false}],
		"steps":null,"image":{"name":"go","entrypoint":null,"executor_opts":{"kubernetes":{"user":1000}}},
		"artifacts":[{"name":null,"when":null,"artifact_type":"archive","artifact_format":"zip"}],"cache":[null],"features":null}`))
	require.NoError(t, err)
	require.Nil(t, assigned.PayloadError)
	assert.EqualValues(t, 9007199254740993, assigned.Payload.ID)
	assert.Equal(t, job.Info{Name: "unit", ProjectID: 3, SecondsInQueue: 1.5, ProjectJobsRunning: "+Inf"}, assigned.Payload.Info)
	assert.EqualValues(t, "1000", assigned.Payload.Image.Options.Kubernetes.User)
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, bytes.Repeat([]byte("x"), len(p))), nil }

func TestDefectivePayloadsCanBeReported(t *testing.T) {
	const head = `{"id":7,"token":"glcbt-1","runner_info":{"timeout":60},`
	for want, body := range map[string]io.Reader{
		"larger than 1 MiB": io.MultiReader(strings.NewReader(head+`"variables":[{"value":"`), endless{}),
		"was cut off":       io.MultiReader(strings.NewReader(head+`"ste`), iotest.ErrReader(errors.New("reset"))),
		"steps":             strings.NewReader(head + `"steps":"echo"}`),
	} {
		assigned, err := readAssignedJob(body, 1<<20)
		require.NoError(t, err)
		assert.ErrorContains(t, assigned.PayloadError, want)
		assert.Equal(t, &job.Payload{ID: 7, Token: "glcbt-1", Runner: job.RunnerInfo{TimeoutSeconds: 60}}, assigned.Payload)
	}
	_, err := ReadAssignedJob(strings.NewReader("<html>"))
	assert.ErrorContains(t, err, "no readable id and token")
}

func FuzzDecodePartial(f *testing.F) {
	f.Add([]byte(`"steps":[{"name":1}]}`))
	f.Add([]byte(`"variables":[{"key":"A`))
	f.Fuzz(func(t *testing.T, tail []byte) {
		data := append([]byte(`{"id":7,"token":"glcbt-1",`), tail...)
		payload := decodePartial(data)
		var keys map[string]json.RawMessage
		if json.Unmarshal(append([]byte("{"), tail...), &keys) == nil && keys["id"] == nil {
			assert.EqualValues(t, 7, payload.ID)
		}
		assert.Empty(t, payload.Variables)
	})
}
