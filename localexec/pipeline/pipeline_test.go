package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrunner/gitlab-runner/common/job"
)

// project is a working tree. Its changed files are not known unless listed.
type project struct {
	files   map[string]string
	changed map[string][]string
}

func (p project) Open(name string) (io.ReadCloser, error) {
	if text, ok := p.files[name]; ok {
		return io.NopCloser(strings.NewReader(text)), nil
	}
	return nil, fs.ErrNotExist
}

func (p project) Files() ([]string, error) { return slices.Sorted(maps.Keys(p.files)), nil }

func (p project) Changed(compareTo string) ([]string, bool, error) {
	paths, known := p.changed[compareTo]
	return paths, known, nil
}

// scenario is a push to main, unless its event says otherwise.
type scenario struct {
	yaml     string
	files    map[string]string
	changed  map[string][]string
	event    Event
	server   Server
	passOver bool
}

func (s scenario) load() (*Pipeline, error) {
	event := s.event
	event.Source, event.DefaultBranch = cmp.Or(event.Source, "push"), "main"
	event.ServerURL, event.ProjectPath = cmp.Or(event.ServerURL, "https://gitlab.example.com"), "group/app"
	if event.Tag == "" {
		event.Branch = cmp.Or(event.Branch, "main")
	}
	source := Source{Name: ".gitlab-ci.yml", File: strings.NewReader(s.yaml), Repository: project{s.files, s.changed}, Server: s.server, PassOver: s.passOver}
	return Load(context.Background(), source, event)
}

func (s scenario) must(t testing.TB) *Pipeline {
	t.Helper()
	p, err := s.load()
	require.NoError(t, err)
	return p
}

func (s scenario) job(t *testing.T, name string) *Job {
	t.Helper()
	jobs := newIndex(s.must(t).Jobs)[name]
	require.Len(t, jobs, 1)
	return jobs[0]
}

func (s scenario) payload(t *testing.T, name string) *job.Payload {
	t.Helper()
	payload, err := s.job(t, name).Payload(Attempt{ID: 7, Token: "the-token"})
	require.NoError(t, err)
	return payload
}

