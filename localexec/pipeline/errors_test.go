package pipeline

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// levels writes count numbered lines. The format gets a line's number, and the one before.
func levels(count int, format string) string {
	var text strings.Builder
	for i := 1; i <= count; i++ {
		fmt.Fprintf(&text, format+"\n", i, i-1)
	}
	return text.String()
}

func TestErrorsNameThePlaceAndTheCure(t *testing.T) {
	const template = "spec:\n  inputs:\n    size: {options: [small, large]}\n    id: {regex: '^\\d+$', default: '1'}\n---\na: {script: x}"
	files := map[string]string{
		"ci/build.yml": "\nbuild:\n  skript: x", "a.yml": "include: b.yml", "b.yml": "include: a.yml", "t.yml": template,
	}
	for _, test := range []struct{ yaml, want string }{
		{"", `.gitlab-ci.yml: there is no job`},
		{"- a", `:1: want a map of jobs and keywords, found a list`},
		{"a:\n  script: 'x", `:2: invalid YAML`},
		{"a:\n  script: x\n  stage: caf\xe9\nb: {}", `:3 is not in UTF-8: save the file as UTF-8`},
		{"a\x00:\x00", `save the file as UTF-8`},
		{"a:\n  script: 'x\nb:\n  script: y\n", `:2: invalid YAML`},
		{"a:\n  script: x\n  stage\n\nb: {}", `:3: invalid YAML`},
		{"a:\n\tscript: x", `:2 is indented with a tab`},
		{"a:\n  script:\u00a0x", `:2 has a no-break space`},
		{"```yaml\na: {script: x}\n```", `:1 is a Markdown fence`},
		{"a:\n  script: *absent", `:2: there is no anchor &absent`},
		{"a: &a\n  script: *a", `:2: the alias *a is inside its own anchor`},
		{"a:\n  script: !ref [b]", `:2: unknown tag !ref`},
		{"a:\n  script: x\n  Stage: b", `:3: a:Stage: unknown keyword; did you mean "stage"?`},
		{"a:\n  script: x\n  artifacts:\n    path: b", `:4: a:artifacts:path: unknown keyword; did you mean "paths"?`},
		{"stage: [a]", `:1: stage: this is neither a job nor a keyword; did you mean "stages"?`},
		{"a:\n  image: x", `:1: a: the job has no script`},
		{"a:\n  script:\n    - echo a: b", `:3: a:script: want text, found a map; put quotes around text that holds ": "`},
		{"a:\n  script: x\n  stage: biuld", `:3: a:stage: "biuld" is not in stages; did you mean "build"?`},
		{"a:\n  script: x\n  when: manuel", `:3: a:when: unknown value "manuel"; did you mean "manual"?`},
		{"a:\n  script: x\n  when: delayed", `:1: a: "start_in" is missing`},
		{"a:\n  script: x\n  timeout: soon", `:3: a:timeout: "soon" is not a time`},
		{"a:\n  script: x\n  parallel:\n    matrix:\n      - OS:", `:5: a:parallel:matrix:OS: it has no value`},
		{"a:\n  script: x\n  retry: 3", `:3: a:retry: want a whole number from 0 to 2, found 3`},
		{"a:\n  script: x\n  allow_failure: 'true'", `:3: a:allow_failure: want true or false, found text`},
		{"image: a\ndefault: {image: b}\na: {script: x}", `:1: image: it is set here and under default`},
		{"a:\n  script: x\n  rules: []\n  only: [main]", `:4: a:only: it cannot be used together with rules`},
		{"a:\n  script: x\n  only: ['/(/']", `:3: a:only: /(/ is not an RE2 pattern`},
		{"a:\n  script: x\n  rules:\n    - when: always\n    - if: $A == main", `:5: a:rules:if: cannot read "main": write text in quotes`},
		{"a:\n  script: x\n  rules:\n    - when: always\n    - when: nerver", `:5: a:rules:when: unknown value "nerver"; did you mean "never"?`},
		{"a:\n  script: x\n  variables: {A: $B, B: $A}", `:3: a:variables: variables refer to each other in a cycle: A -> B -> A`},

		{"a:\n  script: x\n  needs: [biuld]\nbuild: {script: x}", `:3: a:needs: there is no job "biuld"; did you mean "build"?`},
		{"a: {script: x, needs: [b]}\nb: {script: x, only: [tags]}", `:1: a:needs: "b" is not in this pipeline`},
		{"a: {script: x, needs: [b]}\nb: {script: x, stage: deploy}", `:1: a:needs: "b" is in the later stage deploy`},
		{"a: {script: x, dependencies: [b]}", `:1: a:dependencies: there is no job "b"`},
		{"z: {script: x, needs: [a]}\na: {script: x, needs: [b]}\nb: {script: x, needs: [a]}", `:2: a:needs: the jobs need each other in a cycle: a -> b -> a`},
		{"a: {script: x, parallel: 1}\na 1/1: {script: x}", `:2: a 1/1: another job is named "a 1/1" too`},
		{".base: {}\na: {extends: base}", `:2: a:extends: there is no job "base"; did you mean ".base"?`},
		{".a: {extends: .b}\n.b: {extends: .a}", `:2: .b:extends: the jobs extend each other in a cycle: .a -> .b -> .a`},
		{".a: {script: x}\nb:\n  script: !reference [.a, scrip]", `:3: !reference [.a, scrip]: there is no "scrip"; did you mean "script"?`},
		{".a: !reference [.b]\n.b: !reference [.a]", `the references form a cycle: [.b] -> [.a] -> [.b]`},

		{"include: ci/build.yml", `ci/build.yml:3: build:skript: unknown keyword; did you mean "script"?`},
		{"include: ci/biuld.yml", `:1: include: cannot read ci/biuld.yml: there is no such file; did you mean "ci/build.yml"?`},
		{"include: ../../etc/passwd", `cannot read etc/passwd: the name of an included file must end in .yml`},
		{"include: a.yml", `b.yml:1: include: the files include each other in a cycle: a.yml -> b.yml -> a.yml`},
		{"include: [{local: a.yml, remote: b}]", `:1: include: set exactly one of`},
		{"include: t.yml", `:1: include:inputs:size: t.yml has no default for this input`},
		{"include: {local: t.yml, inputs: {sise: a}}", `include:inputs:sise: t.yml has no such input; did you mean "size"?`},
		{"include: {local: t.yml, inputs: {size: smal}}", `include:inputs:size: unknown value "smal"; did you mean "small"?`},
		{"include: {local: t.yml, inputs: {size: [small]}}", `include:inputs:size: want text, found a list`},
		{"include: {local: t.yml, inputs: {size: small, id: x}}", `include:inputs:id: "x" does not match ^\d+$`},
		{"include: {local: a.yml, inputs: {a: b}}", `a.yml takes no inputs`},
		{"spec: {inputs: {size: {default: a}}}\n---\na:\n  script: $[[ inputs.sise ]]", `:4: $[[ inputs.sise ]]: the header declares no "sise"; did you mean "size"?`},
		{"spec: {inputs: {a: }}\nb: {script: x}", `:1: spec: a header comes first in the file`},
	} {
		_, err := scenario{yaml: test.yaml, files: files}.load()
		assert.ErrorContains(t, err, test.want)
	}
}

