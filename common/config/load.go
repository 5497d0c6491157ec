package config

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/podrunner/gitlab-runner/common/config/internal/tomldoc"
	"github.com/podrunner/gitlab-runner/common/textfile"
)

// maxFileSize is four times what a ConfigMap can hold.
const maxFileSize = 4 << 20

// Load reads a config.toml. What the runner can work around is a warning. The
// error names every place that it cannot, one on each line.
func Load(path string) (*Config, []Problem, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, nil, err
	}
	return Parse(path, data)
}

// Parse is Load for a file that was read already.
func Parse(path string, data []byte) (*Config, []Problem, error) {
	d, config := decode(path, data, false)
	warnings, err := d.outcome()
	if err != nil {
		return nil, warnings, err
	}
	return config, warnings, nil
}

// decodeFile is Load for callers that need the document too.
func decodeFile(path string) (*decoder, *Config, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, nil, err
	}
	d, config := decode(path, data, false)
	_, err = d.outcome()
	return d, config, err
}

// decode returns as much of the config as it could read, and a decoder that holds the problems.
func decode(path string, data []byte, strict bool) (*decoder, *Config) {
	d := &decoder{report: report{file: path}, strict: strict, hasProblem: map[*tomldoc.Node]bool{}}
	doc, problem := parseDocument(path, data)
	if problem != nil {
		d.problems, d.failures = []Problem{*problem}, 1
		return d, &Config{}
	}
	d.doc = doc
	config := d.config(doc.Root)
	config.complete(filepath.Dir(path))
	return d, config
}

func (d *decoder) config(root *tomldoc.Node) *Config {
	config := &Config{}
	d.table(rootKey(), root, reflect.ValueOf(config).Elem(), written{})
	return config
}

// complete adds what depends on the process and on the files beside the config.
func (c *Config) complete(dir string) {
	for _, runner := range c.Runners {
		runner.URL, runner.Token = expand(runner.URL), expand(runner.Token)
		if runner.Token != "" {
			runner.TokenFile = ""
		}
		runner.ReadTokenFile()
		runner.Executor = strings.ToLower(runner.Executor)
		if len(c.Labels) > 0 {
			labels := maps.Clone(c.Labels)
			maps.Copy(labels, runner.Labels)
			runner.Labels = labels
		}
		if u, err := url.Parse(runner.URL); err == nil && runner.TLSCAFile == "" {
			ca := filepath.Join(dir, "certs", u.Hostname()+".crt")
			if _, err := os.Stat(ca); err == nil {
				runner.TLSCAFile = ca
			}
		}
	}
}

// ReadTokenFile takes the token from token_file. A file that is missing or empty leaves it as it is.
func (r *Runner) ReadTokenFile() {
	if r.TokenFile != "" {
		text, _ := readText(r.TokenFile)
		r.Token = cmp.Or(strings.TrimSpace(string(text)), r.Token)
	}
}

// expand also trims, because a value from a Secret often ends in a newline.
func expand(text string) string { return strings.TrimSpace(os.ExpandEnv(text)) }

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s is over the limit of %d MiB: check that it is the right file", path, maxFileSize>>20)
	}
	return data, err
}

func readText(path string) ([]byte, error) {
	data, err := readFile(path)
	return textfile.Decode(data), err
}
