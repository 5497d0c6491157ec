package commands

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	standin "github.com/podrunner/gitlab-runner/test/gitlab"
)

// file writes one beside the config, and returns its path.
func (o *operator) file(name, text string) string {
	path := filepath.Join(filepath.Dir(o.path), name)
	require.NoError(o.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestConfigure(t *testing.T) {
	const own = "[[runners]]\nname = 'own'\nurl = 'https://own.test'\ntoken = 'glrt-own'\nkubernetes.namespace = 'own'\n"
	given, kept := "given https://given.test glrt-given home 7", "own https://own.test glrt-own own 7"
	for name, test := range map[string]struct {
		config, template string
		want             []string
	}{
		"no entry":             {template: "\n", want: []string{given}},
		"one entry":            {template: own, want: []string{"given https://given.test glrt-given own 7"}},
		"several entries":      {template: own + "[[runners]]\n", want: []string{kept, given}},
		"the chart's variable": {config: "[[runners]]\ntoken = '${CI_SERVER_TOKEN}'\n", want: []string{given}},
		"the config's own":     {config: own, want: []string{kept}},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t, standin.Options{})
			o.write("concurrent = 5\n" + test.config)
			t.Setenv("CI_SERVER_TOKEN", "glrt-of-the-variable")
			t.Setenv("RUNNER_LIMIT", "7")
			flags := []string{"--name=given", "--url=https://given.test", "--default-namespace=home", "--token-file", o.file("mounted", "glrt-given\r\n")}
			if test.template != "" {
				flags = append(flags, "--template-config", o.file("template.toml", test.template))
			}
			o.run(0, "configure", flags...)

			var got []string
			for _, r := range o.runners() {
				got = append(got, fmt.Sprint(r.Name, " ", r.URL, " ", r.Token, " ", r.Kubernetes.Namespace, " ", r.Limit))
			}
			assert.Equal(t, test.want, got)
			assert.Contains(t, o.text(), "concurrent = 5")
			assert.NotContains(t, o.text(), "glrt-", "each token is in a file, so that its expiry is asked for")
			o.run(0, "lint")
		})
	}
}

func TestConfigureNamesWhatIsMissing(t *testing.T) {
	o := newOperator(t, standin.Options{})
	template := "--template-config=" + o.file("template.toml", "concurrent = 3\n[[runners]]\ntoken = 'glrt-a'\n[[runners]]\n")
	o.run(1, "configure", template)
	assert.Contains(t, o.stderr, "entry 1: GitLab's address is missing")
	o.run(1, "configure", template, "--url", o.gitlab.URL)
	assert.Contains(t, o.stderr, "entry 2: the token is missing")
	assert.Contains(t, o.stderr, "concurrent is ignored in a template")
	assert.NoFileExists(t, o.path)
	assert.Zero(t, o.gitlab.Calls(standin.Verify))
}

func TestAnEntryWithATokenFileIsUnregistered(t *testing.T) {
	o := newOperator(t, standin.Options{})
	o.write(fmt.Sprintf("[[runners]]\nurl = %q\ntoken_file = %q\nexecutor = 'kubernetes'\n", o.gitlab.URL, o.file("mounted", standin.RunnerToken)))
	o.run(0, "verify")
	o.run(0, "unregister", "--all-runners")
	assert.Empty(t, o.runners())
}
