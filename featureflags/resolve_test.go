package featureflags

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func lookup(values map[Flag]string) func(string) (string, bool) {
	return func(name string) (string, bool) {
		value, ok := values[Flag(name)]
		return value, ok
	}
}

func TestResolve(t *testing.T) {
	const deadline, adaptive, concrete = UsePodActiveDeadlineSeconds, UseAdaptiveRequestConcurrency, Flag("FF_CONCRETE")
	const patches = UseAdvancedPodSpecConfiguration
	type variables = map[Flag]string
	for name, test := range map[string]struct {
		flag             Flag
		table            map[string]bool
		job, environment variables
		on               bool
		source, warning  string
	}{
		"default":              {flag: deadline, on: true, source: fromDefault},
		"environment":          {flag: deadline, environment: variables{deadline: "0"}, source: fromEnvironment},
		"job over environment": {flag: deadline, job: variables{deadline: "False"}, environment: variables{deadline: "true"}, source: fromJob},
		"table over job":       {flag: deadline, table: map[string]bool{string(deadline): false}, job: variables{deadline: "true"}, source: fromTable},
		"a bad value gives the default, not the next source": {
			flag: deadline, job: variables{deadline: "nope"}, environment: variables{deadline: "false"}, on: true, source: fromDefault,
			warning: "FF_USE_POD_ACTIVE_DEADLINE_SECONDS in the job's variables is neither true nor false, so its default applies: true",
		},
		"a job cannot set the process's flags": {
			flag: adaptive, job: variables{adaptive: "false"}, on: true, source: fromDefault,
			warning: "FF_USE_ADAPTIVE_REQUEST_CONCURRENCY in the job's variables has no effect: set it in [runners.feature_flags]",
		},
		"a job cannot turn the operator's patches off": {
			flag: patches, job: variables{patches: "nope"}, environment: variables{patches: "true"}, on: true, source: fromEnvironment,
			warning: "FF_USE_ADVANCED_POD_SPEC_CONFIGURATION in the job's variables has no effect: the runner's environment turns it on",
		},
		"unsupported and on": {
			flag: concrete, job: variables{concrete: "1"}, on: true, source: fromJob,
			warning: "FF_CONCRETE is not supported. Jobs run as shell scripts, and the `run` keyword is refused.",
		},
		"unsupported and off": {flag: concrete, job: variables{concrete: "0"}, source: fromJob},
	} {
		t.Run(name, func(t *testing.T) {
			set, warnings := Resolve(test.table, lookup(test.job), lookup(test.environment))
			assert.Equal(t, test.on, set.On(test.flag))
			assert.Equal(t, test.on, set.Values()[string(test.flag)])
			assert.Equal(t, test.source, set.Source(test.flag))
			if test.warning == "" {
				assert.Empty(t, warnings)
			} else {
				assert.Equal(t, []string{test.warning}, warnings)
			}
		})
	}
}

func TestEachFlagIsListedOnceWithOneStatus(t *testing.T) {
	values := Set{}.Values()
	assert.Len(t, values, len(All()))
	for _, d := range All() {
		assert.Equal(t, d.Default, values[string(d.Flag)], d.Flag)
		statuses := 0
		for _, has := range []bool{d.Doc != "", d.Unneeded != "", d.Unsupported != "", d.Foreign} {
			if has {
				statuses++
			}
		}
		assert.Equal(t, 1, statuses, d.Flag)
	}
}
