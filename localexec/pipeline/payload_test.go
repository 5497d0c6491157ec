package pipeline

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/planner"
)

const everyKeyword = `
before_script: [setup]
default:
  image: unused
  after_script: cleanup
  timeout: 1h 30m
  hooks: {pre_get_sources_script: [hook]}
.steps: &steps [one, [two]]
.more: {script: [three]}
job:
  stage: build
  script: [*steps, !reference [.more, script], "true"]
  inputs: {count: {type: number, default: 5}, mode: {default: fast}}
  image: {name: golang, entrypoint: [""], pull_policy: never, kubernetes: {user: 1001}}
  services: [redis, {name: postgres, alias: db, command: [run, "5"], variables: {USER: me}}]
  artifacts:
    paths: [out/]
    exclude: ["**/*.o"]
    when: always
    reports: {dotenv: build.env, junit: report.xml}
  cache:
    - {paths: [a]}
    - {key: $KEY, fallback_keys: [old], untracked: true, policy: pull, unprotect: true}
    - {key: {files: [absent.lock], prefix: go}, paths: [b], when: always}
`

func TestPayload(t *testing.T) {
	got := scenario{yaml: everyKeyword, event: Event{Commit: Commit{SHA: "abc"}}}.payload(t, "job")
	got.Variables = nil

	want := &job.Payload{
		ID: 7, Token: "the-token",
		Info:   job.Info{Name: "job", Stage: "build", ProjectID: got.Info.ProjectID, ProjectName: "app"},
		Git:    job.Git{RepoURL: "https://gitlab.example.com/group/app.git", Ref: "main", RefType: "branch", SHA: "abc", BeforeSHA: noSHA},
		Runner: job.RunnerInfo{TimeoutSeconds: 5400},
		Inputs: []job.Input{{Key: "count"}, {Key: "mode"}},
		Steps: []job.Step{
			{Name: "script", Script: []string{"setup", "one", "two", "three", "true"}, When: job.OnSuccess},
			{Name: "after_script", Script: []string{"cleanup"}, When: job.Always, AllowFailure: true},
		},
		Hooks: []job.Hook{{Name: "pre_get_sources_script", Script: []string{"hook"}}},
		Image: job.Image{Name: "golang", Entrypoint: []string{""}, PullPolicies: []string{"never"}},
		Services: []job.Image{
			{Name: "redis"},
			{Name: "postgres", Alias: "db", Command: []string{"run", "5"}, Variables: job.Variables{{Key: "USER", Value: "me", Public: true}}},
		},
		Artifacts: []job.Artifact{
			{Type: "archive", Format: "zip", Paths: []string{"out/"}, Exclude: []string{"**/*.o"}, When: job.Always},
			{Type: "dotenv", Format: "gzip", Name: "dotenv", Paths: []string{"build.env"}, When: job.Always},
			{Type: "junit", Format: "zip", Name: "junit", Paths: []string{"report.xml"}, When: job.Always},
		},
		Caches: []job.Cache{
			{Key: "default-protected", Paths: []string{"a"}, Policy: "pull-push", When: job.OnSuccess},
			{Key: "$KEY-non_protected", FallbackKeys: []string{"old-non_protected"}, Untracked: true, Policy: "pull", When: job.OnSuccess},
			{Key: "go-default-protected", Paths: []string{"b"}, Policy: "pull-push", When: job.Always},
		},
	}
	want.Image.Options.Kubernetes.User = "1001"
	want.Inputs[0].Value.Type, want.Inputs[0].Value.Content = "number", []byte("5")
	want.Inputs[1].Value.Type, want.Inputs[1].Value.Content = "string", []byte(`"fast"`)
	assert.Equal(t, want, got)
}

