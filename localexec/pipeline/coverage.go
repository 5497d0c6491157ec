package pipeline

import (
	"regexp"
	"slices"

	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/expression"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/tree"
)

var figure = regexp.MustCompile(`\d+(\.\d+)?`)

func readCoverage(v tree.Value) *regexp.Regexp {
	if !v.IsSet() {
		return nil
	}
	if !expression.IsPattern(v.Str()) {
		v.Failf(`write the pattern between slashes, as in '/^TOTAL.+?(\d+%%)$/'`)
		return nil
	}
	pattern, err := expression.CompilePattern(v.Text)
	if err != nil {
		v.Failf("%w", err)
	}
	return pattern
}

// HasCoverage reports whether the job has a pattern for its coverage.
func (j *Job) HasCoverage() bool { return j.coverage != nil }

// Coverage returns the figure that the job's pattern finds in a line of its log, or "".
// It is the first number in the last group of the last match.
func (j *Job) Coverage(line string) string {
	if j.coverage == nil {
		return ""
	}
	matches := j.coverage.FindAllStringSubmatch(line, -1)
	if len(matches) == 0 {
		return ""
	}
	for _, group := range slices.Backward(matches[len(matches)-1]) {
		if number := figure.FindString(group); number != "" {
			return number
		}
	}
	return ""
}
