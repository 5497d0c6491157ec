package artifacts

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/version"
	"github.com/podrunner/gitlab-runner/helpers/inputs"
	"github.com/podrunner/gitlab-runner/helpers/transfer"
	"github.com/podrunner/gitlab-runner/test/gitlab"
	"github.com/podrunner/gitlab-runner/test/stagetest"
)

// running is a job that GitLab has handed out.
type running struct {
	*stagetest.Job
	record *gitlab.Job
}

func start(t *testing.T, server *gitlab.Server, variables ...string) running {
	j := running{stagetest.New(t, variables...), server.Take(gitlab.JobSpec{})}
	j.Plan.JobID, j.Plan.Token = j.record.ID, j.record.Token
	j.Plan.Server = plan.Server{URL: server.URL + "/", CA: string(server.CA), Cert: string(server.ClientCert), Key: string(server.ClientKey)}
	j.Plan.Flags["FF_USE_DIRECT_DOWNLOAD"] = true
	return j
}

func (j running) upload(t *testing.T, artifacts ...job.Artifact) error {
	j.Plan.Artifacts.Uploads = artifacts
	return Upload(t.Context(), j.Job.Job, true)
}

func (j running) download(t *testing.T, from ...running) error {
	for _, earlier := range from {
		j.Plan.Artifacts.Dependencies = append(j.Plan.Artifacts.Dependencies, earlier.record.AsDependency(j.record.Payload()))
	}
	queue := inputs.NewQueue(j.Job.Job)
	defer queue.Close()
	return queue.Add(t.Context(), Downloads).Finish(t.Context())
}

func zipOf(paths ...string) job.Artifact {
	return job.Artifact{Type: "archive", Format: "zip", Paths: paths}
}

// built is a job that has uploaded one file.
func built(t *testing.T, server *gitlab.Server, content string) running {
	j := start(t, server)
	j.Write("file", content)
	require.NoError(t, j.upload(t, zipOf("file")))
	return j
}

// virtually runs a test on a virtual clock, with jobs that reach GitLab through memory.
func virtually(t *testing.T, test func(t *testing.T, server *gitlab.Server, start func(variables ...string) running)) {
	synctest.Test(t, func(t *testing.T) {
		server := gitlab.Start(t, gitlab.Options{InMemory: true})
		transport := &http.Transport{DialContext: server.Dial, DisableKeepAlives: true}
		test(t, server, func(variables ...string) running {
			j := start(t, server, variables...)
			j.Plan.Server.URL, j.Runner = plan.RunnerURL, transport
			j.Write("file", "content")
			return j
		})
	})
}

func TestArtifactsPassBetweenJobs(t *testing.T) {
	server := gitlab.Start(t, gitlab.Options{TLS: true, ClientCerts: true})
	first := start(t, server, "DIR=out", "REF=topic/a \"b\"\n")
	first.Write("out/app", "first").Write("out/app.o", "").Write("file", "old").Write("a.xml", "<a/>").Write("b.xml", "<b/>").Write("sast.json", "{}")
	require.NoError(t, first.upload(t,
		job.Artifact{Type: "archive", Format: "zip", Name: "$REF", Paths: []string{"$DIR/", "file"}, Exclude: []string{"$DIR/**/*.o"}, ExpireIn: "1 week & a day"},
		job.Artifact{Type: "junit", Format: "gzip", Name: "junit.xml", Paths: []string{"*.xml"}},
		job.Artifact{Type: "sast", Format: "raw", Name: "gl-sast-report.json", Paths: []string{"sast.json"}},
		job.Artifact{Type: "dotenv", Format: "gzip", Paths: []string{"missing.env"}},
	))

	assert.Equal(t, `a "b"_.zip`, first.record.Artifact("archive").Name)
	assert.Equal(t, "1 week & a day", first.record.Artifact("archive").ExpireIn)
	assert.Equal(t, gitlab.Artifact{Name: "gl-sast-report.json", Format: "raw", Data: []byte("{}")}, first.record.Artifact("sast"))
	assert.Equal(t, "junit.xml.gz", first.record.Artifact("junit").Name)
	members, err := gzip.NewReader(bytes.NewReader(first.record.Artifact("junit").Data))
	require.NoError(t, err)
	reports, err := io.ReadAll(members)
	require.NoError(t, err)
	assert.Equal(t, "<a/><b/>", string(reports))
	assert.Equal(t, 3, server.Calls(gitlab.UploadArtifact))
	assert.Contains(t, first.Output(), "missing.env: no matching files")

	last := start(t, server)
	require.NoError(t, last.download(t, first, start(t, server), built(t, server, "new")))
	assert.Equal(t, map[string]string{"out/app": "first", "file": "new"}, last.Files())
	for _, route := range []gitlab.Route{gitlab.UploadArtifact, gitlab.DownloadArtifact} {
		assert.Equal(t, version.UserAgent, server.UserAgent(route))
	}
}