func TestInheritingSomeDefaults(t *testing.T) {
	payload := scenario{yaml: `
default: {image: a, services: [b], before_script: c, cache: {paths: [d]}}
variables: {KEPT: a, DROPPED: b}
job: {script: x, cache: [], inherit: {default: [image, cache], variables: [KEPT]}}`}.payload(t, "job")
	assert.Equal(t, "a", payload.Image.Name)
	assert.Empty(t, payload.Services)
	assert.Empty(t, payload.Caches)
	assert.Equal(t, []string{"x"}, payload.Steps[0].Script)
	assert.Equal(t, "a|", payload.Variables.Get("KEPT")+"|"+payload.Variables.Get("DROPPED"))
}

func TestAJobForPagesUploadsItsFolder(t *testing.T) {
	for name, c := range map[string]struct {
		job, keywords string
		paths         []string
	}{
		"by its name": {"pages", "", []string{"public"}},
		"turned off":  {"pages", "pages: false, artifacts: {paths: [a]}", []string{"a"}},
		"by keyword":  {"site", "pages: {publish: dist}, artifacts: {paths: [a]}", []string{"a", "dist"}},
		"named twice": {"site", "pages: true, artifacts: {paths: [public]}", []string{"public"}},
	} {
		payload := scenario{yaml: c.job + ": {script: x, " + c.keywords + "}"}.payload(t, c.job)
		require.Len(t, payload.Artifacts, 1, name)
		assert.Equal(t, c.paths, payload.Artifacts[0].Paths, name)
	}
}

func TestAMatrixJobReplacesAnEarlierOneOfItsName(t *testing.T) {
	variables := scenario{yaml: "a: {script: x, parallel: {matrix: [OLD: b, NEW: b]}}"}.payload(t, "a: [b]").Variables
	assert.Equal(t, "|b", variables.Get("OLD")+"|"+variables.Get("NEW"))
}

func TestACacheKeyFollowsItsFiles(t *testing.T) {
	key := func(lock, other string) string {
		s := scenario{yaml: "a: {script: x, cache: {key: {files: ['**/*.lock']}, paths: [b]}}", files: map[string]string{"x/a.lock": lock, "other": other}}
		return s.payload(t, "a").Caches[0].Key
	}
	assert.Equal(t, key("1", "1"), key("1", "2"))
	assert.NotEqual(t, key("1", "1"), key("2", "1"))
}

func TestVariables(t *testing.T) {
	j := scenario{event: Event{Branch: "Fix/Ü_1", Variables: given("G", "given"), Commit: Commit{SHA: "0123456789", Message: "Cost $A\n\nWhy"}}, yaml: `
variables:
  {A: file, B: file, C: file, D: file, E: file, F: file, G: file, CI_JOB_STAGE: "was $CI_JOB_STAGE"}
workflow:
  rules: [variables: {B: workflow, C: workflow}]
job:
  script: x
  environment: review/$CI_COMMIT_REF_SLUG
  parallel: {matrix: [{D: matrix, E: matrix}]}
  rules: [variables: {E: rule, F: rule}]
  variables:
    C: job
    D: job
    ALL: $FIRST ${C} $D $E $F $G
    FIRST: $A $B
    LEFT: $$A $CI_PROJECT_DIR $RAW $CI_COMMIT_TITLE
    RAW: {value: $A, expand: false}
    TYPED: 010
    SWITCH: yes
    EMPTY:
`}.job(t, "job")
	payload, err := j.Payload(Attempt{ID: 7, Token: "the-token", Dotenv: given("F", "dotenv", "G", "dotenv")})
	require.NoError(t, err)
	for key, want := range map[string]string{
		"ALL":  "file workflow job matrix rule dotenv given",
		"LEFT": "$$A $CI_PROJECT_DIR $RAW $CI_COMMIT_TITLE", "RAW": "$A", "TYPED": "8", "SWITCH": "true", "EMPTY": "",
		"CI_JOB_STAGE": "was test", "CI_JOB_NAME": "job: [matrix, matrix]", "CI_JOB_ID": "7", "CI_NODE_INDEX": "1",
		"CI_COMMIT_TITLE": "Cost $A", "CI_COMMIT_SHORT_SHA": "01234567", "CI_COMMIT_REF_PROTECTED": "false",
		"CI_ENVIRONMENT_NAME": "review/fix---1", "CI_PROJECT_NAMESPACE": "group", "CI_SERVER_FQDN": "gitlab.example.com",
	} {
		got, ok := payload.Variables.Lookup(key)
		assert.True(t, ok, key)
		assert.Equal(t, want, got, key)
	}
	assert.Contains(t, payload.Variables, job.Variable{Key: "CI_JOB_TOKEN", Value: "the-token", Masked: true})
}

