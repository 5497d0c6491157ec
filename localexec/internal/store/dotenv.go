package store

import (
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/textfile"
)

const (
	maxDotenvSize = 1 << 20
	// These are a self-managed GitLab's limits, unless its administrator raises them.
	usualDotenvSize      = 5 << 10
	usualDotenvVariables = 20
)

var dotenvKey = regexp.MustCompile(`^\w+$`)

// readDotenv reads a report: one gzip member for each file, whose last line may have no end.
func readDotenv(report io.Reader) (job.Variables, error) {
	source := bufio.NewReader(report)
	var member gzip.Reader
	var all job.Variables
	for room := maxDotenvSize; ; {
		if err := member.Reset(source); errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return nil, err
		}
		member.Multistream(false)
		data, err := io.ReadAll(io.LimitReader(&member, int64(room)+1))
		if err != nil {
			return nil, err
		}
		if room -= len(data); room < 0 {
			return nil, fmt.Errorf("the dotenv report is larger than %d MiB: pass that much as an artifact", maxDotenvSize>>20)
		}
		variables, err := parseDotenv(data)
		if err != nil {
			return nil, fmt.Errorf("the dotenv report %s: %w", member.Name, err)
		}
		all = append(all, variables...)
	}
}

// parseDotenv keeps quotes, as GitLab does. Its errors repeat no text, which may be a secret.
func parseDotenv(data []byte) (job.Variables, error) {
	var variables job.Variables
	number := 0
	for line := range strings.Lines(string(textfile.Decode(data))) {
		number++
		line = strings.TrimSpace(line)
		if line == "" || strings.HasPrefix(line, "#") {
			return nil, fmt.Errorf("line %d is empty or a comment, which GitLab refuses: remove it", number)
		}
		if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
			return nil, fmt.Errorf("line %d is not text in UTF-8", number)
		}
		key, value, ok := strings.Cut(line, "=")
		if key = strings.TrimSpace(key); !ok || !dotenvKey.MatchString(key) {
			return nil, fmt.Errorf("line %d is not NAME=value with a name of letters, digits and _", number)
		}
		variables = append(variables, job.Variable{Key: key, Value: strings.TrimSpace(value)})
	}
	return variables, nil
}

// dotenvWarning is for a report of that packed size which some GitLabs would refuse, and else "".
func dotenvWarning(variables job.Variables, size int64) string {
	keys := map[string]bool{}
	for _, v := range variables {
		keys[v.Key] = true
	}
	if len(keys) <= usualDotenvVariables && size < usualDotenvSize {
		return ""
	}
	return fmt.Sprintf("the dotenv report has %d variables in %d bytes, and by default GitLab takes %d in %d: check your server's limits",
		len(keys), size, usualDotenvVariables, usualDotenvSize)
}
