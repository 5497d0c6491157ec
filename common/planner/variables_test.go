package planner

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/featureflags"
)

func TestVariables(t *testing.T) {
	in := input(t, `environment = ["BOTH=runner", "CI_BUILDS_DIR=/runner", "CI_RUNNER_SHORT_TOKEN=runner", "SEES_JOB=$LATER", "no equals sign"]`,
		public("BOTH", "job"),
		public("CI_SERVER", "job"),
		public("CI_RUNNER_VERSION", "job"),
		public("RUNNER_TEMP_PROJECT_DIR", "job"),
		public("EARLY", "$LATER"),
		public("LATER", "first"),
		public("LATER", "last"),
		public("NESTED", "$EARLY"),
		public("PATH", "$PATH:/x"),
		job.Variable{Key: "RAW", Value: "$LATER $$", Raw: true},
		public("OF_RAW", "$RAW"),
		job.Variable{Key: "FILE", Value: "body $LATER", File: true},
		job.Variable{Key: "RAW_FILE", Value: "body $LATER", File: true, Raw: true},
		public("OF_FILE", "-f $FILE"),
		public("FF_NETWORK_PER_BUILD", "true"))

	variables := planned(t, in).Plan.Variables

	for key, want := range map[string]string{
		"BOTH":                    "job",
		"CI_BUILDS_DIR":           "/builds",
		"CI_RUNNER_SHORT_TOKEN":   "runner",
		"SEES_JOB":                "last",
		"CI_SERVER":               "job",
		"CI_RUNNER_VERSION":       "19.3.0",
		"RUNNER_TEMP_PROJECT_DIR": "/builds/group/app.tmp",
		"EARLY":                   "last",
		"NESTED":                  "$LATER",
		"PATH":                    "$PATH:/x:/x",
		"RAW":                     "$LATER $$",
		"OF_RAW":                  "$LATER $$",
		"FILE":                    "body last",
		"RAW_FILE":                "body $LATER",
		"OF_FILE":                 "-f /builds/group/app.tmp/FILE",
		"CI_BUILD_NETWORK_NAME":   "runner-abcdefghi-42-1-7",
	} {
		assert.Equal(t, want, variables.Get(key), key)
	}
}

func TestFlagsAreExpandedAndExported(t *testing.T) {
	const flag = featureflags.ScriptSections
	out := planned(t, input(t, "", public("ON", "true"), public(string(flag), "$ON")))
	assert.True(t, out.Spec.Flags.On(flag))

	// The table decides, and scripts still see the entry that lost.
	out = planned(t, input(t, "environment = [\"FF_SCRIPT_SECTIONS=1\"]\nfeature_flags.FF_SCRIPT_SECTIONS = false"))
	assert.False(t, out.Plan.Flags[string(flag)])
	assert.Equal(t, "1", out.Plan.Variables.Get(string(flag)))
}

func TestContainerEnvironments(t *testing.T) {
	in := input(t, `environment = ["RUNNERS=a"]
		[[runners.kubernetes.services]]
		name = "redis"
		environment = ["OWN=b"]`,
		public("PLAIN", "c"),
		public("SHADOWED", "from-yaml"),
		hidden("SHADOWED", "from-project"),
		hidden("SECRET", "hunter2hunter2"),
		public("REFERS", "x$SECRET"),
		public("OF_RUNNERS", "$RUNNERS"),
		public("BY_GITLAB", "user:hunter2hunter2"),
		job.Variable{Key: "MASKED", Value: "short", Public: true, Masked: true},
		job.Variable{Key: "FILE", Value: "$SECRET", Public: true, File: true})
	in.Payload.Services = []job.Image{{Name: "postgres", Variables: job.Variables{
		public("SECRET", "$SECRET"), public("PLAIN", "own-$PLAIN"), public("OWN", "$PLAIN"), public("CHAIN", "$SECRET"),
	}}}
	keys := strings.Fields("RUNNERS OWN PLAIN SHADOWED SECRET REFERS OF_RUNNERS BY_GITLAB MASKED FILE CHAIN CI_JOB_STATUS")

	spec := planned(t, in).Spec

	shared := []job.Env{
		{Key: "RUNNERS", Value: "a", Private: true},
		{Key: "CI_JOB_STATUS", Value: "running"},
		{Key: "PLAIN", Value: "c"},
		{Key: "SHADOWED", Value: "from-yaml"},
		{Key: "REFERS", Value: "xhunter2hunter2", Private: true},
		{Key: "OF_RUNNERS", Value: "a", Private: true},
		{Key: "BY_GITLAB", Value: "user:hunter2hunter2", Private: true},
		{Key: "MASKED", Value: "short", Private: true},
		{Key: "FILE", Value: "/builds/group/app.tmp/FILE"},
	}
	assert.Equal(t, shared, envOf(spec.Build, keys...))
	assert.Equal(t, append(shared, job.Env{Key: "OWN", Value: "b", Private: true}), envOf(spec.Services[0], keys...))
	assert.Equal(t, []job.Env{
		{Key: "SECRET", Value: "hunter2hunter2", Private: true},
		{Key: "PLAIN", Value: "own-c"},
		{Key: "OWN", Value: "own-c"},
		{Key: "CHAIN", Value: "hunter2hunter2", Private: true},
	}, envOf(spec.Services[1], "SECRET", "PLAIN", "OWN", "CHAIN"))
}

