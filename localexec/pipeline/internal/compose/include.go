package compose

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"path"
	"regexp"
	"slices"
	"strings"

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
		if !entry.IsSet() || !c.admits(entry, parent) {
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
				entry.Failf("cannot read %s: %w", f.name, err)
			}
			if c.report.Failed() || !yield(f) {
				return
			}
		}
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
	_, ok := rules.First(candidates, rules.Facts{Variables: c.Variables, Files: c.Files, Project: parent.project})
	return ok
}

func (c *composer) expand(v tree.Value) string {
	return variables.Substitute(v.Str(), c.Variables.Lookup)
}

func (c *composer) locate(ctx context.Context, entry tree.Value, parent file) []fetch {
	kind, location := c.kindOf(entry)
	switch kind {
	case "local":
		return c.inProject(ctx, entry, parent.project, location, parent)
	case "project":
		project := rules.Project{Path: strings.Trim(location, "/"), Ref: c.expand(entry.Get("ref"))}
		var all []fetch
		for _, name := range entry.Require("file").List() {
			all = append(all, c.inProject(ctx, name, project, c.expand(name), parent)...)
		}
		return all
	case "remote":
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

func (c *composer) kindOf(entry tree.Value) (kind, location string) {
	if entry.Kind != tree.Map {
		if location = c.expand(entry); strings.HasPrefix(location, "https://") || strings.HasPrefix(location, "http://") {
			return "remote", location
		}
		return "local", location
	}
	entry.Allow(slices.Concat(includeKinds, []string{"file", "ref", "inputs", "rules", "integrity", "cache"})...)
	if cache := entry.Get("cache"); cache.IsSet() {
		cache.Notef("include:cache is passed over: the file is fetched each time, and its copy serves offline")
	}
	kinds := slices.DeleteFunc(slices.Clone(includeKinds), func(kind string) bool { return !entry.Get(kind).IsSet() })
	if len(kinds) != 1 {
		entry.Failf("set exactly one of %s", strings.Join(includeKinds, ", "))
		return "", ""
	}
	return kinds[0], c.expand(entry.Get(kinds[0]))
}

func (c *composer) inProject(ctx context.Context, entry tree.Value, project rules.Project, pattern string, parent file) []fetch {
	pattern = strings.TrimPrefix(path.Clean("/"+pattern), "/")
	paths := []string{pattern}
	if strings.Contains(pattern, "*") {
		all, err := c.Files.List(project)
		if err != nil {
			entry.Failf("cannot list %s: %w", nameIn(project, pattern), err)
		}
		wildcard := compileWildcard(pattern)
		paths = slices.DeleteFunc(slices.Sorted(slices.Values(all)), func(p string) bool {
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
	f = file{name: nameIn(project, name), project: project}
	switch extension := strings.ToLower(path.Ext(name)); {
	case extension != ".yml" && extension != ".yaml":
		return f, errors.New("the name of an included file must end in .yml or .yaml")
	case project.Path != "":
		f.data, err = c.Server.File(ctx, project.Path, project.Ref, name)
		return f, err
	}
	content, err := c.Tree.Open(name)
	if err == nil {
		defer content.Close()
		f.data, err = readLimited(content)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return f, err
	}
	advice := "its path must start at the project's root"
	if all, err := c.Files.List(project); err == nil {
		if nearest, _ := spelling.Nearest(name, all); nearest != "" {
			advice = fmt.Sprintf("did you mean %q?", nearest)
		}
	}
	return f, errors.New("there is no such file; " + advice)
}

func (c *composer) remote(ctx context.Context, url, integrity string) (file, error) {
	data, err := c.Server.Remote(ctx, url)
	// What follows the path may be a secret, and names go into messages.
	name, _, _ := strings.Cut(credentials.ReplaceAllString(url, "://"), "?")
	if sum := sha256.Sum256(data); err == nil && integrity != "" {
		if found := "sha256-" + base64.StdEncoding.EncodeToString(sum[:]); found != integrity {
			err = fmt.Errorf("its integrity is %s, not %s: review the file, then update the hash", found, integrity)
		}
	}
	return file{name: name, data: data}, err
}

var credentials = regexp.MustCompile(`://[^/@]*@`)