// summary gives each job's name, then its stage and when if they are not the defaults.
func summary(jobs []*Job) string {
	var lines []string
	for _, j := range jobs {
		line := j.Name
		if j.Stage != "test" {
			line += " @" + j.Stage
		}
		if j.When != OnSuccess {
			line += " " + string(j.When)
		}
		if j.AllowFailure {
			line += " may fail"
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "; ")
}

func given(pairs ...string) job.Variables {
	var list job.Variables
	for pair := range slices.Chunk(pairs, 2) {
		list = append(list, job.Variable{Key: pair[0], Value: pair[1]})
	}
	return list
}

const byRefs = `
plain: {script: x}
main: {script: x, only: [main]}
pattern: {script: x, only: [/^REL-/i]}
tags: {script: x, only: [tags]}
requests: {script: x, only: [merge_requests]}
nightly: {script: x, only: {refs: [schedules, web]}}
not-tags: {script: x, except: [tags]}
upstream: {script: x, only: [main@group/app]}
fork: {script: x, only: [main@other/app]}
`

const byFiles = `
docs: {script: x, rules: [changes: ["docs/**/*"]]}
shallow: {script: x, rules: [changes: ["docs/**"]]}
braces: {script: x, rules: [changes: ["**/*.{md,txt}"]]}
variable: {script: x, variables: {DIR: $NAME, NAME: docs}, rules: [changes: [$DIR/a/*]]}
since: {script: x, rules: [changes: {paths: [go.mod], compare_to: v1}]}
regexp: {script: x, rules: [changes: {regexp: '\.go\z'}]}
`

func TestWhichJobsRun(t *testing.T) {
	for name, test := range map[string]struct {
		scenario
		want string
	}{
		"hidden jobs and any hidden value": {scenario{yaml: ".a: {script: x}\n.b: 5\nc: {script: x}"}, "c"},
		"a job called pages":               {scenario{yaml: "pages: {script: x, stage: deploy}"}, "pages @deploy"},
		"only outer stages":                {scenario{yaml: "a: {script: x, stage: .pre}"}, ""},
		"merge keys": {scenario{yaml: `
.a: &a {stage: build, when: always}
.b: &b {stage: deploy, script: x}
first-wins: {<<: [*a, *b]}
own-wins: {<<: *b, stage: .post}
above-loses: {stage: .post, <<: *b}`}, "first-wins @build always; own-wins @.post; above-loses @deploy"},
		"jobs called default and workflow": {
			scenario{yaml: "default: {script: x, image: i}\nworkflow: {script: x, rules: [when: never]}\na: {script: x}"}, "default; a"},
		"extends, the last parent winning, and null taking back": {scenario{yaml: `
.a: {stage: build, script: x, rules: [when: never]}
.b: {stage: deploy}
job: {extends: [.a, .b], rules: null}`}, "job @deploy"},
		"manual may fail, unless by a rule": {scenario{yaml: `
a: {script: x, when: manual}
b: {script: x, when: manual, allow_failure: no}
c: {script: x, rules: [when: manual]}
d: {script: x, rules: [{when: manual, allow_failure: true}]}`}, "a manual may fail; b manual; c manual; d manual may fail"},
		"the first rule that matches decides": {scenario{yaml: `
.never: {rules: [{if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH, when: never}]}
a: {script: x, rules: [!reference [.never, rules], when: always]}
b: {script: x, when: on_failure, rules: [if: $CI_COMMIT_TAG, if: $CI_COMMIT_REF_PROTECTED == "true"]}
c: {script: x, rules: [if: $CI_COMMIT_TAG]}
d: {script: x, rules: []}
e: {script: x, rules: [{when: delayed, start_in: 5 mins}]}`}, "b on_failure; e delayed"},
		"an if sees variables unexpanded, the event's on top": {scenario{event: Event{Variables: given("MODE", "given")}, yaml: `
variables: {MODE: file, NESTED: $MODE}
a: {script: x, variables: {MODE: job}, rules: [if: $MODE == "given"]}
b: {script: x, rules: [if: $NESTED == "given"]}
c: {script: x, inherit: {variables: false}, rules: [if: $NESTED]}`}, "a"},
		"parallel": {scenario{yaml: "a: {script: x, parallel: 2}"}, "a 1/2; a 2/2"},
		"a matrix, with rules for each job": {scenario{yaml: `
a:
  script: x
  parallel: {matrix: [{OS: [linux, mac], GO: [1.10, "1.20"]}, {OS: bsd}]}
  rules: [if: $OS != "mac" || $GO == "1.20"]`}, "a: [linux, 1.1]; a: [linux, 1.20]; a: [mac, 1.20]; a: [bsd]"},
		"a workflow that starts nothing": {scenario{yaml: "workflow: {rules: [if: $CI_COMMIT_TAG]}\na: {script: x}"}, ""},
		"a workflow's variables": {scenario{yaml: `
variables: {GO: "no"}
workflow: {rules: [variables: {GO: "yes"}]}
a: {script: x, rules: [if: $GO == "yes"]}`}, "a"},

		"only on main":     {scenario{yaml: byRefs}, "plain; main; not-tags; upstream"},
		"only on a tag":    {scenario{yaml: byRefs, event: Event{Tag: "rel-1"}}, "plain; pattern; tags"},
		"only on schedule": {scenario{yaml: byRefs, event: Event{Source: "schedule", Branch: "b"}}, "plain; nightly; not-tags"},
		"only on a merge request": {
			scenario{yaml: byRefs, event: Event{Source: MergeRequest, Branch: "rel-1"}}, "requests"},
		"a workflow lets plain jobs into a merge request": {
			scenario{yaml: "workflow: {rules: [when: always]}" + byRefs, event: Event{Source: MergeRequest}}, "plain; requests; not-tags"},
		"only without refs is for branches and tags, under a workflow too": {scenario{event: Event{Source: MergeRequest}, yaml: `
workflow: {rules: [when: always]}
a: {script: x, only: {variables: [$CI]}}
b: {script: x, only: {variables: [$CI], refs: [merge_requests]}}`}, "b"},
		"only by source": {scenario{yaml: "a: {script: x, only: [pushes]}\nb: {script: x, only: [push]}\nc: {script: x, only: [api]}"}, "a; b"},
		"only wants all clauses, except any": {scenario{yaml: `
a: {script: x, only: {refs: [main], variables: [$NO, $CI]}}
b: {script: x, only: {refs: [main], variables: [$NO]}}
c: {script: x, except: {refs: [other], variables: [$CI]}}
d: {script: x, only: {kubernetes: active}}`}, "a"},

		"changes that are not known all match": {scenario{yaml: byFiles}, "docs; shallow; braces; variable; since; regexp"},
		"changes": {scenario{yaml: byFiles, changed: map[string][]string{"": {"docs/a/.b.md"}, "v1": {"go.mod"}}},
			"docs; braces; variable; since"},
		"exists": {scenario{files: map[string]string{"src/a/b.go": "", "x[1]": ""}, yaml: `
glob: {script: x, rules: [exists: ["**/*.go"]]}
top: {script: x, rules: [exists: ["*.go"]]}
folder: {script: x, rules: [exists: {paths: [src/a/]}]}
no-slash: {script: x, rules: [exists: [src/a]]}
literal: {script: x, rules: [exists: ["x[1]"]]}`}, "glob; folder; literal"},

		"includes come first, in order, and merge deeply": {scenario{
			yaml: "include: [/ci/a.yml, local: ./ci/b.yml]\nmine: {extends: .base}\na: {when: always}",
			files: map[string]string{
				"ci/a.yml": "include: ci/c.yml\na: {script: x, stage: build}",
				"ci/b.yml": "include: ci/c.yml\na: {stage: deploy}",
				"ci/c.yml": ".base: {script: x}\nc: {script: x}",
			}}, "c; a @deploy always; mine"},
		"include wildcards": {scenario{
			yaml: "include: [one/*.yml, all/**.yml, below/**/*.yml]",
			files: map[string]string{
				"one/a.yml": "a: {script: x}", "one/x/b.yml": "b: {script: x}",
				"all/c.yml": "c: {script: x}", "all/x/d.yml": "d: {script: x}",
				"below/e.yml": "e: {script: x}", "below/x/f.yml": "f: {script: x}",
			}}, "a; c; d; f"},
		"include rules and variables": {scenario{event: Event{Variables: given("NAME", "a")}, yaml: `
variables: {FILE_ONLY: "yes"}
include:
  - {local: $NAME.yml, rules: [exists: [a.yml]]}
  - {local: absent.yml, rules: [if: $FILE_ONLY]}
  - {local: absent.yml, rules: [{if: $CI_COMMIT_BRANCH, when: never}, when: always]}`,
			files: map[string]string{"a.yml": "a: {script: x}"}}, "a"},
		"one file twice, with inputs": {scenario{
			yaml: "include: [{local: t.yml, inputs: {name: a}}, {local: t.yml, inputs: {name: b, copies: 2, lax: true}}]",
			files: map[string]string{"t.yml": `
spec:
  inputs: {name: , copies: {type: number, default: 1}, lax: {type: boolean, default: false}}
---
.base-$[[ inputs.name ]]: {script: x}
job-$[[ inputs.name ]]:
  script: !reference [".base-$[[ inputs.name ]]", script]
  parallel: $[[ inputs.copies ]]
  allow_failure: $[[inputs.lax]]`}}, "job-a 1/1; job-b 1/2 may fail; job-b 2/2 may fail"},
		"inputs of the main file, with rules and a shared header": {scenario{
			event: Event{Inputs: map[string]string{"cloud": "it's b", "copies": "2"}},
			files: map[string]string{"shared.yml": "inputs: {copies: {type: number}}"},
			yaml: `
spec:
  include: [local: shared.yml]
  inputs:
    size:
      rules:
        - {if: '$[[ inputs.cloud ]] == "a"', default: small}
        - {default: large}
    cloud: {default: a}
---
$[[ inputs.size ]]:
  script: x
  parallel: $[[ inputs.copies ]]`}, "large 1/2; large 2/2"},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, test.want, summary(test.must(t).Jobs)) })
	}
}