func TestWhatDoesNotFitAContainerStaysInThePlan(t *testing.T) {
	in := input(t, "", public("HUGE", strings.Repeat("x", 2<<20)), public("bad name", "a"), public("NUL", "a\x00b"), public("SMALL", "a"))
	for i := range 100 {
		in.Payload.Variables = append(in.Payload.Variables, public(fmt.Sprint("BLOB", i), strings.Repeat("y", 20<<10)))
	}
	in.Payload.Services = []job.Image{{Name: "db", Variables: job.Variables{public("OWN", strings.Repeat("z", 60<<10))}}}

	out := planned(t, in)

	for _, c := range append(out.Spec.Services, out.Spec.Build) {
		size := 0
		for _, v := range c.Env {
			size += len(v.Key) + len(v.Value)
		}
		assert.LessOrEqual(t, size, maxContainerEnv)
		assert.Equal(t, []job.Env{{Key: "SMALL", Value: "a"}}, envOf(c, "HUGE", "bad name", "NUL", "SMALL"))
	}
	assert.Len(t, envOf(out.Spec.Services[0], "OWN"), 1)
	assert.Len(t, out.Plan.Variables.Get("HUGE"), 2<<20)
	require.Len(t, out.Warnings, 1)
	assert.Contains(t, out.Warnings[0], "The container of db starts without HUGE, bad name, NUL, BLOB")
}

func TestImagesAndWhoChoseThem(t *testing.T) {
	const toml = `environment = ["MIRROR=mirror.test"]
		[runners.kubernetes]
		image = "$MIRROR/alpine:$CI_RUNNER_VERSION"
		services = [{name = "$UNSET"}, {name = "$MIRROR/redis", alias = "cache-$CI_CONCURRENT_ID", command = ["$AS_IS"]}]`
	in := input(t, toml)
	in.Payload.Image = job.Image{PullPolicies: []string{"never"}}

	spec := planned(t, in).Spec

	assert.Equal(t, job.Image{Name: "mirror.test/alpine:19.3.0", PullPolicies: []string{"never"}}, spec.Build.Image)
	require.Len(t, spec.Services, 1)
	assert.Equal(t, job.Image{Name: "mirror.test/redis", Alias: "cache-3", Command: []string{"$AS_IS"}}, spec.Services[0].Image)
	assert.True(t, spec.Build.FromConfig && spec.Services[0].FromConfig)
	_, named := spec.Variables.Lookup("CI_JOB_IMAGE")
	assert.False(t, named)

	in.Payload.Variables = job.Variables{public("MIRROR", "elsewhere.test")}
	spec = planned(t, in).Spec
	assert.False(t, spec.Build.FromConfig || spec.Services[0].FromConfig, "the job has a say in both now")
}

func TestNoPrivateValueShowsInAnEnvironment(t *testing.T) {
	// Shorter than job.ShortestSecret, so that only following the references can find it.
	const secret = "¤"
	names := []string{"A", "B", "C", "D"}
	variable := rapid.Custom(func(t *rapid.T) job.Variable {
		v := job.Variable{
			Key:    rapid.SampledFrom(names).Draw(t, "key"),
			Value:  strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"$A", "${B}", "$C", "$D", "$E", "$$", "$", "-"}), 0, 4).Draw(t, "value"), ""),
			Public: rapid.Bool().Draw(t, "public"), Raw: rapid.Bool().Draw(t, "raw"), File: rapid.IntRange(0, 4).Draw(t, "file") == 0,
		}
		if !v.Public {
			v.Value = secret + v.Value
		}
		return v
	})
	base := input(t, `environment = ["E=`+secret+`"]`)
	rapid.Check(t, func(r *rapid.T) {
		in, payload := base, *base.Payload
		payload.Variables = rapid.SliceOfN(variable, 0, 6).Draw(r, "job")
		payload.Services = []job.Image{{Name: "db", Variables: rapid.SliceOfN(variable, 0, 3).Draw(r, "service")}}
		in.Payload = &payload

		out, err := Build(t.Context(), in)

		require.NoError(r, err)
		for _, v := range append(out.Spec.Build.Env, out.Spec.Services[0].Env...) {
			require.True(r, v.Private || !strings.Contains(v.Value, secret), "%s=%s", v.Key, v.Value)
		}
	})
}
