package compose

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/spelling"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/rules"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/tree"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/variables"
)

var includeKinds = []string{"local", "project", "remote", "template", "component"}

// fetch gets one file. It has its name even if it fails.
type fetch func() (file, error)

// resolve fetches the files that one entry of `include` names, if its rules allow.
func (c *composer) resolve(ctx context.Context, entry tree.Value, parent file) iter.Seq[file] {
	return func(yield func(file) bool) {
		if !entry.IsSet() {
			return
		}
		if c.Server.noteEntry(entry); !c.admits(entry, parent) {
			return
		}
		for _, fetch := range c.locate(ctx, entry, parent) {
			if c.includes++; c.includes > maxIncludes {
				entry.Failf("there are more than %d includes, nested and repeated ones counted: merge some files", maxIncludes)
			}
			if c.report.Failed() {
				return
			}
			f, err := fetch()
			if err != nil {
				c.cannotRead(entry, f, err)
			} else if c.report.Failed() || !yield(f) {
				return
			}
		}
	}
}

// cannotRead reports an error, or skips the file if it is on a server and the user allows that.
func (c *composer) cannotRead(entry tree.Value, f file, err error) {
	if errors.Is(err, errPrivate) {
		f.name = "a file on another server" // Its name may hold the value.
	}
	switch {
	case f.isLocal || errors.Is(err, errIntegrity):
		entry.Failf("cannot read %s: %w", f.name, err)
	case c.PassOver || errors.Is(err, errors.ErrUnsupported):
		c.passedOver = append(c.passedOver, f.name)
		c.report.Suspect(f.name + " was passed over: " + err.Error())
		entry.Notef("%s is passed over, with its jobs: %v", f.name, err)
	default:
		entry.Failf("cannot read %s: %w; or go without it with --skip-missing-includes", f.name, err)
	}
}

func (c *composer) admits(entry tree.Value, parent file) bool {
	list := entry.Get("rules")
	if !list.IsSet() {
		return true
	}
	candidates := rules.Read(list, "when")
	for _, rule := range candidates {
		rule.Get("when").OneOf("always", "never")
	}
	_, ok := rules.First(candidates, rules.Facts{Variables: c.variablesOf(parent), Files: c.Files, Project: parent.project})
	return ok
}

func (c *composer) variablesOf(parent file) job.Variables {
	if parent.isTrigger {
		return c.TriggerVariables
	}
	return c.Variables
}

func (c *composer) locate(ctx context.Context, entry tree.Value, parent file) []fetch {
	expand := func(v tree.Value) string { return variables.Substitute(v.Str(), c.variablesOf(parent).Lookup) }
	kind, written := kindOf(entry, parent.isTrigger)
	location := expand(written)
	if entry.Kind != tree.Map && (strings.HasPrefix(location, "https://") || strings.HasPrefix(location, "http://")) {
		kind = "remote"
	}
	switch kind {
	case "local":
		if parent.isRemote {
			entry.Failf("a remote file has no repository to include from: use include:project")
			return nil
		}
		return c.inProject(ctx, entry, parent.project, location, parent)
	case "project":
		project := c.project(strings.Trim(location, "/"), expand(entry.Get("ref")))
		var all []fetch
		for _, name := range entry.Require("file").List() {
			all = append(all, c.inProject(ctx, name, project, expand(name), parent)...)
		}
		return all
	case "artifact":
		return []fetch{func() (f file, err error) {
			from := expand(entry.Get("job"))
			f = file{name: "artifact " + location + " of " + from, isLocal: true}
			f.data, err = readAll(c.Artifact(from, strings.TrimPrefix(path.Clean("/"+location), "/")))
			return f, err
		}}
	case "remote":
		if !isYAML(location) {
			written.Failf("the address must end in .yml or .yaml: after a query, add &.yml")
		}
		return []fetch{func() (file, error) { return c.remote(ctx, location, entry.Get("integrity").Str()) }}
	case "template":
		return []fetch{func() (file, error) {
			data, err := c.Server.Template(ctx, location)
			return file{name: "template " + location, data: data}, err
		}}
	case "component":
		return []fetch{func() (file, error) { return c.fetchComponent(ctx, location) }}
	}
	return nil
}

// project is the working tree for the commit that is being pushed, which no server has yet.
func (c *composer) project(path, ref string) rules.Project {
	if strings.EqualFold(path, c.Variables.Get("CI_PROJECT_PATH")) && ref != "" &&
		(ref == c.Variables.Get("CI_COMMIT_SHA") || ref == c.Variables.Get("CI_COMMIT_SHORT_SHA") || ref == c.Variables.Get("CI_COMMIT_REF_NAME")) {
		return rules.Project{}
	}
	return rules.Project{Path: path, Ref: ref}
}

// CheckChildEntry checks the form of an entry of a trigger's include.
func CheckChildEntry(entry tree.Value) { kindOf(entry, true) }

