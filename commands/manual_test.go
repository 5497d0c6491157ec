package commands

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	standin "github.com/podrunner/gitlab-runner/test/gitlab"
)

var exampleBlock = regexp.MustCompile("(?ms)^( *)```(toml|yaml)\n(.*?)^ *```")

func TestTheManualsExamplesWork(t *testing.T) {
	pages, err := filepath.Glob("../docs/*/*.md")
	require.NoError(t, err)
	require.NotEmpty(t, pages)
	for _, page := range pages {
		t.Run(strings.TrimPrefix(page, "../docs/"), func(t *testing.T) {
			blocks := exampleBlock.FindAllStringSubmatch(readPage(t, page), -1)
			if strings.Contains(page, "/guides/") {
				assert.NotEmpty(t, blocks, "each guide has an example")
			}
			for _, block := range blocks {
				indent, language := block[1], block[2]
				example := strings.ReplaceAll("\n"+block[3], "\n"+indent, "\n")[1:]
				switch name, _, _ := strings.Cut(example, "\n"); {
				case language == "toml":
					checkConfig(t, example)
				case name == "# values.yaml":
					checkValues(t, example)
				case name == "# .gitlab-ci.yml":
					checkProject(t, map[string]string{".gitlab-ci.yml": example})
				case name == "# .podrunner-variables.yml":
					checkProject(t, map[string]string{".gitlab-ci.yml": "job: {script: env}", ".gitlab-runner/variables.yml": example,
						".ssh/deploy": "key", ".kube/dev": "dev", ".kube/live": "live"})
				default:
					t.Errorf("the first line of this block does not name its file:\n%s", example)
				}
			}
		})
	}
}

func TestTheManualListsEveryCommand(t *testing.T) {
	page := readPage(t, "../docs/reference/commands.md")
	for _, command := range commands() {
		assert.True(t, regexp.MustCompile("(?m)^\\| \\[?`"+command.Name+"`").MatchString(page), command.Name)
	}
}

func checkConfig(t *testing.T, text string) {
	t.Helper()
	o := newOperator(t, standin.Options{})
	o.write(text)
	o.run(0, "lint", "--pod")
}

// checkValues looks for each value among the chart's own, and lints the config that they hold.
func checkValues(t *testing.T, text string) {
	t.Helper()
	var values, defaults map[string]any
	require.NoError(t, yaml.Unmarshal([]byte(text), &values))
	require.NoError(t, yaml.Unmarshal([]byte(readPage(t, "../deploy/runner/values.yaml")), &defaults))
	for name := range values {
		assert.Contains(t, defaults, name)
	}
	runners, _ := values["runners"].(map[string]any)
	for name := range runners {
		assert.Contains(t, defaults["runners"], name)
	}
	if text, ok := runners["config"].(string); ok {
		// The files of tokens exist only in the runner's pod.
		checkConfig(t, strings.ReplaceAll(text, "token_file =", "name ="))
	}
}

// checkProject has exec read a folder, which is also the home.
func checkProject(t *testing.T, files map[string]string) {
	t.Helper()
	dir := t.TempDir()
	t.Setenv("HOME", dir)
	for name, text := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	var out strings.Builder
	t.Run("exec", func(t *testing.T) {
		t.Chdir(dir)
		assert.Zero(t, execute([]string{"gitlab-runner", "exec", "--list"}, strings.NewReader(""), &out, &out), "%s\n%s", files, &out)
	})
}

func readPage(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}