const linked = `
stages: [a, b, c]
compile: {stage: a, script: x, parallel: {matrix: [OS: [x, y]]}, artifacts: {paths: [out]}}
lint: {stage: a, script: x}
absent: {stage: a, script: x, only: [tags]}
by-stage: {stage: b, script: x}
narrowed: {stage: b, script: x, dependencies: [lint, absent]}
by-needs: {stage: b, script: x, needs: [compile, {job: lint, artifacts: false}, {job: absent, optional: true}]}
one: {stage: c, script: x, needs: [{job: compile, parallel: {matrix: [OS: y]}}]}
at-once: {stage: c, script: x, needs: []}
by-rule: {stage: c, script: x, needs: [compile], rules: [needs: [by-needs]]}
paired:
  stage: c
  script: x
  parallel: {matrix: [OS: x]}
  needs: [{job: compile, parallel: {matrix: [OS: ["$[[ matrix.OS ]]"]]}}]
`

func TestWhatAJobWaitsForAndGets(t *testing.T) {
	const x, y, lint = "compile: [x] @a", "compile: [y] @a", "lint @a"
	for name, want := range map[string][2][]string{
		"by-stage": {{x, y, lint}, {x, y, lint}},
		"narrowed": {{x, y, lint}, {lint}},
		"by-needs": {{x, y, lint}, {x, y}},
		"one":      {{y}, {y}},
		"at-once":  {},
		"by-rule":  {{"by-needs @b"}, {"by-needs @b"}},
		"paired":   {{x}, {x}},
	} {
		j := scenario{yaml: linked}.job(t, name)
		assert.Equal(t, strings.Join(want[0], "; "), summary(j.After), "%s waits for", name)
		assert.Equal(t, strings.Join(want[1], "; "), summary(j.Dependencies), "%s gets", name)
	}
}

