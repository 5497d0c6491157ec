//go:build linux

package git

import (
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
)

// The variables with which a job asks for a part of a large repository.
const (
	sparseVariable = "PODRUNNER_SPARSE_PATHS"
	filterVariable = "PODRUNNER_GIT_FILTER"

	maxSparsePaths = 10_000
)

// subset is zero for the whole repository.
type subset struct {
	// folders are checked out whole, with the files that lie directly in each folder above them.
	folders []string
	// filter is that of a partial clone.
	filter string
}

func readSubset(j jobenv.Job) (s subset, err error) {
	if s.folders, err = parseFolders(j.Variables.Get(sparseVariable)); err != nil {
		return s, err
	}
	if s.filter = word(j.Variables, filterVariable); s.filter == "none" {
		s.filter = ""
	}
	if s.filter != "" && !regexp.MustCompile(`^(blob:none|blob:limit=\d{1,9}[kmg]?|tree:\d{1,4})$`).MatchString(s.filter) {
		return s, job.Failf(job.ScriptFailure, "%s=%.80q is not blob:none, blob:limit=<size, such as 1m>, tree:<depth> or none", filterVariable, s.filter)
	}
	return s, nil
}

// parseFolders takes one folder a line, or a single line of them with spaces between.
func parseFolders(text string) (folders []string, err error) {
	text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")) // YAML ends a folded line with a newline.
	names := strings.Fields(text)
	if strings.Contains(text, "\n") {
		names = strings.Split(text, "\n")
	}
	if len(names) > maxSparsePaths {
		return nil, job.Failf(job.ScriptFailure, "%s has more than %d paths; name the folders above them", sparseVariable, maxSparsePaths)
	}
	for _, name := range names {
		switch name = strings.TrimSpace(name); {
		case name == "":
		case strings.ContainsAny(name, "*?\\") || strings.HasPrefix(name, "!"):
			return nil, job.Failf(job.ScriptFailure, "%s has the pattern %.200q; name whole folders, such as services/api", sparseVariable, name)
		case slices.Contains(strings.Split(name, "/"), "..") || strings.ContainsFunc(name, func(r rune) bool { return r < ' ' }):
			return nil, job.Failf(job.ScriptFailure, "%s has %.200q, which is no folder of a repository; give paths from its top, such as services/api", sparseVariable, name)
		default:
			folders = append(folders, path.Join("/", name))
		}
	}
	slices.Sort(folders)
	return slices.Compact(folders), nil
}

// conePatterns are those that `git sparse-checkout set` writes, for folders that are sorted and start with a slash.
func conePatterns(folders []string) string {
	escape := strings.NewReplacer("[", `\[`).Replace
	patterns, whole, written := []string{"/*", "!/*/"}, map[string]bool{}, map[string]bool{}
	for _, folder := range folders {
		var parents []string
		for parent := path.Dir(folder); parent != "/"; parent = path.Dir(parent) {
			parents = append(parents, parent)
		}
		if folder == "/" || slices.ContainsFunc(parents, func(parent string) bool { return whole[parent] }) {
			continue
		}
		for _, parent := range slices.Backward(parents) {
			if !written[parent] {
				written[parent], patterns = true, append(patterns, escape(parent)+"/", "!"+escape(parent)+"/*/")
			}
		}
		whole[folder], patterns = true, append(patterns, escape(folder)+"/")
	}
	return strings.Join(patterns, "\n") + "\n"
}

func (s subset) filterFlag() []string {
	if s.filter == "" {
		return nil
	}
	return []string{"--filter=" + s.filter}
}

// narrow makes the checkout sparse. The settings are in a file that goes with the pod, so no later job in the folder has them.
func (s *Sources) narrow() error {
	if len(s.folders) == 0 {
		return nil
	}
	config := filepath.Join(string(s.files), "git-sparse")
	return errors.Join(
		os.WriteFile(config, []byte(settings{{"core.sparseCheckout", "true"}, {"core.sparseCheckoutCone", "true"}}.text()), 0o644),
		replaceFile(filepath.Join(s.gitDir(), "info", "sparse-checkout"), conePatterns(s.folders)),
		addConfig(s.gitDir(), settings{{"include.path", config}}.text()))
}

func (s *Sources) warnOfMissingFolders() {
	missing := slices.DeleteFunc(slices.Clone(s.folders), func(folder string) bool { return exists(s.dir + folder) })
	if len(missing) > 0 {
		s.Log.Warnf("The commit lacks %d of the folders in %s, such as %q. If the variable has several lines, each is one folder.", len(missing), sparseVariable, missing[0][1:])
	}
}

// narrowAgain removes the files outside the sparse folders that git-lfs has written.
func (s *Sources) narrowAgain(ctx context.Context, gitFlags []string) error {
	if len(s.folders) == 0 {
		return nil
	}
	// The index may lack a file that git-lfs wrote late, and git would then leave it as a changed one.
	return s.gitEach(ctx,
		slices.Concat(gitFlags, []string{"update-index", "-q", "--ignore-submodules", "--refresh"}),
		slices.Concat(gitFlags, []string{"sparse-checkout", "reapply"}))
}