func TestWhatGitLabRefusesInAJob(t *testing.T) {
	const others = "b: {script: x, stage: build}\nc: {script: x, stage: build, environment: live}\n"
	for keywords, want := range map[string]string{
		"script: ''": "script: it is empty", "script: []": "script: it is empty", "script: [true]": "put quotes around true",
		"run: []": "cannot be used together with run", "trigger: a/b": "a job with a trigger takes only",
		"needs: b": "needs: want a list", "tags: big": "tags: want a list", "services: db": "services: want a list",
		"only: main": "only: want a list", "dependencies: b": "dependencies: want a list",
		"rules: [changes: a]": "changes: want a list", "image: {name: i, entrypoint: sh}": "entrypoint: want a list",
		"artifacts: {paths: out}": "paths: want a list", "cache: {paths: out}": "paths: want a list",
		"parallel: {matrix: {A: [b]}}":    "matrix: want a list",
		"needs: [b], dependencies: [c]":   `"c" is not in the job's needs`,
		"needs: [{project: a/b, job: c}]": `"ref" is missing`,
		"when: never":                     "only in rules", "start_in: 5 min": "only with `when: delayed`", "timeout: 60": "put quotes around 60",
		"cache: {key: {files: [a, b, c]}}": "one or two files", "cache: {key: a/b}": "a key may not have a slash",
		"cache: {fallback_keys: [a, b, c, d, e, f]}": "at most 5",
		"artifacts: {expire_in: soon}":               `"soon" is not a time`, "artifacts: {access: me}": `unknown value "me"`,
		"artifacts: {reports: {coverage_report: {path: a}}}": `"coverage_format" is missing`,
		"coverage: 'TOTAL'": "between slashes", "coverage: '/(/'": "not an RE2 pattern",
		"variables: {A: {value: b, options: [b]}}": "A:options: unknown keyword",
		"environment: {naem: a}":                   `did you mean "name"?`, "environment: a:b": "a name has up to 255",
		"environment: {name: a, action: begin}": `unknown value "begin"`, "environment: {name: a, kubernetes: {agnet: b}}": `did you mean "agent"?`,
		"environment: {name: a, on_stop: z}": `there is no job "z"`, "environment: {name: a, on_stop: c}": `must have the environment "a" too`,
		"environment: {name: live, on_stop: c}": "must have `action: stop`",
		"release: {tag_name: a}":                `"description" is missing`, "id_tokens: {T: {audience: a}}": "unknown keyword",
		"secrets: {A: {file: true}}": "name one store", "secrets: {A: {vault: {pth: a}}}": `did you mean "path"?`,
		"rules: [{}]": "a rule is empty", "rules: [changes: [" + strings.Repeat("a,", 51) + "]]": "more than 50 patterns",
		"pages: {prefix: a}": "unknown keyword", "interruptible: maybe": "want true or false",
		"publish: out": "only a job for Pages", "dast_configuration: {site_profile: a}": "the stage dast",
		"tags: [" + strings.Repeat("a,", 50) + "]": "at most 49",
		"artifacts: {expose_as: a}":                `"paths" is missing`, "artifacts: {expose_as: a, paths: ['*.b']}": "take no *",
		"artifacts: {expose_as: a/b, paths: [c]}":                               "up to 100 letters",
		"release: {tag_name: a, description: b, released_at: soon}":             "not a date",
		"environment: {name: a, kubernetes: {managed_resources: {enabled: 1}}}": "want true or false",
		"needs: [{job: b, parallel: 2}]":                                        "only a matrix", "needs: [{job: b, ref: main}]": "ref: unknown keyword",
		"rules: [needs: [{project: a/b, job: c, ref: d}]]": "project: unknown keyword",
		"rules: [allow_failure: {exit_codes: 1}]":          "want true or false",
		"rules: [variables: {A: {value: b}}]":              "only a job's variables", "services: [{name: a, variables: {A: {value: b}}}]": "only a job's variables",
		"rules: [exists: {regexp: " + strings.Repeat("a", 256) + "}]": "more than 255 characters",
		"inputs: {n: {type: number, default: a}}":                     "want a number", "inputs: {n: {default: a, options: [b]}}": `unknown value "a"`,
		"inputs: {n: {default: a, regex: b}}": "does not match",
	} {
		_, err := scenario{yaml: others + "a: {script: x, " + keywords + "}"}.load()
		assert.ErrorContains(t, err, want, keywords)
	}
}

