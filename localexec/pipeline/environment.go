package pipeline

import (
	"cmp"
	"crypto/sha256"
	"math/big"
	"regexp"
	"slices"
	"strings"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/tree"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/variables"
)

// Setting is a variable of the project's settings.
type Setting struct {
	job.Variable
	// Scope, if set, limits it to the environments whose names match. A * stands for any text.
	Scope string
}

// given lists the variables that outrank the file's, for a job in that environment or in none.
func (e Event) given(environment string) job.Variables {
	var list job.Variables
	for _, setting := range e.Settings {
		if setting.Scope == "" || environment != "" && inScope(setting.Scope, environment) {
			list = append(list, setting.Variable)
		}
	}
	return append(list, e.Variables...)
}

func inScope(scope, environment string) bool {
	matches, _ := regexp.MatchString("^"+strings.ReplaceAll(regexp.QuoteMeta(scope), `\*`, ".*")+"$", environment)
	return matches
}

// environment is the keyword of that name, as it was written.
type environment struct {
	name, url, action, tier, namespace string
	onStop                             tree.Value
}

var environmentName = regexp.MustCompile(`^[\w${}. -]([\w/${}. -]{0,253}[\w${}. -])?$`)

func readEnvironment(v tree.Value) environment {
	name := v
	if v.Kind == tree.Map {
		name = v.Allow("name", "url", "action", "on_stop", "auto_stop_in", "kubernetes", "deployment_tier").Require("name")
	}
	if v.IsSet() && !environmentName.MatchString(name.Str()) {
		name.Failf("a name has up to 255 letters, digits, spaces and -_/${}. and no slash at either end")
	}
	cluster := v.Get("kubernetes").Allow("agent", "namespace", "flux_resource_path", "dashboard", "managed_resources")
	cluster.Get("dashboard").Allow("namespace", "flux_resource_path")
	cluster.Get("managed_resources").Allow("enabled").Get("enabled").BoolOr(true)
	checkPeriod(v.Get("auto_stop_in"))
	e := environment{
		name: name.Str(), url: v.Get("url").Str(), namespace: cluster.Get("namespace").Str(), onStop: v.Get("on_stop"),
		action: cmp.Or(v.Get("action").OneOf("start", "prepare", "stop", "verify", "access"), "start"),
		tier:   v.Get("deployment_tier").Str(),
	}
	if !strings.Contains(e.tier, "$") {
		v.Get("deployment_tier").OneOf("production", "staging", "testing", "development", "other")
	}
	return e
}

// checkOnStop is for a job that names the one that stops its environment.
func (j *Job) checkOnStop(defined index) {
	v := j.environment.onStop
	if !v.IsSet() || v.Failed() {
		return
	}
	switch stoppers := defined[v.Str()]; {
	case len(stoppers) == 0:
		v.Failf("there is no job %q; %s", v.Text, defined.advice(v.Text))
	case stoppers[0].environment.name != j.environment.name:
		v.Failf("%q must have the environment %q too", v.Text, j.environment.name)
	case stoppers[0].environment.action != "stop":
		v.Failf("%q must have `action: stop` in its environment", v.Text)
	}
}

// enterEnvironment expands the names of the job's environment and resource group with the
// variables that it has so far, and gives it those that follow from them.
func (j *Job) enterEnvironment(event Event) {
	e, group := j.environment, j.definition.Get("resource_group").Str()
	if e.name == "" && group == "" {
		return
	}
	j.given, j.ofEnvironment = event.given(""), nil
	if e.name != "" {
		j.Environment = cmp.Or(j.expand(e.name), e.name)
		j.given = event.given(j.Environment)
		j.ofEnvironment = predefined([][2]string{
			{"CI_ENVIRONMENT_NAME", j.Environment},
			{"CI_ENVIRONMENT_SLUG", environmentSlug(j.Environment)},
			{"CI_ENVIRONMENT_ID", "1"},
			{"CI_ENVIRONMENT_ACTION", e.action},
			{"CI_ENVIRONMENT_TIER", cmp.Or(j.expand(e.tier), guessTier(j.Environment))},
		})
		for _, pair := range [][2]string{{"CI_ENVIRONMENT_URL", e.url}, {"KUBE_NAMESPACE", e.namespace}} {
			if pair[1] != "" {
				j.ofEnvironment = append(j.ofEnvironment, job.Variable{Key: pair[0], Value: pair[1], Public: true})
			}
		}
	}
	j.ResourceGroup = j.expand(group)
}

// expand takes an unknown variable as empty. A mistake in the variables is left for check to find.
func (j *Job) expand(text string) string {
	if !strings.Contains(text, "$") {
		return text
	}
	known := variables.NewExpander(j.known())
	return variables.Substitute(text, func(name string) (string, bool) {
		value, _ := known.Lookup(name)
		return value, true
	})
}

// known lists the variables that the job has before it runs.
func (j *Job) known() job.Variables {
	return slices.Concat(j.ofPipeline, j.predefined, j.ofEnvironment, j.own, j.given)
}

var notInEnvironmentSlug = regexp.MustCompile(`[^a-z0-9]+`)

// environmentSlug fits in 24 characters. A name that had to change gets a suffix from its hash.
func environmentSlug(name string) string {
	text := notInEnvironmentSlug.ReplaceAllString(strings.ToLower(name), "-")
	if text[0] < 'a' {
		text = "env-" + strings.TrimPrefix(text, "-")
	}
	if text == name && len(text) <= 24 {
		return strings.TrimSuffix(text, "-")
	}
	sum := sha256.Sum256([]byte(name))
	digits := new(big.Int).SetBytes(sum[:]).Text(36)
	return strings.TrimSuffix(text[:min(len(text), 17)], "-") + "-" + digits[len(digits)-6:]
}

// tierWords are tried in order.
var tierWords = [][]string{
	{"development", "dev", "review", "trunk"},
	{"testing", "test", "tst", "int", "accept", "acpt", "qa", "qc", "control", "quality"},
	{"staging", "stag", "stg", "model", "modl", "pre", "demo", "non"},
	{"production", "prod", "prd", "live"},
}

func guessTier(name string) string {
	for _, words := range tierWords {
		if slices.ContainsFunc(words, func(word string) bool { return strings.Contains(strings.ToLower(name), word) }) {
			return words[0]
		}
	}
	return "other"
}
