package config

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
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
	doc, problem := parseDocument(path, data)
	if problem != nil {
		return nil, nil, errors.New(problem.String())
	}
	d := decoder{report: report{file: path, doc: doc}}
	config := d.config(doc.Root)
	warnings, err := d.outcome()
	if err != nil {
		return nil, warnings, err
	}
	config.complete(filepath.Dir(path))
	return config, warnings, nil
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
	if err != nil {
		return nil, err
	}
	return textfile.Decode(data)
}

func parseDocument(path string, data []byte) (*tomldoc.Document, *Problem) {
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, &Problem{File: path, Message: err.Error(), fatal: true}
	}
	doc, err := tomldoc.Parse(text)
	if err == nil {
		return doc, nil
	}
	problem := &Problem{File: path, Message: err.Error(), fatal: true}
	if syntax, ok := errors.AsType[*tomldoc.SyntaxError](err); ok {
		problem.Line, problem.Column = syntax.Line, syntax.Column
		problem.Message = "not valid TOML: " + syntax.Message + syntaxCure(string(text), syntax.Line)
	}
	return nil, problem
}

// syntaxCure knows the usual ways in which a line that looks right is not.
func syntaxCure(text string, number int) string {
	line := strings.SplitN(text, "\n", number+1)[number-1]
	name, value, _ := strings.Cut(line, "=")
	name, value = strings.TrimSpace(name), strings.TrimSpace(value)
	switch {
	case strings.ContainsAny(line, "“”‘’"):
		return ": the line has curly quotes, and needs straight ones"
	case strings.ContainsAny(line, "\u00a0\u200b\ufeff"):
		return ": the line has an invisible character, such as a no-break space: type it anew"
	case strings.Contains(line, "\r"):
		return ": the line ends in a lone carriage return: save the file with LF or CRLF line ends"
	case strings.Contains(line, "{{"):
		return ": the line has a template's {{ }}, which must be rendered first"
	case value == "" || !bareKey.MatchString(name):
		return ""
	case strings.EqualFold(value, "true") || strings.EqualFold(value, "false"):
		if value != strings.ToLower(value) {
			return fmt.Sprintf(": write the value of %s in lower case", name)
		}
	case !strings.ContainsAny(value[:1], `"'[{`) && strings.Trim(value, "0123456789") != "":
		return fmt.Sprintf(": if the value of %s is text, put it in quotes", name)
	}
	return ""
}

var bareKey = regexp.MustCompile(`^[\w.-]+$`)
