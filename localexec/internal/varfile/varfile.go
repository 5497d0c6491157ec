// Package varfile reads the files in which a user keeps the variables of a project's settings.
package varfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/textfile"
	"github.com/podrunner/gitlab-runner/localexec/pipeline"
)

const (
	maxFileSize = 1 << 20
	maxTotal    = 16 << 20
)

var (
	validName  = regexp.MustCompile(`^\w+$`)
	assignment = regexp.MustCompile(`^(?:export\s+)?(\w+)=(.*)$`)
	errorLine  = regexp.MustCompile(`: line \d+`)
	pathLike   = regexp.MustCompile(`^~?/.*$`)
)

// Reader reads the variables of one project.
type Reader struct {
	// Project is its host and path, as in gitlab.com/group/app.
	Project string
	Home    string
	// MayReadFiles lets a value name a file on this machine. It is for files that the user wrote.
	MayReadFiles bool

	path     string
	settings []pipeline.Setting
	size     int
}

// Content reads a file that holds a variable's value.
func Content(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if len(data) > maxFileSize {
		return "", fmt.Errorf("%s is larger than %d MiB: check that it is the right file", path, maxFileSize>>20)
	}
	return string(data), err
}

// Secret makes a variable that is taken as it is, and masked unless it is too short to tell from other text.
func Secret(key, value string, file bool) job.Variable {
	return job.Variable{Key: key, Value: value, File: file, Raw: true, Masked: len(strings.TrimSpace(value)) >= job.ShortestSecret}
}

// Read lists a file's variables from the lowest rank to the highest. A file that is not there has none.
// The errors repeat no value.
func (r Reader) Read(path string) ([]pipeline.Setting, error) {
	text, err := Content(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	r.path = path
	err = r.parse(textfile.Decode([]byte(text)))
	return r.settings, err
}

func (r *Reader) failf(line int, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %w", r.path, line, fmt.Errorf(format, args...))
}

func (r *Reader) parse(text []byte) error {
	lines := strings.Split(string(text), "\n")
	for i := range lines {
		lines[i] = strings.TrimSpace(lines[i])
	}
	if i := slices.IndexFunc(lines, isContent); i < 0 || assignment.MatchString(lines[i]) {
		return r.parseAssignments(lines)
	}
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		// The parser's own words may quote a value.
		return fmt.Errorf("%s is not YAML%s: write NAME: value, with quotes around the value", r.path, errorLine.FindString(err.Error()))
	}
	if len(document.Content) == 0 {
		return nil
	}
	return r.parseSections(document.Content[0])
}

func isContent(line string) bool { return line != "" && !strings.HasPrefix(line, "#") }

func (r *Reader) parseAssignments(lines []string) error {
	for i, line := range lines {
		if !isContent(line) {
			continue
		}
		parts := assignment.FindStringSubmatch(line)
		if parts == nil {
			return r.failf(i+1, "want NAME=value: for a value of several lines, write the file as YAML")
		}
		value := parts[2]
		if len(value) > 1 && strings.ContainsAny(value[:1], `"'`) && value[0] == value[len(value)-1] {
			value = value[1 : len(value)-1]
		}
		r.settings = append(r.settings, pipeline.Setting{Variable: Secret(parts[1], value, false)})
	}
	return nil
}

// entries calls visit for each key of a map, up to the first error.
func (r *Reader) entries(n *yaml.Node, visit func(key, value *yaml.Node) error) error {
	if n.Kind != yaml.MappingNode && n.Tag != "!!null" {
		return r.failf(n.Line, "want a map, as in NAME: value")
	}
	for pair := range slices.Chunk(n.Content, 2) {
		value := pair[1]
		if value.Kind == yaml.AliasNode {
			value = value.Alias
		}
		if r.size += 64 + len(value.Value); r.size > maxTotal {
			return r.failf(pair[0].Line, "the variables take more than %d MiB: keep fewer", maxTotal>>20)
		}
		if err := visit(pair[0], value); err != nil {
			return err
		}
	}
	return nil
}

