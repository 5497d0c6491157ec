package config

import (
	"cmp"
	"path/filepath"

	"github.com/podrunner/gitlab-runner/common/config/internal/tomldoc"
)

// Lint returns all that Load would warn of or fail on, and what would stop an
// entry from taking jobs. try may find more in an entry that looks right; its
// error is placed at that entry. The Config is nil if Load would fail.
func Lint(path string, try func(*Runner) error) (*Config, []Problem, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, nil, err
	}
	doc, problem := parseDocument(path, data)
	if problem != nil {
		return nil, []Problem{*problem}, nil
	}
	d := decoder{report: report{file: path, doc: doc}, strict: true}
	config := d.config(doc.Root)
	config.complete(filepath.Dir(path))
	clean := len(d.problems) == 0
	for i, runner := range config.Runners {
		entry := doc.Root.Child("runners").Children[i]
		if entry.Kind != tomldoc.Table || !d.checkIdentity(entry, runner) || !clean {
			continue
		}
		if err := try(runner); err != nil {
			d.warn(entry, "no job can run under this entry: %v", err)
		}
	}
	if d.failures > 0 {
		config = nil
	}
	return config, d.sorted(), nil
}

// checkIdentity reports whether the entry is one that this runner would serve.
func (d *decoder) checkIdentity(entry *tomldoc.Node, runner *Runner) bool {
	executor := entry.Child("executor")
	if runner.Executor != "" && runner.Executor != "kubernetes" {
		d.warn(cmp.Or(executor, entry), "the executor %q is not supported. This entry takes no jobs: only kubernetes does", shorten(runner.Executor))
		return false
	}
	// An entry with no token is a template, which `register` completes.
	if entry.Child("token").Text() == "" {
		return true
	}
	if entry.Child("url").Text() == "" {
		d.warn(entry, "[[runners]] needs url, the address of GitLab")
	}
	if executor.Text() == "" {
		d.warn(entry, `[[runners]] needs executor = "kubernetes"`)
	}
	return true
}