func TestWhatGitLabRefusesInAFile(t *testing.T) {
	header := func(spec string) string { return "spec: " + spec + "\n---\na: {script: x}" }
	files := map[string]string{
		"inputs.yml": "inputs: {n: {default: a}}", "given.yml": header("{inputs: {n: {default: a, options: [b]}}}"),
		"templates/c.yml": header("{include: [local: inputs.yml]}"),
	}
	for yaml, want := range map[string]string{
		"workflow: {rules: [when: on_success]}":                                                                    `unknown value "on_success"`,
		"stages: [" + strings.Repeat("a", 256) + "]":                                                               "more than 255 characters",
		"a: {run: [{name: b, script: c}], after_script: d}":                                                        "cannot be used together with run",
		"a: {run: [{name: b, script: c, step: d}]}":                                                                "either script or step",
		"a: {run: [script: c]}":                                                                                    `"name" is missing`,
		"a: {trigger: b/c, needs: [{pipeline: '1', job: d}]}":                                                      "takes no artifacts",
		"include: {local: inputs.yml, integrity: a}":                                                               "only a remote include",
		"include: {local: inputs.yml, cache: true}":                                                                "only a remote include",
		"include: https://example.invalid/a.yml?ref=b":                                                             "must end in .yml",
		"include: {local: given.yml, inputs: {n: b}}":                                                              `unknown value "a"`,
		"include: {component: $CI_SERVER_FQDN/$CI_PROJECT_PATH/c@main}":                                            "a component cannot include inputs",
		header("{include: [template: a.yml]}"):                                                                     "only from a local, remote or project file",
		header("{include: [local: inputs.yml], inputs: {n: {default: b}}}"):                                        "inputs.yml declares this input too",
		header("{inputs: {n: {type: number, default: 1, regex: a}}}"):                                              "of the type string",
		header("{inputs: {n: {type: boolean, options: [true]}}}"):                                                  "a boolean input takes no options",
		header("{inputs: {n: {default: a, rules: [default: b]}}}"):                                                 "together with options or default",
		header("{inputs: {n: {options: [" + strings.Repeat("a,", 51) + "]}}}"):                                     "at most 50",
		header("{inputs: {n: {default: a}}}") + "\nb: {script: '$[[ inputs.n" + strings.Repeat(" ", 1024) + "]]'}": "at most 1024 bytes",
	} {
		_, err := scenario{yaml: yaml, files: files, server: noServer{}}.load()
		assert.ErrorContains(t, err, want, yaml)
	}
}