func TestSelect(t *testing.T) {
	p := scenario{yaml: linked}.must(t)
	for name, want := range map[string]string{
		"compile":      "compile: [x] @a; compile: [y] @a",
		"compile: [y]": "compile: [y] @a",
		"by-stage":     "compile: [x] @a; compile: [y] @a; by-stage @b",
		"narrowed":     "lint @a; narrowed @b",
		"by-rule":      "compile: [x] @a; compile: [y] @a; lint @a; by-needs @b; by-rule @c",
	} {
		selection, err := p.Select(Choice{Jobs: []string{name}})
		require.NoError(t, err)
		assert.Equal(t, want, summary(selection.Jobs))
		assert.True(t, selection.Named[selection.Jobs[len(selection.Jobs)-1]])
	}
	_, err := p.Select(Choice{Jobs: []string{"Lnit"}})
	require.EqualError(t, err, `there is no job "Lnit"; did you mean "lint"?`)
	_, err = p.Select(Choice{Jobs: []string{"absent"}})
	require.ErrorContains(t, err, "not in this pipeline: .gitlab-ci.yml:5: `only` does not match")

	for want, choice := range map[string]Choice{
		"by-rule @c":                                            {Jobs: []string{"by-rule"}, NoNeeds: true},
		"by-stage @b; narrowed @b; by-needs @b":                 {Stages: []string{"b"}, NoNeeds: true},
		"by-needs @b; by-rule @c":                               {Jobs: []string{"by-rule"}, Skip: []string{"by-needs", "absent"}},
		"compile: [x] @a; compile: [y] @a; lint @a; at-once @c": {Stages: []string{"a"}, Play: []string{"at-once"}},
	} {
		selection, err := p.Select(choice)
		require.NoError(t, err)
		assert.Equal(t, want, summary(selection.Jobs))
	}
	_, err = p.Select(Choice{Stages: []string{"d"}})
	require.ErrorContains(t, err, `there is no stage "d"`)
	_, err = p.Select(Choice{Jobs: []string{"lint"}, Skip: []string{"lint"}})
	require.ErrorContains(t, err, "both named and skipped")
}

