package pipeline

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
)

func TestWhatAChildPipelineIsGiven(t *testing.T) {
	const child = `
spec: {inputs: {size: {default: small}}}
---
variables: {GLOBAL: child, OWN: child, GIVEN: child, REPORTED: child}
job:
  script: x
  variables: {ALL: "$[[ inputs.size ]] $CI_PIPELINE_SOURCE $GLOBAL $OWN $GIVEN $REPORTED $SETTING"}`
	event := Event{Variables: given("GIVEN", "flag"), Settings: []Setting{{Variable: job.Variable{Key: "SETTING", Value: "set"}}}}
	for keywords, want := range map[string]string{
		"trigger: {include: child.yml}":                                                               "small parent_pipeline parent parent-a-dotenv child child set",
		"trigger: {include: child.yml}, inherit: {variables: false}":                                  "small parent_pipeline child child-a-dotenv child child set",
		"trigger: {include: child.yml, forward: {pipeline_variables: true}}":                          "small parent_pipeline parent parent-a-dotenv flag dotenv set",
		"trigger: {include: [{local: $FILE, inputs: {size: big}}], forward: {yaml_variables: false}}": "big parent_pipeline child child child child set",
	} {
		trigger := scenario{event: event, files: map[string]string{"child.yml": child}, yaml: `
default: {image: i}
variables: {GLOBAL: parent}
a: {variables: {FILE: child.yml, OWN: $GLOBAL-$CI_JOB_NAME-$REPORTED}, ` + keywords + "}"}.job(t, "a")
		p, err := trigger.LoadChild(t.Context(), Child{Dotenv: given("REPORTED", "dotenv")})
		require.NoError(t, err, keywords)
		payload, err := p.Jobs[0].Payload(Attempt{})
		require.NoError(t, err)
		assert.Equal(t, want, payload.Variables.Get("ALL"), keywords)
	}
}

func TestAChildPipelineFromAnArtifact(t *testing.T) {
	parent := scenario{event: Event{PipelineID: 7}, files: map[string]string{"again.yml": "again: {trigger: {include: again.yml}}"}, yaml: `
make: {stage: build, script: x, artifacts: {paths: [out]}}
start: {needs: [], variables: {PARENT: $CI_PIPELINE_ID}, trigger: {include: [{artifact: ./out/ci.yml, job: make}, again.yml]}}`}.must(t)
	selection, err := parent.Select(Choice{Jobs: []string{"start/unit"}})
	require.NoError(t, err)
	assert.Equal(t, "make @build; start", summary(selection.Jobs))
	assert.Equal(t, []string{"unit"}, selection.Children[parent.Jobs[1]].Jobs)

	child, err := parent.Jobs[1].LoadChild(t.Context(), Child{Artifact: func(from *Job, path string) (io.ReadCloser, error) {
		assert.Equal(t, "make out/ci.yml", from.Name+" "+path)
		return io.NopCloser(strings.NewReader("unit: {script: x, needs: [{pipeline: $PARENT, job: make}, {pipeline: $PARENT, job: absent, optional: true}]}")), nil
	}})
	require.NoError(t, err)
	assert.Equal(t, "unit; again", summary(child.Jobs))
	assert.Equal(t, parent.Jobs[:1], child.Jobs[0].Dependencies)

	grandchild, err := child.Jobs[1].LoadChild(t.Context(), Child{})
	require.NoError(t, err)
	_, err = grandchild.Jobs[0].LoadChild(t.Context(), Child{})
	require.ErrorContains(t, err, "again.yml:1: child pipelines are nested more than 2 deep")
}