func TestTheVariablesOfAnEnvironment(t *testing.T) {
	settings := []Setting{{job.Variable{Key: "KEY", Value: "any"}, ""}, {job.Variable{Key: "KEY", Value: "review"}, "review/*"}}
	for environment, want := range map[string]string{
		"staging":                            "^staging staging start staging any$",
		"{name: $TARGET, action: prepare}":   "^production production prepare production any$",
		"review/$CI_COMMIT_REF_SLUG$UNKNOWN": "^review/main review-main-[a-z0-9]{6} start development review$",
		"{name: 1 a very long name for a slug, deployment_tier: other}": " env-1-a-very-long-[a-z0-9]{6} start other any$",
	} {
		payload := scenario{event: Event{Settings: settings}, yaml: "a: {script: x, variables: {TARGET: production}, rules: [if: $CI_ENVIRONMENT_NAME !~ /TARGET/], environment: " + environment + "}"}.payload(t, "a")
		var got []string
		for _, key := range []string{"CI_ENVIRONMENT_NAME", "CI_ENVIRONMENT_SLUG", "CI_ENVIRONMENT_ACTION", "CI_ENVIRONMENT_TIER", "KEY"} {
			got = append(got, payload.Variables.Get(key))
		}
		assert.Regexp(t, want, strings.Join(got, " "))
	}
}

func TestCoverage(t *testing.T) {
	for _, test := range [][3]string{
		{`/^TOTAL.+?([\d.]+%)$/`, "TOTAL 12 1 92.5%", "92.5"},
		{`/Lines: \d+(\.\d+)?%/`, "Lines: 10% Lines: 75%", "75"},
		{`/^TOTAL.+?([\d.]+%)$/`, "$ echo TOTAL 1%", ""},
	} {
		assert.Equal(t, test[2], scenario{yaml: "a: {script: x, coverage: '" + test[0] + "'}"}.job(t, "a").Coverage(test[1]), test)
	}
}

func TestAServiceGetsAGivenVariableOnlyIfTheFilePassesItOn(t *testing.T) {
	payload := scenario{event: Event{Variables: given("KEPT", "a", "SHARED", "b", "OWN", "c")}, yaml: `
job:
  script: x
  image: i
  variables: {SHARED: $SHARED}
  services: [{name: db, variables: {OWN: $OWN}}]`}.payload(t, "job")
	out, err := planner.Build(t.Context(), planner.Input{Runner: &config.Runner{Token: "token"}, Payload: payload})
	require.NoError(t, err)

	env := out.Spec.Services[0].Env
	assert.Subset(t, env, []job.Env{{Key: "SHARED", Value: "b", Private: true}, {Key: "OWN", Value: "c", Private: true}})
	assert.False(t, slices.ContainsFunc(env, func(v job.Env) bool { return v.Key == "KEPT" }))
}

const interpolated = `
spec:
  inputs:
    text: {default: "on $CI_COMMIT_BRANCH $SECRET"}
    csv: {default: "a, b|c,,"}
    list: {type: array, default: [{host: h, ports: [1, 2]}]}
---
job:
  script:
    - $[[ inputs.text | expand_vars ]]
    - $[[ inputs.text | expand_vars | truncate(3, 4) ]]!
    - $[[ inputs.text | posix_escape ]]
    - $[[ inputs.csv | split(',') ]]
    - $[[ inputs.list[0].host ]]:$[[ inputs.list[0].ports[1]]]
    - echo $[[ inputs.list ]]
`