// parseSections takes the variables for all projects, then those of the groups, then the project's own.
func (r *Reader) parseSections(root *yaml.Node) error {
	type section struct {
		// rank is the length of the path that the section is for.
		rank      int
		variables *yaml.Node
	}
	var sections []section
	err := r.entries(root, func(key, value *yaml.Node) error {
		switch key.Value {
		case "global":
			sections = append(sections, section{0, value})
		case "group", "project":
			return r.entries(value, func(address, variables *yaml.Node) error {
				path := strings.Trim(strings.TrimSuffix(strings.Replace(strings.ToLower(address.Value), ":", "/", 1), ".git"), "/")
				if own := strings.ToLower(r.Project); own == path || key.Value == "group" && strings.HasPrefix(own, path+"/") {
					sections = append(sections, section{len(path), variables})
				}
				return nil
			})
		default:
			return r.parseVariable(key, value)
		}
		return nil
	})
	slices.SortStableFunc(sections, func(a, b section) int { return a.rank - b.rank })
	for _, s := range sections {
		if err == nil {
			err = r.entries(s.variables, r.parseVariable)
		}
	}
	return err
}

func (r *Reader) parseVariable(key, value *yaml.Node) error {
	if !validName.MatchString(key.Value) {
		return r.failf(key.Line, "a variable's name has only letters, digits and _")
	}
	if value.Kind != yaml.MappingNode {
		return r.add(key.Value, value, "", "", true)
	}
	kind, masked := "", true
	var scoped [][2]*yaml.Node
	err := r.entries(value, func(field, content *yaml.Node) error {
		switch {
		case field.Value == "type" && (content.Value == "file" || content.Value == "variable"):
			kind = content.Value
		case field.Value == "masked" && content.Tag == "!!bool":
			return content.Decode(&masked)
		case field.Value == "value":
			scoped = append(scoped, [2]*yaml.Node{{}, content})
		case field.Value == "values":
			return r.entries(content, func(scope, text *yaml.Node) error {
				scoped = append(scoped, [2]*yaml.Node{scope, text})
				return nil
			})
		default:
			return r.failf(field.Line, "%s takes `value` or `values`, `type: file` or `type: variable`, and `masked: false`", key.Value)
		}
		return nil
	})
	if err == nil && len(scoped) == 0 {
		return r.failf(key.Line, "%s has no value: add one", key.Value)
	}
	slices.SortStableFunc(scoped, func(a, b [2]*yaml.Node) int { return exactness(a[0].Value) - exactness(b[0].Value) })
	for _, pair := range scoped {
		if err == nil {
			err = r.add(key.Value, pair[1], pair[0].Value, kind, masked)
		}
	}
	return err
}

// exactness ranks scopes as GitLab does: all environments, then a pattern, then one name.
func exactness(scope string) int {
	switch {
	case scope == "" || scope == "*":
		return 0
	case strings.Contains(scope, "*"):
		return 1
	}
	return 2
}

func (r *Reader) add(key string, value *yaml.Node, scope, kind string, masked bool) error {
	if value.Kind != yaml.ScalarNode {
		return r.failf(value.Line, "the value of %s must be text: put quotes around it", key)
	}
	text, isFile := value.Value, kind == "file"
	if path, ok := r.fileNamedBy(text); ok && kind != "variable" {
		if !r.MayReadFiles {
			return r.failf(value.Line, "%s names a file of this machine, which is not allowed because this variables file may have come with the project: pass it with --file-var, or give it `type: variable`", key)
		}
		var err error
		if text, err = Content(path); err != nil {
			return r.failf(value.Line, "%s: %w", key, err)
		}
		isFile, r.size = true, r.size+len(text)
	}
	setting := pipeline.Setting{Variable: Secret(key, text, isFile)}
	if setting.Masked = setting.Masked && masked; exactness(scope) > 0 {
		setting.Scope = scope
	}
	r.settings = append(r.settings, setting)
	return nil
}

// fileNamedBy takes a value for a path if it starts with ~/, or with / and there is such a file.
func (r *Reader) fileNamedBy(value string) (string, bool) {
	if !pathLike.MatchString(value) {
		return "", false
	}
	if inHome, ok := strings.CutPrefix(value, "~/"); ok {
		return filepath.Join(r.Home, inHome), true
	}
	info, err := os.Stat(value)
	return value, err == nil && info.Mode().IsRegular()
}
