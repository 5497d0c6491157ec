package planner

import (
	"encoding/json"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/version"
	"github.com/podrunner/gitlab-runner/featureflags"
)

func TestWholePlan(t *testing.T) {
	token := job.Variable{Key: "CI_JOB_TOKEN", Value: jobToken, Masked: true}
	in := input(t, `
		output_limit = 64
		environment = ["FF_MASK_ALL_DEFAULT_TOKENS=false", "PROXY=http://proxy"]
		pre_get_sources_script = "runner before"
		post_get_sources_script = "runner after"
		pre_build_script = "pre"
		post_build_script = "post"
		get_sources_timeout = "2m"
		clean_git_config = false`,
		token, public("GOPATH", "$CI_PROJECT_DIR/.go"), public("CACHE_FALLBACK_KEY", "last"), public("CI_DEBUG_TRACE", "true"))
	in.Server = plan.Server{URL: "https://gitlab.test", CA: "ca", Cert: "cert", Key: "key"}
	payload := in.Payload
	payload.AllowGitFetch = true
	payload.Features = job.Features{TraceSections: true, TokenMaskPrefixes: []string{"acme-"}}
	payload.Hooks = []job.Hook{{Name: hookAfterSources, Script: []string{"job after"}}, {Name: hookBeforeSources, Script: []string{"job before"}}}
	payload.Steps = []job.Step{
		{Name: "script", Script: []string{"make"}, When: job.OnSuccess},
		{Name: "release", Script: []string{"release-cli"}, When: job.OnSuccess},
		{Name: "after_script", Script: []string{"bye"}, When: job.Always, AllowFailure: true},
	}
	payload.Services = []job.Image{{Name: "postgres", Variables: job.Variables{public("HEALTHCHECK_TCP_PORT", "5432")}}}
	payload.Caches = []job.Cache{{Key: "go-$CI_CONCURRENT_ID", FallbackKeys: []string{"$CI_SERVER", "$UNSET"}, Paths: []string{"$GOPATH"}}, {Policy: "pull"}}
	payload.Artifacts = []job.Artifact{{Name: "$CI_JOB_NAME", Paths: []string{"out/"}}}
	payload.Dependencies = []job.Dependency{{ID: 6, Token: "earlier-token"}}

	out := planned(t, in)

	flags := featureflags.Set{}.Values()
	flags["FF_MASK_ALL_DEFAULT_TOKENS"] = false
	for name, on := range flags {
		assert.Equal(t, fmt.Sprint(on), out.Plan.Variables.Get(name), name)
	}
	got := *out.Plan
	got.Variables = slices.DeleteFunc(slices.Clone(got.Variables), func(v job.Variable) bool { return strings.HasPrefix(v.Key, "FF_") })
	assert.Equal(t, plan.Plan{
		JobID: 7, Token: jobToken, Deadline: taken.Add(10 * time.Minute), Timeout: 10 * time.Minute, Server: in.Server,
		UserAgent: version.UserAgent,
		Log: plan.Log{
			Masks: []string{jobToken, "earlier-token"}, TokenPrefixes: []string{"glpat-", "acme-"},
			Timestamps: true, Sections: true, Limit: 64 << 10,
		},
		Variables: job.Variables{
			public("CI_JOB_IMAGE", "alpine"),
			literal("CI_RUNNER_SHORT_TOKEN", "AbCdEfGhI"),
			hidden("PROXY", "http://proxy"),
			literal("CI_PROJECT_DIR", "/builds/group/app"),
			literal("CI_BUILDS_DIR", "/builds"),
			literal("CI_CONCURRENT_ID", "3"),
			literal("CI_CONCURRENT_PROJECT_ID", "1"),
			literal("CI_SERVER", "yes"),
			literal("CI_JOB_STATUS", "running"),
			literal("CI_JOB_TIMEOUT", "600"),
			{Key: "CI_SERVER_TLS_CA_FILE", Value: "ca", Public: true, File: true, Raw: true},
			{Key: "CI_SERVER_TLS_CERT_FILE", Value: "cert", Public: true, File: true, Raw: true},
			{Key: "CI_SERVER_TLS_KEY_FILE", Value: "key", File: true, Raw: true},
			token,
			public("GOPATH", "/builds/group/app/.go"),
			public("CACHE_FALLBACK_KEY", "last"),
			public("CI_DEBUG_TRACE", "true"),
			literal("CI_DISPOSABLE_ENVIRONMENT", "true"),
			literal("CI_RUNNER_VERSION", "19.3.0"),
			literal("CI_RUNNER_REVISION", "9cbf0074"),
			literal("CI_RUNNER_EXECUTABLE_ARCH", runtime.GOOS+"/"+runtime.GOARCH),
			literal("PODRUNNER_VERSION", version.Version),
			literal("RUNNER_TEMP_PROJECT_DIR", "/builds/group/app.tmp"),
		},
		Flags: flags, ProjectDir: "/builds/group/app", DebugTrace: true,
		ServicePorts: []plan.ServicePort{{Service: "postgres", Port: 5432}},
		Sources: plan.Sources{
			Git:    job.Git{RepoURL: "https://gitlab.test/group/app.git", Ref: "main"},
			Before: []string{"runner before", "job before"}, After: []string{"job after", "runner after"},
			AllowFetch: true, Timeout: 2 * time.Minute, SafeDirectory: true, CleanGitConfig: new(false),
		},
		Cache: plan.Cache{Dir: "/cache/group/app", Entries: []job.Cache{
			{Key: "go-3", FallbackKeys: []string{"yes", "last"}, Paths: []string{"$GOPATH"}},
			{Key: "unit/main", FallbackKeys: []string{"last"}, Policy: "pull"},
		}},
		Artifacts: plan.Artifacts{
			Dependencies: payload.Dependencies, Uploads: payload.Artifacts,
			UploadTimeout: time.Hour, ResponseHeaderTimeout: 10 * time.Minute,
		},
		Steps: []job.Step{
			{Name: "script", Script: []string{"pre", "make", "post"}, When: job.OnSuccess},
			{Name: "release", Script: []string{"pre", "release-cli", "post"}, When: job.OnSuccess},
		},
		AfterScript: []string{"bye"},
	}, got)
	assert.Equal(t, job.Ticket{
		ID: 7, Token: jobToken, Name: "unit", ProjectID: 42, Project: "group/app",
		Taken: taken, Timeout: 10 * time.Minute, Slot: in.Slot, DebugTrace: true,
	}, out.Spec.Ticket)
	assert.Empty(t, out.Warnings)
}