func kindOf(entry tree.Value, inTrigger bool) (kind string, location tree.Value) {
	if entry.Kind != tree.Map {
		return "local", entry
	}
	all, others := includeKinds, []string{"file", "ref", "inputs", "rules", "integrity", "cache"}
	if inTrigger {
		all, others = slices.Concat(all, []string{"artifact"}), append(others, "job")
	}
	entry.Allow(slices.Concat(all, others)...)
	for _, keyword := range []string{"integrity", "cache"} {
		if value := entry.Get(keyword); value.IsSet() && !entry.Get("remote").IsSet() {
			value.Failf("only a remote include takes it: remove it")
		}
	}
	if cache := entry.Get("cache"); cache.IsSet() {
		cache.Notef("include:cache is ignored: the file is fetched each time, and a copy is kept for use offline")
	}
	kinds := slices.DeleteFunc(slices.Clone(all), func(kind string) bool { return !entry.Get(kind).IsSet() })
	if len(kinds) != 1 {
		entry.Failf("set exactly one of %s", strings.Join(all, ", "))
		return "", entry
	}
	if kinds[0] == "artifact" {
		entry.Require("job").Str()
	}
	return kinds[0], entry.Get(kinds[0])
}

func (c *composer) inProject(ctx context.Context, entry tree.Value, project rules.Project, pattern string, parent file) []fetch {
	pattern = strings.TrimPrefix(path.Clean("/"+pattern), "/")
	paths := []string{pattern}
	if strings.Contains(pattern, "*") {
		all, err := c.Files.List(project)
		if err != nil {
			c.cannotRead(entry, file{name: nameIn(project, pattern), isLocal: project.Path == ""}, err)
			return nil
		}
		wildcard := compileWildcard(pattern)
		paths = slices.DeleteFunc(slices.Clone(all), func(p string) bool {
			return !wildcard.MatchString(p) || nameIn(project, p) == parent.name
		})
		if len(paths) == 0 {
			entry.Notef("include: no file matches %s", nameIn(project, pattern))
		}
	}
	var all []fetch
	for _, p := range paths {
		all = append(all, func() (file, error) { return c.projectFile(ctx, project, p) })
	}
	return all
}

// compileWildcard reads the globs of includes, where ** crosses folders wherever it stands.
func compileWildcard(pattern string) *regexp.Regexp {
	source := strings.NewReplacer(`\*\*`, `.*`, `\*`, `[^/]*`).Replace(regexp.QuoteMeta(strings.ToValidUTF8(pattern, "")))
	return regexp.MustCompile("^" + source + "$")
}

func nameIn(project rules.Project, path string) string {
	switch {
	case project.Path == "":
		return path
	case project.Ref == "":
		return project.Path + ":" + path
	}
	return project.Path + "@" + project.Ref + ":" + path
}

func (c *composer) projectFile(ctx context.Context, project rules.Project, name string) (f file, err error) {
	f = file{name: nameIn(project, name), project: project, isLocal: project.Path == ""}
	switch {
	case !isYAML(name):
		return f, errors.New("the name of an included file must end in .yml or .yaml")
	case project.Path != "":
		f.data, err = c.Server.File(ctx, project.Path, project.Ref, name)
		return f, err
	}
	f.data, err = readAll(c.Open(name))
	all, _ := c.Files.List(project)
	if _, pushed := slices.BinarySearch(all, name); err == nil && !pushed {
		c.report.Notef(tree.Position{File: name}, "git ignores or does not track %s, so GitLab would not find it to include: git add it", name)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return f, err
	}
	advice := "its path must start at the project's root"
	if nearest, _ := spelling.Nearest(name, all); nearest != "" {
		advice = fmt.Sprintf("did you mean %q?", nearest)
	}
	return f, noSuchFile(advice)
}

func isYAML(name string) bool {
	return slices.Contains([]string{".yml", ".yaml"}, strings.ToLower(path.Ext(name)))
}

// noSuchFile is fs.ErrNotExist with advice.
type noSuchFile string

func (advice noSuchFile) Error() string { return "there is no such file; " + string(advice) }

func (noSuchFile) Is(target error) bool { return target == fs.ErrNotExist }

func readAll(content io.ReadCloser, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return readLimited(content)
}

var errIntegrity = errors.New("review the file, then update the hash")

func (c *composer) remote(ctx context.Context, url, integrity string) (file, error) {
	data, err := c.Server.Remote(ctx, url)
	// What follows the path may be a secret, and names go into messages.
	name, _, _ := strings.Cut(credentials.ReplaceAllString(url, "://"), "?")
	if sum := sha256.Sum256(data); err == nil && integrity != "" {
		if found := "sha256-" + base64.StdEncoding.EncodeToString(sum[:]); found != integrity {
			err = fmt.Errorf("its integrity is %s, not %s: %w", found, integrity, errIntegrity)
		}
	}
	return file{name: name, data: data, isRemote: true}, err
}

var credentials = regexp.MustCompile(`://[^/@]*@`)
