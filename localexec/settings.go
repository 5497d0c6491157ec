package localexec

import (
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/localexec/internal/varfile"
	"github.com/podrunner/gitlab-runner/localexec/pipeline"
)

// The variables files, from the lowest rank to the highest: gitlab-ci-local's, then ours.
var (
	userVariables    = []string{".gitlab-ci-local/variables.yml", ".gitlab-runner/variables.yml"}
	projectVariables = []string{".gitlab-ci-local-variables.yml", ".podrunner-variables.yml"}
)

// FileVariable makes a variable whose value, in a job, is the path of a copy of this file.
func FileVariable(key, path string) (job.Variable, error) {
	content, err := varfile.Content(path)
	return varfile.Secret(key, content, true), err
}

// readSettings gathers what stands in for the variables of the project's settings.
// private names those that come from the home folder, and so were not given for this project.
func (p *Project) readSettings(request Request) (all []pipeline.Setting, private []string, _ error) {
	reader := varfile.Reader{Home: request.Home}
	if server, err := url.Parse(p.event.ServerURL); err == nil {
		reader.Project = server.Hostname() + "/" + p.event.ProjectPath
	}
	fromHome := map[string]bool{}
	for _, name := range slices.Concat(userVariables, projectVariables) {
		isUsers, dir := slices.Contains(userVariables, name), p.tree.Root
		if isUsers {
			dir = request.Home
		}
		if dir == "" {
			continue
		}
		// A file that came with the project must not send the user's own files to its jobs.
		reader.MayReadFiles = isUsers || p.tree.InRepository() &&
			!slices.ContainsFunc(p.tree.Files, func(file string) bool { return strings.EqualFold(file, name) })
		path := filepath.Join(dir, name)
		if info, err := os.Lstat(path); err == nil && !reader.MayReadFiles && !info.Mode().IsRegular() {
			return nil, nil, fmt.Errorf("%s may have come with the project, and is a link or a folder: put a file in its place", path)
		}
		settings, err := reader.Read(path)
		if err != nil {
			return nil, nil, err
		}
		for _, setting := range settings {
			if isUsers {
				fromHome[setting.Key] = true
			} else if setting.Scope == "" {
				delete(fromHome, setting.Key)
			}
		}
		if all = append(all, settings...); len(settings) > 0 {
			p.note("Jobs get the variables of " + shortPath(path))
		}
	}
	for _, v := range request.Secrets {
		all = append(all, pipeline.Setting{Variable: v})
	}
	for _, v := range slices.Concat(request.Secrets, request.Variables) {
		delete(fromHome, v.Key)
	}
	return all, slices.Sorted(maps.Keys(fromHome)), nil
}
