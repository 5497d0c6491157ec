//go:build linux

package git

import (
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/test/gitlab"
	"github.com/podrunner/gitlab-runner/test/stagetest"
)

func TestDiagnose(t *testing.T) {
	for said, want := range map[string]fault{
		"fatal: unable to access 'https://h/a.git/': The requested URL returned error: 500":                            outage,
		"fatal: unable to access 'https://h/a.git/': The requested URL returned error: 524":                            outage,
		"fatal: unable to access 'https://h/a.git/': CONNECT tunnel failed, response 503":                              outage,
		"fatal: unable to access 'https://h/a.git/': Could not resolve host: h":                                        outage,
		"fatal: remote error: GitLab is currently unable to handle this request due to load.":                          outage,
		"error: 512 bytes of body are still expected\nfatal: early EOF":                                                outage,
		"remote: fatal: Out of memory, malloc failed\nfatal: protocol error: bad pack header":                          outage,
		"batch response: Fatal error: Server error: https://h/a.git/info/lfs/objects/batch":                            outage,
		"error: RPC failed; HTTP 403 curl 22\nfatal: the remote end hung up unexpectedly":                              refusal,
		"remote: The project you were looking for could not be found.\nfatal: repository 'https://h/a.git/' not found": refusal,
		"fatal: remote error: upload-pack: not our ref 1111":                                                           refusal,
		"fatal: unable to access 'https://h/a.git/': SSL certificate problem: self-signed certificate":                 untrusted,
		"fatal: unable to access 'https://h/a.git/': gnutls_handshake() failed: Certificate is required":               untrusted,
		"error: index-pack died of signal 9\nfatal: early EOF":                                                         noMemory,
		"fatal: write error: No space left on device\nfetch-pack: unexpected disconnect":                               noRoom,
		"warning: unable to access '/root/.config/git/ignore': Permission denied\nfatal: bad object HEAD":              unknown,
		"fatal: could not resolve HEAD": unknown,
	} {
		assert.Equal(t, want, diagnose(128, said), said)
	}
	assert.Equal(t, noMemory, diagnose(killedExitCode, ""))
}

func TestOutagesAreWaitedOut(t *testing.T) {
	var requests, posts atomic.Int32
	c := newProject(t, gitlab.Options{}).job("FF_USE_GITALY_CORRELATION_ID=true")
	c.behind(func(w http.ResponseWriter, r *http.Request) bool {
		assert.Equal(t, "job-"+c.plan.Variables.Get("CI_JOB_ID"), r.Header.Get("X-Gitaly-Correlation-ID"))
		assert.Equal(t, c.plan.UserAgent, r.UserAgent())
		switch request := requests.Add(1); {
		case request == 1:
			panic(http.ErrAbortHandler)
		case request == 2:
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.Method == http.MethodPost && posts.Add(1) == 2:
			w.WriteHeader(http.StatusInternalServerError)
		default:
			return false
		}
		return true
	})
	assert.Equal(t, "README", c.get().files())
	assert.Equal(t, 3, strings.Count(c.log.String(), "Trying again"))
}

func TestPatienceOutlastsAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, err := New(stagetest.New(t).Job, "")
		require.NoError(t, err)
		for length, passes := range map[time.Duration]bool{80 * time.Second: true, 2 * time.Minute: false} {
			end := time.Now().Add(length)
			err := s.persist(t.Context(), func() error {
				if time.Now().Before(end) {
					return failed("git fetch", 128, outage)
				}
				return nil
			})
			assert.Equal(t, passes, err == nil, length)
		}
	})
}

func TestLastingOutageIsThePlatformsFaultAndKeepsTheCheckout(t *testing.T) {
	c := usedProject(t).job()
	// Bound and not listening, so the port is ours and refuses.
	conn, err := net.Dial("tcp", strings.TrimPrefix(c.gitlab.URL, "http://"))
	require.NoError(t, err)
	defer conn.Close()
	c.plan.Sources.Git.RepoURL, c.patience = "http://"+conn.LocalAddr().String()+"/app.git", 0
	assert.Equal(t, job.Failf(job.SystemFailure, "git fetch: exit code 128: the server kept failing, or could not be reached"), job.AsFailure(c.try(t.Context())))
	assert.Equal(t, "README", c.files())
}

func TestRefusalIsNotRetriedAndKeepsTheCheckout(t *testing.T) {
	c := usedProject(t).withHTTP().job()
	c.plan.Token = "expired"
	assert.Equal(t, &job.Failure{Reason: job.ScriptFailure, ExitCode: 128, Message: "git fetch: exit code 128"}, job.AsFailure(c.try(t.Context())))
	assert.NotContains(t, c.log.String(), "WARNING")
	assert.Equal(t, "README", c.files())
}

// Git fetches the files of a partial clone when it first needs them.
func TestOutageAfterTheFetchOfASparseAndPartialClone(t *testing.T) {
	p := newProject(t, gitlab.Options{})
	p.gitlab.Commit("app", map[string]string{"api/a": "a", "web/b": "b", "web/.gitattributes": "*.txt text\n"})
	// The first git to connect is the fetch, the second the checkout, and the third the search for LFS files.
	for failing, step := range map[int32]string{2: "git checkout", 3: "git grep"} {
		var connections atomic.Int32
		c := p.job("GIT_STRATEGY=clone", "GIT_FETCH_EXTRA_FLAGS=--filter=blob:none").before(sparseAPI...)
		c.behind(func(w http.ResponseWriter, r *http.Request) bool {
			if r.Header.Get("Authorization") != "" || connections.Add(1) != failing {
				return false
			}
			w.WriteHeader(http.StatusBadGateway)
			return true
		})
		assert.Equal(t, "api/a", c.get().files(), step)
		assert.Equal(t, 1, strings.Count(c.log.String(), "Trying again"), "%s\n%s", step, &c.log)
	}
	c := p.job().get()
	assert.Equal(t, "api/a web/.gitattributes web/b", c.files(), "the next job has all files")
	assert.NotContains(t, c.log.String(), "afresh")
}