func TestTimeout(t *testing.T) {
	for seconds, want := range map[int64]time.Duration{0: 2 * time.Hour, -5: 2 * time.Hour, 1: time.Second, math.MaxInt64: (math.MaxInt32 - 1) * time.Second} {
		assert.Equal(t, want, Ticket(&job.Payload{Runner: job.RunnerInfo{TimeoutSeconds: seconds}}, taken, job.Slot{}).Timeout, seconds)
	}
}

func TestRefusals(t *testing.T) {
	for want, c := range map[string]struct {
		toml string
		edit func(*job.Payload)
	}{
		"PowerShell":                     {toml: `shell = "pwsh"`},
		`shell = "cmd" is not supported`: {toml: `shell = "cmd"`},
		"`run:` keyword":                 {edit: func(p *job.Payload) { p.Run = `[{"name":"a"}]` }},
		"the job has no image":           {edit: func(p *job.Payload) { p.Image.Name = "$UNSET" }},
		"50001 variables":                {edit: func(p *job.Payload) { p.Variables = make(job.Variables, maxVariables+1) }},
		"65 services":                    {edit: func(p *job.Payload) { p.Services = make([]job.Image, maxServices+1) }},
		`the file variable "../x"`:       {edit: func(p *job.Payload) { p.Variables = job.Variables{{Key: "../x", File: true}} }},
		`the secret ".."`:                {edit: func(p *job.Payload) { p.Secrets = map[string]job.Secret{"..": {}} }},
		"only gitlab-runner run can fetch": {edit: func(p *job.Payload) {
			p.Secrets = map[string]job.Secret{"KEY": {"azure_key_vault": json.RawMessage(`{}`)}}
		}},
		`HEALTHCHECK_TCP_PORT="65536"`: {edit: func(p *job.Payload) {
			p.Services = []job.Image{{Name: "db", Variables: job.Variables{public("HEALTHCHECK_TCP_PORT", "65536")}}}
		}},
		"expand to more than 64 MiB": {edit: func(p *job.Payload) {
			p.Variables = job.Variables{public("BIG", strings.Repeat("x", 8<<20))}
			for i := range 9 {
				p.Variables = append(p.Variables, public(fmt.Sprint("COPY", i), "$BIG"))
			}
		}},
	} {
		t.Run(want, func(t *testing.T) {
			in := input(t, c.toml)
			if c.edit != nil {
				c.edit(in.Payload)
			}
			refused(t, in, want)
		})
	}
}

