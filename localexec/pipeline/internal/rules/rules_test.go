package rules

import (
	"flag"
	"slices"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/tree"
)

func TestGlobs(t *testing.T) {
	for _, test := range []struct {
		pattern, path string
		want          bool
	}{
		{"*.md", ".a.md", true},
		{"*.md", "docs/a.md", false},
		{"**/*.md", "a.md", true},
		{"docs/**/*", "docs/a/b/c", true},
		{"docs/**", "docs/a", true},
		{"docs/**", "docs/a/b", false},
		{"{docs/**,src/**/*}", "src/a/b", true},
		{"docs/", "docs/a", false},
		{"./a", "a", false},
		{"[", "[", true},
	} {
		got, err := anyMatches(test.pattern, false, []string{test.path})
		require.NoError(t, err)
		assert.Equal(t, test.want, got, test)
	}
}

func TestGlobFindsWhatASearchOfAllFilesDoes(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	pathOf := func(parts ...string) *rapid.Generator[string] {
		return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(parts), 1, 3), func(parts []string) string { return strings.Join(parts, "/") })
	}
	rapid.Check(t, func(t *rapid.T) {
		pattern := pathOf("a", "b", "*", "**", "a*", "?b", "{a,b/a}").Draw(t, "pattern") + rapid.SampledFrom([]string{"/*", "/b"}).Draw(t, "end")
		paths := slices.Sorted(slices.Values(rapid.SliceOf(pathOf("a", "b", "ab")).Draw(t, "paths")))
		matches, err := Glob(pattern, paths)
		require.NoError(t, err)
		require.ElementsMatch(t, slices.DeleteFunc(slices.Clone(paths), func(p string) bool { return !doublestar.MatchUnvalidated(pattern, p) }), slices.Collect(matches))
	})
}

// FuzzRules reads a job's conditions. A rule that decides must decide the same with nothing after it.
func FuzzRules(f *testing.F) {
	f.Add(`rules: [{if: $A == "b", when: never}, {changes: {paths: ["**/*.{go,md}"], compare_to: $A}}, exists: [src/]]`)
	f.Add(`{only: {refs: [/^m/@a/b, tags], variables: [$A], changes: [src/*]}, except: [main], rules: [exists: {regexp: a+}]}`)
	paths := []string{"README.md", "src/a.go"}
	f.Fuzz(func(t *testing.T, yaml string) {
		report := &tree.Report{}
		documents := tree.Parse(report, "file", []byte(yaml))
		if len(documents) == 0 {
			return
		}
		definition := tree.Root(report, documents[0])
		facts := Facts{Variables: job.Variables{{Key: "A", Value: "a"}}, Files: &Files{
			List:    func(Project) ([]string, error) { return paths, nil },
			Changed: func(string) ([]string, bool, error) { return paths[:1], true, nil },
		}}
		ReadPolicy(definition, Ref{Source: "push", Branch: "main", ProjectPath: "a/b"}, false).Admits(facts)
		list := Read(definition.Get("rules"), "when")
		chosen, admitted := First(list, facts)
		if err := report.Err(); err != nil {
			require.Regexp(t, `^file:\d+: `, err.Error())
			return
		}
		end := slices.IndexFunc(list, func(r Rule) bool { return r.Node == chosen.Node })
		again, admittedAgain := First(list[:end+1], facts)
		require.Equal(t, admitted, admittedAgain)
		require.True(t, again.Node == chosen.Node)
	})
}