func TestWhatIsDue(t *testing.T) {
	paths := []string{"x"}
	p := &plan.Plan{Artifacts: plan.Artifacts{Uploads: []job.Artifact{
		{Name: "default", Paths: paths}, {Name: "failure", Paths: paths, When: job.OnFailure},
		{Name: "always", Untracked: true, When: job.Always}, {Name: "nothing", When: job.Always},
	}}}
	uploads := p.Artifacts.Uploads
	assert.Equal(t, []job.Artifact{uploads[0], uploads[2]}, due(p, true))
	assert.Equal(t, uploads[1:3], due(p, false))
	assert.True(t, PendingUpload(p, true))
	p.Artifacts.Uploads = uploads[:1]
	assert.False(t, PendingUpload(p, false))

	p.Artifacts.Dependencies = []job.Dependency{{ID: 1}}
	assert.False(t, PendingDownload(p))
	p.Artifacts.Dependencies[0].File = &job.ArtifactFile{Name: "artifacts.zip"}
	assert.True(t, PendingDownload(p))
}

func TestTransfersOutlastAnOutage(t *testing.T) {
	virtually(t, func(t *testing.T, server *gitlab.Server, start func(...string) running) {
		outage := func() {
			server.Outage(true)
			time.AfterFunc(4*time.Minute, func() { server.Outage(false) })
		}
		first, second := start(), start()
		first.Write("file", "first")
		outage()
		require.NoError(t, first.upload(t, zipOf("file")))
		outage()
		require.NoError(t, second.download(t, first))
		assert.Equal(t, map[string]string{"file": "first"}, second.Files())
		assert.Contains(t, first.Output(), "502 Bad Gateway")
		assert.Contains(t, second.Output(), "502 Bad Gateway")
	})
}

func TestAnUploadWhoseAnswerIsLost(t *testing.T) {
	for _, changed := range []bool{false, true} {
		virtually(t, func(t *testing.T, server *gitlab.Server, start func(...string) running) {
			j := start()
			server.Inject(gitlab.Fault{Route: gitlab.UploadArtifact, LoseAnswer: true})
			time.AfterFunc(time.Millisecond, func() {
				if j.Write("other", ""); changed {
					j.Write("file", "changed between the tries")
				}
			})
			require.NoError(t, j.upload(t, zipOf(".")))
			assert.Equal(t, 2, server.Calls(gitlab.UploadArtifact))
			assert.Equal(t, changed, strings.Contains(j.Output(), "an earlier try"), "the same files give the same bytes")

			next := start()
			require.NoError(t, next.download(t, j))
			assert.Equal(t, map[string]string{"file": "content"}, next.Files())
			assert.ErrorContains(t, j.upload(t, zipOf(".")), "already exists", "no try of this upload was stored")
		})
	}
}

func TestA500IsOutlastedForAMinuteWithFewTries(t *testing.T) {
	for lasting, fails := range map[time.Duration]bool{time.Minute: false, time.Hour: true} {
		virtually(t, func(t *testing.T, server *gitlab.Server, start func(...string) running) {
			began := time.Now()
			server.Inject(gitlab.Fault{Route: gitlab.UploadArtifact, Status: http.StatusInternalServerError, For: lasting})
			assert.Equal(t, fails, start().upload(t, zipOf("file")) != nil)
			assert.Equal(t, 5, server.Calls(gitlab.UploadArtifact))
			assert.Equal(t, 70*time.Second, time.Since(began))
		})
	}
}

func TestALargeArchiveIsSentAgainOnlyAFewTimes(t *testing.T) {
	for size, want := range map[int64]int{largeTry - 1: 100, largeTry: 2 + len(largePauses)} {
		s, tries := &sender{size: size, whole: true}, 1
		for tries < 100 && transfer.MayPass(s.judge(&transfer.StatusError{Code: http.StatusGatewayTimeout})) {
			tries++
		}
		assert.Equal(t, want, tries)
	}
}

