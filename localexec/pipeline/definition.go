package pipeline

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/spelling"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/rules"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/tree"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/variables"
)

const (
	maxJobs       = 10_000
	maxStages     = 1000
	maxEntries    = 5_000_000
	maxExpansion  = 256 << 20
	maxNameLength = 255
	maxDelay      = 7 * 24 * time.Hour
)

// readJobs makes the jobs of one definition, those that the event leaves out too.
func (r *reader) readJobs(name string, definition tree.Value) []*Job {
	checkDefinition(name, definition)
	definition = r.withDefaults(definition)
	if !r.chargeBudget(definition, definition.Values()) {
		return nil
	}
	noteIgnored(definition, serverKeywords...)
	checkServerKeywords(definition)
	shared := r.readShared(name, definition)

	candidates := readJobRules(definition)
	policy := rules.ReadPolicy(definition, r.event.ref(), r.global("workflow").Get("rules").IsSet())
	needs := definition.Get("needs")

	var jobs []*Job
	for _, instance := range readInstances(name, definition.Get("parallel")) {
		j := shared
		j.Name, j.template.Info.Name = instance.name, instance.name
		j.own = variables.Override(shared.own, instance.matrix)
		j.predefined = j.variables(instance)
		j.readNeeds(needs, instance.matrix)
		j.enterEnvironment(r.event)

		facts := rules.Facts{Variables: j.known(), Files: r.files}
		switch rule, ok := rules.First(candidates, facts); {
		case ok:
			j.follow(rule, instance.matrix)
			j.enterEnvironment(r.event)
		case definition.Get("rules").IsSet():
			j.WhyLeftOut = rules.Explain(definition.Get("rules"), candidates, facts)
		case !policy.Admits(facts):
			j.WhyLeftOut = policy.Explain(facts)
		}
		if len(j.Name) > maxNameLength {
			definition.Get("parallel").Failf("it makes the name %.40q... longer than %d characters: shorten the values", j.Name, maxNameLength)
		}
		if !r.chargeBudget(definition, len(r.globals)+len(j.own)+len(j.needs)+len(candidates)) {
			return nil
		}
		jobs = append(jobs, &j)
	}
	return jobs
}

// chargeBudget bounds the work that defaults, global variables and matrices multiply.
func (r *reader) chargeBudget(definition tree.Value, entries int) bool {
	if r.entries += entries; r.entries > maxEntries {
		definition.Failf("with all that they inherit, the jobs hold more than %d values: share less, or split the pipeline", maxEntries)
	}
	return !definition.Failed()
}

func isJob(definition tree.Value) bool {
	return slices.ContainsFunc([]string{"script", "trigger", "run"}, func(key string) bool { return definition.Get(key).IsSet() }) ||
		definition.Get("needs").Get("pipeline").IsSet()
}

func checkDefinition(name string, definition tree.Value) {
	if nearest, _ := spelling.Nearest(name, globalKeywords); nearest != "" && !isJob(definition) && !slices.ContainsFunc(definition.Keys(), isJobKeyword) {
		definition.Failf("this is neither a job nor a keyword; did you mean %q?", nearest)
	}
	switch {
	case name == "spec" && definition.Get("inputs").IsSet() && !isJob(definition):
		definition.Failf("a header comes first in the file, alone, and ends with a line of ---")
	case definition.Kind != tree.Map:
		definition.Failf("want a job, found %s: start its name with a dot to hide it", definition.Kind)
	case name == "" || len(name) > maxNameLength || strings.ContainsFunc(name, unicode.IsControl):
		definition.Failf("a job's name must be one line of 1 to %d characters", maxNameLength)
	}
	definition.Allow(jobKeywords...)
	if !isJob(definition) {
		definition.Failf("the job has no script: add one, or start the name with a dot to hide it")
	}
	if definition.Get("trigger").IsSet() {
		for keyword, value := range definition.Entries() {
			if value.IsSet() && !slices.Contains(triggerKeywords, keyword) {
				value.Failf("a job with a trigger takes only %s", strings.Join(triggerKeywords[1:], ", "))
			}
		}
	}
	if definition.Get("run").IsSet() {
		checkRun(definition)
	} else if script := definition.Get("script"); script.IsSet() && len(script.Items) == 0 && script.Kind != tree.Map && strings.TrimSpace(script.Text) == "" {
		script.Failf("it is empty: give the job a command")
	}
}

func checkRun(definition tree.Value) {
	for _, keyword := range []string{"script", "before_script", "after_script"} {
		if script := definition.Get(keyword); script.IsSet() {
			script.Failf("it cannot be used together with run: keep one of the two")
		}
	}
	for _, step := range definition.Get("run").Sequence() {
		step.Allow("name", "script", "step", "func", "action", "env", "inputs").Require("name").Str()
		if step.Get("script").IsSet() == slices.ContainsFunc([]string{"step", "func", "action"}, func(key string) bool { return step.Get(key).IsSet() }) {
			step.Failf("set either script or step")
		}
	}
}

