//go:build !race

package pod

import (
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/planner"
)

// The measure is all that is allocated, garbage included, from a payload to its stored plan and back.
func TestASmallPayloadCannotTakeMuchMemory(t *testing.T) {
	const (
		limit      = 200 << 20
		tooLarge   = "expand to more than 2 MiB"
		references = 6000
	)
	huge := strings.Repeat("$A", references)
	variable := func(v job.Variable) func(*job.Payload) {
		return func(p *job.Payload) { p.Variables = append(p.Variables, v) }
	}
	setting := func(key string) func(*job.Payload) { return variable(job.Variable{Key: key, Value: huge}) }
	for name, test := range map[string]struct {
		edit    func(*job.Payload)
		refusal string
	}{
		"one value":      {edit: variable(job.Variable{Key: "B", Value: huge, Public: true})},
		"a masked value": {edit: variable(job.Variable{Key: "B", Value: huge[:len(huge)*2/3], Masked: true})},
		"many values": {edit: func(p *job.Payload) {
			for i := range references / 4 {
				p.Variables = append(p.Variables, job.Variable{Key: fmt.Sprint("B", i), Value: "$A$A$A$A", Public: true})
			}
		}},
		"values and a service's": {func(p *job.Payload) {
			p.Variables, p.Services = append(p.Variables, job.Variable{Key: "B", Value: huge}), []job.Image{{Name: "db", Variables: variables("C=$B")}}
		}, "more than 64 MiB"},
		"an image":       {func(p *job.Payload) { p.Image.Name = huge }, tooLarge},
		"a cache key":    {func(p *job.Payload) { p.Caches = []job.Cache{{Key: huge}} }, tooLarge},
		"a flag":         {setting("FF_TIMESTAMPS"), tooLarge},
		"a debug switch": {setting("CI_DEBUG_TRACE"), tooLarge},
		"a clone path":   {variable(job.Variable{Key: "GIT_CLONE_PATH", Value: "/builds/$A"}), "longer than 4096"},
		"logins":         {setting("DOCKER_AUTH_CONFIG"), tooLarge},
		"an overwrite":   {setting("KUBERNETES_CPU_LIMIT"), tooLarge},
		"an overwrite, in its second pass": {
			variable(job.Variable{Key: "KUBERNETES_NAMESPACE_OVERWRITE", Value: huge, Raw: true}), tooLarge,
		},
		"a fallback key for many caches": {func(p *job.Payload) {
			p.Variables, p.Caches = append(p.Variables, variables("CACHE_FALLBACK_KEY="+huge[:200])...), make([]job.Cache, 100)
		}, tooLarge},
		"an input": {func(p *job.Payload) {
			p.Inputs = make([]job.Input, 1)
			p.Inputs[0].Key, p.Inputs[0].Value.Content = "a", json.RawMessage(`"`+strings.Repeat("<", 50_000)+`"`)
			p.Steps[0].Script = []string{strings.Repeat("${{job.inputs.a}}", 1200)}
		}, "inputs expand to more than 4 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			runner, _ := scene{}.plan(t)
			// JSON spells this character in six bytes.
			payload := planner.Sample(variables("A="+strings.Repeat("\x01", 10_000)), time.Minute)
			test.edit(payload)

			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			out, err := planner.Build(t.Context(), planner.Input{Runner: runner, Payload: payload})
			if err == nil {
				_, err = Build(runner, out.Spec, Files{})
			}
			if test.refusal != "" {
				require.ErrorContains(t, err, test.refusal)
			} else {
				require.NoError(t, err)
				encoded, err := out.Plan.Encode()
				require.NoError(t, err)
				_, err = plan.Decode(encoded)
				require.NoError(t, err)
			}
			runtime.ReadMemStats(&after)
			assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(limit))
		})
	}
}
