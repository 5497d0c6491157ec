package gitlab

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
)

// send makes a call as "METHOD path", with header names and values in turn.
func send(t *testing.T, s *Server, call, body string, header ...string) {
	t.Helper()
	method, path, _ := strings.Cut(call, " ")
	request, err := http.NewRequestWithContext(t.Context(), method, s.URL+path, strings.NewReader(body))
	require.NoError(t, err)
	request.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
}

// Other tests rely on the stand-in to notice these, so each must be seen to fire.
func TestMistakesAreBreaches(t *testing.T) {
	s := Start(t, Options{RedirectArtifacts: true})
	var j *Job
	patch := func(bounds, text string) {
		send(t, s, fmt.Sprintf("PATCH /api/v4/jobs/%d/trace", j.ID), text, "JOB-TOKEN", j.Token, "Content-Range", bounds)
	}
	put := func(fields string) {
		send(t, s, fmt.Sprintf("PUT /api/v4/jobs/%d", j.ID), fmt.Sprintf(`{"token":%q,%s}`, j.Token, fields), "JOB-TOKEN", j.Token)
	}
	asRunner := func(path, fields string) {
		send(t, s, "POST /api/v4/"+path, fmt.Sprintf(`{"token":%q,%s}`, RunnerToken, fields), "RUNNER-TOKEN", RunnerToken)
	}
	const success = `"state":"success"`
	for want, mistake := range map[string]func(){
		"not FIRST-LAST":     func() { patch("bytes 0-1/*", "ab") },
		"does not fit":       func() { patch("0-2", "ab") },
		"other bytes":        func() { patch("0-1", "ab"); patch("0-1", "cd") },
		"not UTF-8":          func() { patch("0-0", "\xff"); put(success) },
		"this line has none": func() { patch("0-35", "2026-03-04T09:15:02.000417Z 01O a\nb\n"); put(success) },
		"checksum":           func() { put(success + `,"checksum":"crc32:00000001"`) },
		"final size":         func() { put(success + `,"output":{"bytesize":1}`) },
		"was not offered":    func() { put(`"state":"failed","failure_reason":"job_canceled"`) },
		"is unknown":         func() { put(`"state":"canceled"`) },
		"token is missing":   func() { send(t, s, "POST /api/v4/jobs/request", "{}", "RUNNER-TOKEN", RunnerToken) },
		"had no features":    func() { asRunner("runners/verify", `"system_id":"a"`) },
		"header JOB-TOKEN": func() {
			send(t, s, fmt.Sprintf("PUT /api/v4/jobs/%d", j.ID), `{"state":"running","token":"`+j.Token+`"}`)
		},
		"header RUNNER-TOKEN": func() { send(t, s, "DELETE /api/v4/runners/managers", `{"system_id":"b","token":"`+RunnerToken+`"}`) },
		"calls in a minute": func() {
			for range callsPerMinute + 1 {
				put(`"state":"running"`)
			}
		},
		"vault_secrets": func() {
			s.Queue(JobSpec{Edit: func(p *job.Payload) { p.Secrets = map[string]job.Secret{"A": {}} }})
			asRunner("jobs/request", `"info":{"features":{"cache":true}}`)
		},
		"no good as zip": func() {
			send(t, s, fmt.Sprintf("POST /api/v4/jobs/%d/artifacts", j.ID),
				"--b\r\nContent-Disposition: form-data; name=file; filename=a.zip\r\n\r\ntext\r\n--b--\r\n",
				"JOB-TOKEN", j.Token, "Content-Type", "multipart/form-data; boundary=b")
		},
		"sent to object storage": func() {
			j.SetArchive([]byte("zip"))
			send(t, s, fmt.Sprintf("GET /api/v4/jobs/%d/artifacts?direct_download=true", j.ID), "", "JOB-TOKEN", j.Token)
		},
	} {
		j = s.Take(JobSpec{})
		mistake()
		if breaches := s.TakeBreaches(); assert.Len(t, breaches, 1, want) {
			assert.Contains(t, breaches[0], want)
		}
	}
}

func TestGitNeedsALiveJobToken(t *testing.T) {
	s := Start(t, Options{})
	j := s.Take(JobSpec{Checkout: true})
	s.Commit("app", map[string]string{"README": "second\n"})
	dir := t.TempDir()
	git := func(args ...string) error {
		command := exec.CommandContext(t.Context(), "git", args...)
		command.Dir, command.Env = dir, gitEnvironment("GIT_TERMINAL_PROMPT=0")
		return command.Run()
	}
	source := j.Payload().Git
	fetch := append([]string{"fetch", "--depth=1", source.RepoURL}, source.Refspecs...)
	require.NoError(t, git("init"))
	require.NoError(t, git(fetch...))
	require.NoError(t, git("checkout", source.SHA))
	readme, err := os.ReadFile(filepath.Join(dir, "README"))
	require.NoError(t, err)
	assert.Equal(t, "first\n", string(readme))

	j.Drop()
	assert.Error(t, git(fetch...))
}

func TestLogAndMarks(t *testing.T) {
	s := Start(t, Options{})
	j := s.Take(JobSpec{})
	const at = "2026-03-04T09:15:02.000417Z "
	j.trace = []byte(at + "00O section_start:1:step\r\x1b[0K\x1b[36;1mHeading\x1b[0;m\n" + at + "01O par\n" + at + "01O+tial\n")
	assert.Equal(t, []string{"Heading", "partial"}, j.Lines())

	s.Outage(true)
	send(t, s, fmt.Sprintf("GET /mark/%d/start", j.ID), "")
	assert.Equal(t, []string{"start"}, j.Reached(t, "start").Marks())
	j.Drop()
	assert.ErrorContains(t, j.Await(t.Context(), "end"), "ended as canceled")
}
