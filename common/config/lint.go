package config

import (
	"cmp"

	"github.com/podrunner/gitlab-runner/common/config/internal/tomldoc"
)

// PodCheck is what went wrong in making a pod under one entry.
type PodCheck struct {
	// Patches has an error or nil for each pod_spec entry, if they were tried.
	Patches []error
	Pod     error
}

// Lint returns all that Load would warn of or fail on, and what would stop an
// entry from taking jobs. The faults that try finds are added where no other
// problem explains them. The Config is nil if Load would fail.
func Lint(path string, try func(*Runner) PodCheck) (*Config, []Problem, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, nil, err
	}
	d, config := decode(path, data, true)
	for i, runner := range config.Runners {
		entry := d.doc.Root.Child("runners").Children[i]
		if entry.Kind == tomldoc.Table && d.checkIdentity(entry, runner) && !d.full() {
			d.place(entry, try(runner))
		}
	}
	if d.failures > 0 {
		config = nil
	}
	return config, d.sorted(), nil
}

func (d *decoder) place(entry *tomldoc.Node, check PodCheck) {
	explained := d.hasProblem[entry]
	if patches := entry.Child("kubernetes").Child("pod_spec"); patches != nil && len(patches.Children) == len(check.Patches) {
		for i, patch := range patches.Children {
			if err := check.Patches[i]; err != nil && !d.hasProblem[patch] {
				d.warn(cmp.Or(patch.Child("patch"), patch), "%s cannot be applied: %.500v", describePatch(patch), err)
				explained = true
			}
		}
	}
	if check.Pod != nil && !explained {
		d.warn(entry, "a job would get no pod: %v", check.Pod)
	}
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