func TestALeftOutJobNamesTheLineThatDecided(t *testing.T) {
	p := scenario{changed: map[string][]string{"": {"web/a"}}, yaml: `
unmet:
  script: x
  rules:
    - if: $CI_COMMIT_TAG
    - if: $CI_COMMIT_BRANCH
      changes: [api/*]
never:
  script: x
  rules:
    - if: $CI_COMMIT_TAG
    - when: never
excepted: {script: x, except: [main]}`}.must(t)
	var got []string
	for _, j := range p.LeftOut {
		got = append(got, strings.ReplaceAll(j.WhyLeftOut, ".gitlab-ci.yml:", ""))
	}
	assert.Equal(t, []string{"4: no rule matches (`if` at 5, `changes` at 7)", "12: this rule matches, and says `when: never`", "13: `except` matches"}, got)
	p = scenario{yaml: "workflow: {rules: [if: $NO]}\na: {script: x}"}.must(t)
	assert.Contains(t, p.LeftOut[0].WhyLeftOut, "by the workflow, .gitlab-ci.yml:1: no rule matches")
}

func TestThePreviewReadsAsTheFilesDo(t *testing.T) {
	var preview strings.Builder
	s := scenario{yaml: "include: a.yml\nb: {extends: .a, variables: {A: 'yes', B: yes, C: '010'}}", files: map[string]string{"a.yml": ".a: {script: [\"x\\ny\", 'k: v']}"}}
	require.NoError(t, s.must(t).WriteYAML(&preview))
	assert.NotRegexp(t, "include|extends", preview.String())
	assert.Equal(t, s.payload(t, "b"), scenario{yaml: preview.String()}.payload(t, "b"))
}

func TestServerKeywordsAreNamedOnce(t *testing.T) {
	p := scenario{yaml: `
a: {script: x, tags: [big], environment: live}
b: {script: x, tags: [small], coverage: /x/, interruptible: true, resource_group: r, pages: true}
`}.must(t)
	var want []string
	for _, place := range []string{"2: tags", "3: pages", "3: interruptible"} {
		want = append(want, ".gitlab-ci.yml:"+place+" is ignored: only a GitLab server acts on it")
	}
	assert.Equal(t, want, p.Notes)
}

func TestOnlyAJobWithNothingToRunCannotRun(t *testing.T) {
	p := scenario{event: Event{Variables: given("GIVEN", "x")}, yaml: `
token: {script: x, id_tokens: {T: {aud: x}, GIVEN: {aud: x}}}
release: {script: x, release: {tag_name: v1, description: d}}
secrets: {script: x, secrets: {A: {vault: a/b}, B: {vault: a/b, file: false}}}
foreign: {script: x, needs: [{project: a/b, job: c, ref: main}]}
trigger: {trigger: other/project}
mirror: {needs: {pipeline: other/project}}
steps: {run: [{name: a, script: x}]}
`}.must(t)
	got := map[string]string{}
	for _, j := range p.Jobs {
		keyword, _, _ := strings.Cut(j.Unsupported, ":")
		got[j.Name] = keyword + "|" + strings.Join(slices.Concat(j.Absent(), j.Foreign), "|")
	}
	assert.Equal(t, map[string]string{
		"token":   "|the ID token T is absent, as only GitLab can sign one: pass it with --var T",
		"release": "|the script runs, and no release is made",
		"secrets": "|the secret A is absent: pass it with --file-var A=PATH|the secret B is absent: pass it with --var B",
		"foreign": "|a/b/c", "trigger": "trigger|", "mirror": "needs|", "steps": "run|",
	}, got)
}

func BenchmarkOneExistsForEachService(b *testing.B) {
	s := scenario{files: map[string]string{}, yaml: levels(1000, "job%[1]d: {script: x%[2]d, rules: [exists: [services/%[1]d/Dockerfile]]}")}
	for i := range 100_000 {
		s.files[fmt.Sprintf("services/%d/%d.go", i/100, i)] = ""
	}
	for b.Loop() {
		s.must(b)
	}
}

func BenchmarkLoad(b *testing.B) {
	var text strings.Builder
	text.WriteString(".base: {script: [a, b], variables: {A: $B, B: c}, rules: [if: $CI_COMMIT_TAG, changes: ['src/**/*']]}\n")
	for i := range 1000 {
		fmt.Fprintf(&text, "job%d: {extends: .base, parallel: {matrix: [N: [1, 2, 3]]}}\n", i)
	}
	for b.Loop() {
		scenario{yaml: text.String()}.must(b)
	}
}
