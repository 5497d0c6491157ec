package planner

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
)

func sampleInputs(t testing.TB) (inputs []job.Input) {
	require.NoError(t, json.Unmarshal([]byte(`[
		{"key": "env", "value": {"type": "string", "content": "prod"}},
		{"key": "replica-count", "value": {"type": "number", "content": 3}},
		{"key": "dry", "value": {"type": "boolean", "content": false}},
		{"key": "hosts", "value": {"type": "array", "content": ["a", {"port": 80}]}},
		{"key": "nested", "value": {"type": "string", "content": "${{ job.inputs.env }} $CI_SERVER"}},
		{"key": "login", "value": {"type": "struct", "content": {"word": "hunter2"}, "sensitive": true}}
	]`), &inputs))
	return inputs
}

func TestTemplates(t *testing.T) {
	for text, want := range map[string]string{
		"${{ job.inputs.env }}-${{job.inputs.replica-count}}": "prod-3",
		"${{ job.inputs.dry }}":                               "false",
		"${{ job.inputs.hosts }}":                             `["a",{"port":80}]`,
		`${{ job.inputs["hosts"][1].port }}`:                  "80",
		"${{ job.inputs.nested }}":                            "${{ job.inputs.env }} $CI_SERVER",
		`\${{ github.sha }} ${A} {{ .Values }}`:               "${{ github.sha }} ${A} {{ .Values }}",
	} {
		templates := newTemplates(sampleInputs(t))
		assert.Equal(t, want, templates.replace(text, false))
		assert.NoError(t, templates.err)
	}
	for text, want := range map[string]string{
		"${{ job.inputs.envy }}":        "no such input, only dry, env,",
		"${{ job.inputs.hosts[2] }}":    `no element "2"`,
		"${{ job.inputs.env + 'x' }}":   "is supported",
		"${{ vars.A }}":                 "is supported",
		"${{ job.inputs }}":             "is supported",
		"${{ job.inputs.env":            "closing }}",
		"${{ job.inputs.login.word }} ": "in scripts only",
	} {
		templates := newTemplates(sampleInputs(t))
		templates.replace(text, false)
		assert.ErrorContains(t, templates.err, want, text)
	}
}

func TestInputsAreFilledInBeforeVariables(t *testing.T) {
	const env = "${{ job.inputs.env }}"
	in := input(t, "", public("TAG_prod", "1.0"))
	payload := in.Payload
	payload.Inputs = sampleInputs(t)
	payload.Image.Name = "app:$TAG_" + env
	payload.Services = []job.Image{{Name: env, Alias: env, Command: []string{env}}}
	payload.Steps = []job.Step{{Name: "script", Script: []string{"login ${{ job.inputs.login.word }}"}}, {Name: "after_script", Script: []string{env}}}
	payload.Artifacts = []job.Artifact{{Name: env, Paths: []string{env}}}
	payload.Caches = []job.Cache{{Key: env, Paths: []string{env}, FallbackKeys: []string{env}}}
	before, err := json.Marshal(payload)
	require.NoError(t, err)

	out := planned(t, in)

	prod := []string{"prod"}
	assert.Equal(t, "app:1.0", out.Spec.Build.Image.Name)
	assert.Equal(t, job.Image{Name: "prod", Alias: "prod", Command: prod}, out.Spec.Services[0].Image)
	assert.Equal(t, []job.Step{{Name: "script", Script: []string{"login hunter2"}}}, out.Plan.Steps)
	assert.Equal(t, prod, out.Plan.AfterScript)
	assert.Equal(t, []job.Artifact{{Name: "prod", Paths: prod}}, out.Plan.Artifacts.Uploads)
	assert.Equal(t, []job.Cache{{Key: "prod", Paths: prod, FallbackKeys: prod}}, out.Plan.Cache.Entries)
	assert.Contains(t, out.Plan.Log.Masks, "hunter2")
	after, err := json.Marshal(payload)
	require.NoError(t, err)
	assert.JSONEq(t, string(before), string(after), "the caller's payload is left alone")
}

func TestExpressionsAreLeftAlone(t *testing.T) {
	steps := []job.Step{{Name: "script", Script: []string{"echo '${{ job.inputs.env }}'"}}}
	noInputs, flagOff := input(t, ""), input(t, "", public("FF_ENABLE_JOB_INPUTS_INTERPOLATION", "false"))
	flagOff.Payload.Inputs = sampleInputs(t)
	for _, in := range []Input{noInputs, flagOff} {
		in.Payload.Steps = steps
		assert.Equal(t, steps, planned(t, in).Plan.Steps)
	}
}

func FuzzTemplates(f *testing.F) {
	f.Add(`a ${{ job.inputs.hosts[1]['port'] }} \${{ ${{ job.inputs.login.word }} ${{`)
	inputs := sampleInputs(f)
	f.Fuzz(func(t *testing.T, text string) {
		escaped := newTemplates(inputs)
		assert.Equal(t, text, escaped.replace(strings.ReplaceAll(text, "${{", `\${{`), false))
		assert.NoError(t, escaped.err)
		if filled := newTemplates(inputs).replace(text, false); !strings.Contains(text, "hunter2") {
			assert.NotContains(t, filled, "hunter2")
		}
	})
}