func TestWarnings(t *testing.T) {
	in := input(t, "debug_trace_disabled = true",
		public("FF_CONCRETE", "1"), public("CI_DEBUG_TRACE", "true"), public("CI_DEBUG_SERVICES", "yes"), public("CACHE_FALLBACK_KEY", "main-protected/."))
	in.Payload.Hooks = []job.Hook{{Name: "post_build"}}
	in.Payload.Services = []job.Image{{Name: "$UNSET"}}
	in.Payload.Caches = []job.Cache{{Key: "a", Policy: "pul"}, {Key: "b"}}

	out := planned(t, in)

	require.Len(t, out.Warnings, 7)
	for i, start := range []string{
		"FF_CONCRETE is not supported", "CI_DEBUG_TRACE is ignored", `The service "$UNSET" is left out`, `CI_DEBUG_SERVICES="yes" is neither`,
		"hooks:post_build is not supported", `CACHE_FALLBACK_KEY="main-protected/." is not used`, `The cache "a" is not used`,
	} {
		assert.Contains(t, out.Warnings[i], start)
	}
	assert.False(t, out.Plan.DebugTrace || out.Spec.Ticket.DebugTrace || out.Spec.ServiceLogs)
	assert.Equal(t, []job.Cache{{Key: "b", FallbackKeys: []string{}}}, out.Plan.Cache.Entries)
}

func TestDockerOptionsAreNotDroppedInSilence(t *testing.T) {
	in := input(t, "")
	require.NoError(t, json.Unmarshal([]byte(`{
		"image": {"name": "alpine", "executor_opts": {"docker": {"user": 1000, "platform": "arm64"}}},
		"services": [{"name": "db", "executor_opts": {"docker": {}}}]
	}`), in.Payload))
	warnings := planned(t, in).Warnings
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0], "The docker: options of alpine (platform, user) have no effect")
}

func TestDebugServices(t *testing.T) {
	on := public("CI_DEBUG_SERVICES", "true")
	assert.True(t, planned(t, input(t, "", on)).Spec.ServiceLogs)
	assert.False(t, planned(t, input(t, "debug_trace_disabled = true", on)).Spec.ServiceLogs)
}

func TestMasks(t *testing.T) {
	in := input(t, "",
		job.Variable{Key: "KEY", Value: " shadowed-value\n", Masked: true},
		job.Variable{Key: "KEY", Value: "pa$$word-$CI_SERVER", Masked: true},
		job.Variable{Key: "EMPTY", Masked: true},
		public("KUBERNETES_BEARER_TOKEN", "bearer"))
	in.Payload.Credentials = []job.Credential{{Password: jobToken}, {Password: "registry"}}

	unplanned := Log(in.Runner, in.Payload)

	assert.Equal(t, []string{"pa$$word-$CI_SERVER", jobToken, "shadowed-value", "registry", "bearer"}, unplanned.Masks)
	assert.Subset(t, unplanned.TokenPrefixes, []string{"glpat-", "glrt-", "glcbt-", "_gitlab_session="})
	assert.ElementsMatch(t, append(unplanned.Masks, "pa$word-yes"), planned(t, in).Plan.Log.Masks)
}

func TestSampleRunsInTheDefaultImage(t *testing.T) {
	in := input(t, "[runners.kubernetes]\nimage = \"$IMAGE\"")
	in.Payload = Sample(job.Variables{public("IMAGE", "debian"), public("CI_JOB_ID", "9")}, time.Minute)

	out := planned(t, in)

	assert.Equal(t, "debian", out.Spec.Build.Image.Name)
	assert.Equal(t, "9", out.Plan.Variables.Get("CI_JOB_ID"))
	assert.Equal(t, time.Minute, out.Plan.Timeout)
	assert.Empty(t, out.Warnings)
}

func BenchmarkBuild(b *testing.B) {
	in := input(b, "")
	for i := range 200 {
		in.Payload.Variables = append(in.Payload.Variables, job.Variable{Key: fmt.Sprint("V", i), Value: fmt.Sprint("$CI_PROJECT_DIR/", i), Public: i%4 > 0})
	}
	for b.Loop() {
		_, err := Build(b.Context(), in)
		require.NoError(b, err)
	}
}

func TestWarningsAreBounded(t *testing.T) {
	in := input(t, "")
	in.Payload.Hooks = make([]job.Hook, 1000)
	warnings := planned(t, in).Warnings
	require.Len(t, warnings, maxWarnings+1)
	assert.Equal(t, moreWarnings, warnings[maxWarnings])
}
