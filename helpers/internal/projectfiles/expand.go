package projectfiles

import (
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
)

// reference is what may stand between ${ and }: NAME, NAME:-text, NAME-text, NAME:offset or NAME:offset:length.
var reference = regexp.MustCompile(`^(\w+)(?:(:?-)([^{]*)|:(\d{1,9})(?::(\d{1,9}))?)?$`)

// Expand replaces variables in a path or name as a shell would between double
// quotes, but runs no command. It warns of a form that it does not know.
func Expand(j jobenv.Job, text string) string {
	if strings.Contains(text, "$(") || strings.Contains(text, "`") {
		j.Log.Warnf("%s: the command is left as it stands: have a script write its output to $GITLAB_ENV", text)
	}
	return os.Expand(text, func(inner string) string {
		value, ok := resolve(j.Variables, inner)
		if !ok {
			j.Log.Warnf("%s: ${%s} is left as it stands: use $NAME, ${NAME:-default} or ${NAME:offset:length}", text, inner)
			return "${" + inner + "}"
		}
		return value
	})
}

func resolve(variables job.Variables, inner string) (string, bool) {
	if inner == "$" {
		return "$", true
	}
	parts := reference.FindStringSubmatch(inner)
	if parts == nil {
		return "", false
	}
	name, operator, fallback, offset, length := parts[1], parts[2], parts[3], parts[4], parts[5]
	value, set := variables.Lookup(name)
	if operator == ":-" && value == "" || operator == "-" && !set {
		return variables.Expand(fallback), true
	}
	if start, err := strconv.Atoi(offset); err == nil {
		runes := []rune(value)
		runes = runes[min(start, len(runes)):]
		if count, err := strconv.Atoi(length); err == nil {
			runes = runes[:min(count, len(runes))]
		}
		value = string(runes)
	}
	return value, true
}