func TestAnUploadNeedsNoRoomAndStoresNoPart(t *testing.T) {
	server := gitlab.Start(t, gitlab.Options{})
	j := start(t, server, "ARCHIVER_STAGING_DIR=/dev/null/nowhere")
	j.Write("a.xml", "<a/>")
	require.NoError(t, os.WriteFile(j.Home+"/own", []byte("the helper's"), 0o600))
	require.NoError(t, os.Symlink(j.Home+"/own", j.Plan.ProjectDir+"/b.xml"))
	if runtime.GOOS == "linux" {
		assert.ErrorContains(t, j.upload(t, job.Artifact{Type: "junit", Format: "gzip", Paths: []string{"*.xml"}}), "helper's own files")
		assert.Empty(t, j.record.Artifact("junit").Data)
		assert.NotContains(t, j.Output(), "Trying again")
	}
	require.NoError(t, j.upload(t, zipOf("a.xml")))
}

func TestARefusalThatComesBeforeTheWholeArchive(t *testing.T) {
	calls := 0
	early := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		calls++
		w.WriteHeader(http.StatusRequestEntityTooLarge)
	}))
	j := start(t, gitlab.Start(t, gitlab.Options{}), "ARTIFACT_COMPRESSION_LEVEL=fastest")
	j.Write("file", "").Plan.Server.URL = early.URL
	require.NoError(t, os.Truncate(j.Plan.ProjectDir+"/file", 1<<30))
	assert.ErrorContains(t, j.upload(t, zipOf("file")), "is too large")
	early.Close()
	assert.Equal(t, 1, calls)
}

func TestADownloadThatEndsEarlyWithNoError(t *testing.T) {
	virtually(t, func(t *testing.T, server *gitlab.Server, start func(...string) running) {
		first := start()
		require.NoError(t, first.upload(t, zipOf("file")))
		cut := gitlab.Fault{Route: gitlab.DownloadArtifact, Status: http.StatusOK, Body: string(first.record.Artifact("archive").Data[:50]), Times: 2}
		server.Inject(cut)
		require.NoError(t, start().download(t, first))
		cut.Times = 99
		server.Inject(cut)
		assert.ErrorContains(t, start().download(t, first), "only 50 of the archive's")
		assert.Equal(t, 3+5, server.Calls(gitlab.DownloadArtifact))
	})
}

func TestAttemptsAtADownloadPause(t *testing.T) {
	virtually(t, func(t *testing.T, server *gitlab.Server, start func(...string) running) {
		first, second, began := start(), start("ARTIFACT_DOWNLOAD_ATTEMPTS=3"), time.Now()
		require.NoError(t, first.upload(t, zipOf("file")))
		second.Plan.Flags["FF_USE_EXPONENTIAL_BACKOFF_STAGE_RETRY"] = true
		server.Inject(gitlab.Fault{Route: gitlab.DownloadArtifact, Status: http.StatusNotFound, Times: 2})
		require.NoError(t, second.download(t, first))
		assert.Equal(t, 15*time.Second, time.Since(began))
	})
}

func TestARefusedUploadFailsTheJobButNotTheReports(t *testing.T) {
	for status, want := range map[int]struct {
		tries   int
		message string
	}{
		400: {3, "400 Bad Request"}, 403: {1, "403 Forbidden"}, 405: {1, "turned off"}, 413: {1, "have the maximum artifacts size raised"},
	} {
		virtually(t, func(t *testing.T, server *gitlab.Server, start func(...string) running) {
			j := start()
			server.Inject(gitlab.Fault{Route: gitlab.UploadArtifact, Status: status, Times: want.tries})
			failure := job.AsFailure(j.upload(t, zipOf("file"), job.Artifact{Type: "junit", Format: "gzip", Paths: []string{"file"}}))
			require.NotNil(t, failure, status)
			assert.Equal(t, job.ScriptFailure, failure.Reason)
			assert.Contains(t, failure.Message, want.message)
			assert.Equal(t, want.tries+1, server.Calls(gitlab.UploadArtifact))
			assert.NotEmpty(t, j.record.Artifact("junit").Data)
			assert.NotContains(t, j.Output(), j.Plan.Token)
		})
	}
}

func TestDeadlinesEndAnUpload(t *testing.T) {
	virtually(t, func(t *testing.T, server *gitlab.Server, start func(...string) running) {
		j := start()
		server.Outage(true)
		j.Plan.Artifacts.UploadTimeout = time.Minute
		assert.ErrorContains(t, j.upload(t, zipOf("file")), "upload_timeout of 1m0s has passed")

		cause := job.Failf(job.Timeout, "too long")
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Second, cause)
		defer cancel()
		assert.Equal(t, cause, Upload(ctx, j.Job.Job, true))
	})
}