func isJobKeyword(key string) bool { return slices.Contains(jobKeywords, key) }

// readShared reads what all jobs of a definition have in common.
func (r *reader) readShared(name string, definition tree.Value) Job {
	j := Job{
		group:       name,
		definition:  definition,
		Stage:       cmp.Or(definition.Get("stage").Str(), "test"),
		When:        OnSuccess,
		Unsupported: unsupported(definition),
		retry:       readRetry(definition.Get("retry")),
		pipeline:    r.Pipeline,
		ofPipeline:  r.predefined,
		given:       r.given,
		Trigger:     readTrigger(definition.Get("trigger")),
		environment: readEnvironment(definition.Get("environment")),
		coverage:    readCoverage(definition.Get("coverage")),
	}
	if j.stageIndex = slices.Index(r.Stages, j.Stage); j.stageIndex < 0 {
		definition.Get("stage").Failf("%q is not in stages; %s", j.Stage, tree.Advice(j.Stage, r.Stages))
	}
	j.readWhen(definition)
	if j.When == "never" {
		definition.Get("when").Failf("GitLab takes `when: never` only in rules: write `rules: [when: never]`")
	}
	j.AllowFailure = j.When == Manual
	j.readAllowFailure(definition.Get("allow_failure"))

	inherits := readInheritance(definition.Get("inherit").Get("variables"))
	inherited := slices.DeleteFunc(slices.Clone(r.globals), func(v job.Variable) bool { return !inherits(v.Key) })
	j.own = variables.Override(inherited, variables.Read(definition.Get("variables"), "value", "expand"))
	j.template = r.readPayload(name, definition)
	j.template.Info.Stage = j.Stage
	return j
}

// readJobRules checks every rule, as a mistake in one that is not reached counts too.
func readJobRules(definition tree.Value) []rules.Rule {
	list := definition.Get("rules")
	for _, rival := range []string{"only", "except", "start_in"} {
		if list.IsSet() && definition.Get(rival).IsSet() {
			definition.Get(rival).Failf("it cannot be used together with rules: say the same in a rule")
		}
	}
	candidates := rules.Read(list, "when", "start_in", "allow_failure", "variables", "needs", "interruptible")
	for _, rule := range candidates {
		var trial Job
		trial.readWhen(rule.Value)
		rule.Get("allow_failure").BoolOr(false)
		variables.Read(rule.Get("variables"))
		checkRuleNeeds(rule.Get("needs"))
		rule.Get("interruptible").BoolOr(false)
		noteIgnored(rule.Value, "interruptible")
	}
	return candidates
}

// follow applies the rule that matched.
func (j *Job) follow(rule rules.Rule, matrix job.Variables) {
	j.readWhen(rule.Value)
	j.readAllowFailure(rule.Get("allow_failure"))
	j.readNeeds(rule.Get("needs"), matrix)
	j.own = variables.Override(j.own, variables.Read(rule.Get("variables")))
}

func (j *Job) readWhen(v tree.Value) {
	when := When(v.Get("when").OneOf("on_success", "on_failure", "always", "manual", "delayed", "never"))
	j.When = cmp.Or(when, j.When)
	if when != Delayed {
		if delay := v.Get("start_in"); delay.IsSet() {
			delay.Failf("it goes only with `when: delayed`: add that, or remove this")
		}
		return
	}
	if j.StartIn = readDuration(v.Require("start_in")); j.StartIn > maxDelay {
		v.Get("start_in").Failf("a job may be delayed by a week at most")
	}
}

func (j *Job) readAllowFailure(v tree.Value) {
	switch {
	case v.Kind == tree.Map:
		j.AllowFailure, j.allowedExitCodes = false, readExitCodes(v.Allow("exit_codes").Require("exit_codes"))
	case v.IsSet():
		j.AllowFailure, j.allowedExitCodes = v.BoolOr(false), nil
	}
}

// variables lists GitLab's predefined variables for the job.
func (j *Job) variables(instance instance) job.Variables {
	list := predefined([][2]string{
		{"CI_JOB_NAME", j.Name},
		{"CI_JOB_NAME_SLUG", slug(j.Name)},
		{"CI_JOB_GROUP_NAME", j.group},
		{"CI_JOB_STAGE", j.Stage},
		{"CI_NODE_TOTAL", strconv.Itoa(instance.total)},
	})
	if instance.index > 0 {
		list = append(list, predefined([][2]string{{"CI_NODE_INDEX", strconv.Itoa(instance.index)}})...)
	}
	return list
}
