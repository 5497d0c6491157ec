package planner

import (
	"slices"

	"github.com/podrunner/gitlab-runner/common/expression"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/featureflags"
)

// interpolateInputs replaces the payload with a copy that has the job's inputs
// filled in. A job without inputs may use ${{ }} for something else.
func (p *planner) interpolateInputs() error {
	if len(p.Payload.Inputs) == 0 || !p.flags.On(featureflags.EnableJobInputsInterpolation) {
		return nil
	}
	t := &templates{filler: expression.New(p.Payload.Inputs)}
	t.filler.Observe = p.OnExpression
	payload := *p.Payload
	payload.Steps = changed(payload.Steps, func(step *job.Step) {
		step.Script = changed(step.Script, t.fillScript)
	})
	fillImage := func(image *job.Image) {
		t.fill(&image.Name)
		t.fill(&image.Alias)
		t.fill((*string)(&image.Options.Kubernetes.User))
		image.Entrypoint = changed(image.Entrypoint, t.fill)
		image.Command = changed(image.Command, t.fill)
		image.PullPolicies = changed(image.PullPolicies, t.fill)
	}
	fillImage(&payload.Image)
	payload.Services = changed(payload.Services, fillImage)
	payload.Artifacts = changed(payload.Artifacts, func(artifact *job.Artifact) {
		t.fill(&artifact.Name)
		t.fill(&artifact.ExpireIn)
		t.fill((*string)(&artifact.When))
		artifact.Paths = changed(artifact.Paths, t.fill)
		artifact.Exclude = changed(artifact.Exclude, t.fill)
	})
	payload.Caches = changed(payload.Caches, func(cache *job.Cache) {
		t.fill(&cache.Key)
		t.fill(&cache.Policy)
		t.fill((*string)(&cache.When))
		cache.Paths = changed(cache.Paths, t.fill)
		cache.FallbackKeys = changed(cache.FallbackKeys, t.fill)
	})
	p.Payload = &payload
	if t.err != nil {
		return refusef("%v", t.err)
	}
	return nil
}

// templates fills texts in until one fails.
type templates struct {
	filler *expression.Filler
	err    error
}

func (t *templates) fill(text *string) {
	if t.err == nil {
		*text, t.err = t.filler.Fill(*text)
	}
}

func (t *templates) fillScript(text *string) {
	if t.err == nil {
		*text, t.err = t.filler.FillScript(*text)
	}
}

// changed returns a copy of the list, with change applied to each item.
func changed[T any](list []T, change func(*T)) []T {
	list = slices.Clone(list)
	for i := range list {
		change(&list[i])
	}
	return list
}