func TestInterpolation(t *testing.T) {
	s := scenario{yaml: interpolated, event: Event{Variables: job.Variables{{Key: "SECRET", Value: "hidden", Masked: true}}}}
	assert.Equal(t, []string{
		"on main $SECRET", "main!", `on\ \$CI_COMMIT_BRANCH\ \$SECRET`, "a", "b|c", "h:2", `echo [{"host": "h", "ports": [1, 2]}]`,
	}, s.payload(t, "job").Steps[0].Script)
}

func TestRetryAndAllowFailure(t *testing.T) {
	exit := func(code int) *job.Failure { return &job.Failure{Reason: job.ScriptFailure, ExitCode: code} }
	system := &job.Failure{Reason: job.SystemFailure}
	for _, test := range []struct {
		keywords         string
		failure          *job.Failure
		failures         int
		retries, mayFail bool
	}{
		{"retry: 2", exit(1), 2, true, false},
		{"retry: 2", exit(1), 3, false, false},
		{"retry: {max: 1, when: runner_system_failure}", exit(1), 1, false, false},
		{"retry: {max: 1, when: [runner_system_failure], exit_codes: 9}", system, 1, true, false},
		{"retry: {max: 1, when: [runner_system_failure], exit_codes: 9}", exit(9), 1, true, false},
		{"allow_failure: true", system, 1, false, true},
		{"allow_failure: {exit_codes: [0, 3]}", exit(3), 1, false, true},
		{"allow_failure: {exit_codes: [0, 3]}", system, 1, false, false},
		{"allow_failure: {exit_codes: 3}, rules: [allow_failure: false]", exit(3), 1, false, false},
	} {
		j := scenario{yaml: "a: {script: x, " + test.keywords + "}"}.job(t, "a")
		assert.Equal(t, test.retries, j.Retries(test.failure, test.failures), test)
		assert.Equal(t, test.mayFail, j.MayFail(test.failure), test)
	}
}

func TestDurations(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"42": 42 * time.Second, "60 seconds": time.Minute, "3 mins 4 sec": 184 * time.Second, "2h20min": 140 * time.Minute,
		"3 Hours 30 Minutes": 210 * time.Minute, "1.5h": 90 * time.Minute, "1 day, 2 hrs and 1m": day + 121*time.Minute,
		"1:30": 90 * time.Second, "1:00:05": 3605 * time.Second, "2 weeks": 14 * day, "1 month": 30 * day,
		"one hour": time.Hour, "An hour and a minute": 61 * time.Minute, "sixteen days, sixty-six secs": 16*day + 66*time.Second,
		"one hundred and twenty minutes": 2 * time.Hour, "zero minutes": 0, "someone hour": 0,
		"": 0, "0": 0, "-5": 0, "5 ms": 0, "h": 0, "2 months": 0, "1h and": 0,
	} {
		got, ok := parseDuration(text)
		assert.Equal(t, want, got, text)
		assert.Equal(t, want != 0, ok, text)
	}
}

func TestAnySpellingOfADurationAddsUp(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		hours, minutes := rapid.IntRange(0, 99).Draw(t, "hours"), rapid.IntRange(1, 99).Draw(t, "minutes")
		pick := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "word") }
		text := fmt.Sprint(hours, pick("", " "), pick("h", "hr", "Hours"), pick("", " ", ", ", " and "), minutes, pick("m", " min", " minutes"))
		got, _ := parseDuration(text)
		require.Equal(t, time.Duration(60*hours+minutes)*time.Minute, got, text)
	})
}

func FuzzParseDuration(f *testing.F) {
	f.Add("1 day, 2.5 hrs and 1:30")
	f.Fuzz(func(t *testing.T, text string) {
		if duration, ok := parseDuration(text); ok {
			again, _ := parseDuration(duration.String())
			require.Equal(t, duration, again)
		}
	})
}
