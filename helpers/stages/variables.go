//go:build linux

package stages

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/helpers/git"
	"github.com/podrunner/gitlab-runner/helpers/script"
)

const maxEnvFile = 4 << 20

// variables are those that a script would see now.
func (p *player) variables() job.Variables {
	variables := slices.Clone(p.Plan.Variables)
	for i, v := range variables {
		if v.File {
			variables[i].Value = p.projectDir.temporary(v.Key)
		}
	}
	variables = append(variables,
		job.Variable{Key: "CI_JOB_STATUS", Value: p.status},
		job.Variable{Key: "GITLAB_ENV", Value: p.projectDir.envFile()})
	variables = append(variables, git.ScriptVariables(p.Plan, variables, p.ScriptsDir)...)

	text, err := readEnvFile(p.projectDir.envFile())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		p.warnOnce(fmt.Sprintf("Ignoring $GITLAB_ENV: %v.", err))
	}
	added, badLine := parseEnvFile(string(text))
	if badLine > 0 {
		// The line itself may be part of a secret.
		p.warnOnce(fmt.Sprintf("Ignoring the lines of $GITLAB_ENV that are not NAME=value. The first is line %d.", badLine))
	}
	return append(variables, added...)
}

// readEnvFile does not trust the file: a script may have put a link or a pipe in its place.
func readEnvFile(path string) ([]byte, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	text, err := io.ReadAll(io.LimitReader(file, maxEnvFile+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxEnvFile {
		return nil, fmt.Errorf("it is larger than %d MiB; pass large values in files", maxEnvFile>>20)
	}
	return text, nil
}

// parseEnvFile takes values as they stand: quotes stay, and nothing is expanded.
func parseEnvFile(text string) (variables job.Variables, firstBadLine int) {
	number := 0
	for line := range strings.Lines(text) {
		number++
		line = strings.TrimLeft(strings.TrimRight(line, "\r\n"), " \t\ufeff")
		switch key, value, found := strings.Cut(line, "="); {
		case found && script.IsName(key):
			variables = append(variables, job.Variable{Key: key, Value: value})
		case line != "" && line[0] != '#' && firstBadLine == 0:
			firstBadLine = number
		}
	}
	return variables, firstBadLine
}