func TestDoubtfulYAMLGetsANote(t *testing.T) {
	for yaml, want := range map[string]string{
		"a: {script: x}\na: {script: y}":                                                        `:2: "a" is written twice`,
		".b: &b {script: y}\na:\n  script: x\n  <<: *b":                                         `:3: the << below also sets "script"`,
		"a: {script: x}\n---\nb: {script: x}":                                                   `:3: GitLab ignores what follows the ---`,
		"a: {script: x}\ninclude: ci/*.yml":                                                     `:2: include: no file matches ci/*.yml`,
		"a: {script: x, artifacts: {expire_in: 2 yrs}}":                                         `:1: expire_in is ignored`,
		"a: {script: x, image: {name: i, docker: {user: b}}}":                                   `:1: docker is ignored`,
		"default: {timeout: 2h}\na: {script: x}":                                                `:1: default:timeout holds here`,
		"a: {script: x, needs: [" + strings.Repeat("{project: b/c, job: d, ref: e},", 6) + "]}": `:1: a needs more than 5 jobs of other pipelines`,
	} {
		p := scenario{yaml: yaml}.must(t)
		assert.Equal(t, "a", summary(p.Jobs))
		require.Len(t, p.Notes, 1)
		assert.Contains(t, p.Notes[0], want)
	}
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	const clean = "bäu:\n  script:\n    - |\n      echo one\n      echo two\n"
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	inUTF16 := func(order binary.ByteOrder) string {
		data, err := binary.Append(nil, order, utf16.Encode([]rune("\ufeff"+windows)))
		require.NoError(t, err)
		return string(data)
	}
	for _, text := range []string{"\ufeff" + clean, windows, inUTF16(binary.LittleEndian), inUTF16(binary.BigEndian), "---\n" + clean + "---\n"} {
		for _, s := range []scenario{{yaml: text}, {yaml: "include: a.YML", files: map[string]string{"a.YML": text}}} {
			assert.Equal(t, []string{"echo one\necho two\n"}, s.payload(t, "bäu").Steps[0].Script)
		}
	}
}

func TestYAMLThatOnlyAStrictParserRefuses(t *testing.T) {
	for yaml, want := range map[string][]string{
		"a:\n  script: [tar, -f, -]":                   {"tar", "-f", "-"},
		"a:\n  script: 'x'# note":                      {"x"},
		"a:\n  script: [x]# note":                      {"x"},
		"a:\n  script: |-# note\n    x":                {"x"},
		"a:\n  script: x\n  variables: {\nA: b\n  }\n": {"x"},
	} {
		assert.Equal(t, want, scenario{yaml: yaml}.payload(t, "a").Steps[0].Script, yaml)
	}
}

func TestYAMLThatGitLabsParserTakes(t *testing.T) {
	payload := scenario{yaml: `%YAML 1.2
---
? a
: before_script: [curl host?q=1, ls file? b] # why?
  script:
    - "s\/a\\/b\\\/?"
    - s\/a\\/b?
    - 's\/a? b'
    - |
      "\/$?"
`}.payload(t, "a")
	assert.Equal(t, []string{"curl host?q=1", "ls file? b", `s/a\/b\/?`, `s\/a\\/b?`, `s\/a? b`, `"\/$?"` + "\n"}, payload.Steps[0].Script)
}

// FuzzLoad covers the readers of rules, inputs and all other keywords.
func FuzzLoad(f *testing.F) {
	for _, seed := range []string{byRefs, byFiles, linked, everyKeyword, interpolated,
		"a: {script: x, coverage: /a/, resource_group: $A, environment: {name: $CI_JOB_NAME, on_stop: a, action: stop}}\nb: {trigger: {include: [{artifact: a.yml, job: a}]}}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, yaml string) {
		p, err := scenario{yaml: yaml, files: map[string]string{"a.yml": yaml}, changed: map[string][]string{"": {"a/b"}}, server: noServer{}}.load()
		if err != nil {
			require.Regexp(t, `^(\.gitlab-ci\.yml|a\.yml)(:\d+)?: `, err.Error())
			return
		}
		for _, j := range p.Jobs {
			require.Contains(t, p.Stages, j.Stage)
			require.NotContains(t, j.After, j)
			require.Subset(t, names(p.Jobs), names(j.After))
			require.Subset(t, names(j.After), names(j.Dependencies))
		}
	})
}

func names(jobs []*Job) []string {
	list := []string{}
	for _, j := range jobs {
		list = append(list, j.Name)
	}
	return list
}