func TestAnUploadMovesToTheSiteThatGitLabNames(t *testing.T) {
	primary := gitlab.Start(t, gitlab.Options{})
	redirect := http.RedirectHandler(primary.URL+"/elsewhere", http.StatusTemporaryRedirect)
	secondary := httptest.NewServer(redirect)
	defer secondary.Close()
	j := start(t, primary)
	j.Write("file", "content").Plan.Server.URL = secondary.URL
	require.NoError(t, j.upload(t, zipOf("file")))
	assert.NotEmpty(t, j.record.Artifact("archive").Data)

	secure := gitlab.Start(t, gitlab.Options{TLS: true})
	secure.Inject(gitlab.Fault{Route: gitlab.UploadArtifact, Status: http.StatusTemporaryRedirect, Header: map[string]string{"Location": primary.URL}})
	j = start(t, secure)
	j.Write("file", "content")
	assert.ErrorContains(t, j.upload(t, zipOf("file")), "would send the job's token unencrypted")
	assert.Equal(t, 1, primary.Calls(gitlab.UploadArtifact))
}

func TestDownloadsTryTheStoreFirst(t *testing.T) {
	server := gitlab.Start(t, gitlab.Options{RedirectArtifacts: true}) // It fails the test if the store is sent a token.
	first := built(t, server, "content")
	download := func(variables ...string) (storeCalls int) {
		j, before := start(t, server, variables...), server.Calls(gitlab.Storage)
		require.NoError(t, j.download(t, first))
		assert.Equal(t, first.Files(), j.Files())
		assert.NotContains(t, j.Output(), "Signature")
		return server.Calls(gitlab.Storage) - before
	}
	assert.Equal(t, 1, download())
	assert.Equal(t, 0, download("FF_USE_DIRECT_DOWNLOAD=false"))
	server.Inject(gitlab.Fault{Route: gitlab.Storage, Status: http.StatusForbidden, Times: 9})
	assert.Equal(t, 1, download(), "the second try goes through GitLab")
}

func TestAFailedDownloadFailsTheJob(t *testing.T) {
	server := gitlab.Start(t, gitlab.Options{})
	first := built(t, server, "content")

	server.Inject(gitlab.Fault{Route: gitlab.DownloadArtifact, Status: http.StatusNotFound})
	failure := job.AsFailure(start(t, server).download(t, first))
	require.NotNil(t, failure)
	assert.Equal(t, job.ScriptFailure, failure.Reason)
	assert.Contains(t, failure.Message, "may have expired")
	assert.Equal(t, 1, server.Calls(gitlab.DownloadArtifact))

	first.record.SetArchive([]byte("<html>"))
	assert.ErrorContains(t, start(t, server, "ARTIFACT_DOWNLOAD_ATTEMPTS=3").download(t, first), "the archive is damaged")
	assert.Equal(t, 4, server.Calls(gitlab.DownloadArtifact))
}

func TestProvenance(t *testing.T) {
	server := gitlab.Start(t, gitlab.Options{})
	first := start(t, server, "RUNNER_GENERATE_ARTIFACTS_METADATA=true", "SLSA_PROVENANCE_SCHEMA_VERSION=v9", "CI_RUNNER_ID=7", "CI_JOB_NAME=build", "PASSWORD=hush")
	first.Plan.Sources.Git = job.Git{RepoURL: "https://gitlab.invalid/group/app.git", SHA: "abc"}
	first.Write("out/app", "abc")
	require.NoError(t, first.upload(t, zipOf("out")))
	assert.Contains(t, first.Output(), `"v9" is not supported`)

	second := start(t, server)
	require.NoError(t, second.download(t, first))
	text := second.Files()["artifacts-metadata.json"]
	var s statement
	require.NoError(t, json.Unmarshal([]byte(text), &s))
	assert.Equal(t, []resource{{Name: "out/app", Digest: map[string]string{"sha256": "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"}}}, s.Subject)
	assert.Equal(t, "https://gitlab.invalid/group/app/-/runners/7", s.Predicate.RunDetails.Builder.ID)
	assert.Equal(t, "build", s.Predicate.BuildDefinition.ExternalParameters["entryPoint"])
	assert.Contains(t, text, `"PASSWORD": ""`)
	assert.NotContains(t, text, "hush")
	assert.Equal(t, map[string]string{"out/app": "abc"}, first.Files(), "the project is left as it was")
}
