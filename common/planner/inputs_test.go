package planner

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
)

func sampleInputs(t testing.TB) (inputs []job.Input) {
	require.NoError(t, json.Unmarshal([]byte(`[
		{"key": "env", "value": {"type": "string", "content": "prod"}},
		{"key": "login", "value": {"type": "struct", "content": {"word": "hunter2"}, "sensitive": true}}
	]`), &inputs))
	return inputs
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

func TestABadExpressionFailsTheJob(t *testing.T) {
	in := input(t, "")
	in.Payload.Inputs = sampleInputs(t)
	in.Payload.Image.Name = "${{ job.inputs.login.word }}"
	in.Payload.Caches = []job.Cache{{Key: "${{ 1 + 1 }}"}}
	refused(t, in, `the expression "${{ job.inputs.login.word }}": a sensitive input can be used in scripts only`)
}
