package planner

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/version"
)

// origin is who wrote a variable's value.
type origin int

const (
	fromRunner origin = iota
	fromConfig
	fromJob
	// fromFlags is for scripts alone: the flags would double the size of a pod, and the API server's work for it.
	fromFlags
)

type definition struct {
	job.Variable
	origin origin
}

// definitions lists every variable, unexpanded, from the lowest precedence to the highest.
func (p *planner) definitions() []definition {
	var list []definition
	add := func(from origin, variables ...job.Variable) {
		for _, v := range variables {
			list = append(list, definition{v, from})
		}
	}
	flags := p.flags.Values()
	for _, name := range slices.Sorted(maps.Keys(flags)) {
		add(fromFlags, literal(name, strconv.FormatBool(flags[name])))
	}
	if image := p.Payload.Image.Name; image != "" {
		add(fromJob, job.Variable{Key: "CI_JOB_IMAGE", Value: image, Public: true})
	}
	add(fromRunner, literal("CI_RUNNER_SHORT_TOKEN", p.Runner.ShortToken()))
	add(fromConfig, parseEnvironment(p.Runner.Environment)...)
	add(p.dirs.origin, literal("CI_PROJECT_DIR", p.dirs.project))
	add(fromRunner,
		literal("CI_BUILDS_DIR", p.dirs.builds),
		literal("CI_CONCURRENT_ID", strconv.Itoa(p.Slot.Runner)),
		literal("CI_CONCURRENT_PROJECT_ID", strconv.Itoa(p.Slot.Project)),
		literal("CI_SERVER", "yes"),
		literal("CI_JOB_STATUS", "running"),
		literal("CI_JOB_TIMEOUT", strconv.Itoa(int(p.ticket.Timeout.Seconds()))),
	)
	if flags["FF_NETWORK_PER_BUILD"] {
		name := fmt.Sprintf("runner-%s-%d-%d-%d", p.Runner.ShortToken(), p.ticket.ProjectID, p.Slot.Project, p.ticket.ID)
		add(fromRunner, literal("CI_BUILD_NETWORK_NAME", strings.ToLower(name)))
	}
	add(fromRunner, p.tlsFiles()...)
	add(fromJob, p.Payload.Variables...)
	add(fromRunner,
		literal("CI_DISPOSABLE_ENVIRONMENT", "true"),
		literal("CI_RUNNER_VERSION", version.GitLabRunner),
		literal("CI_RUNNER_REVISION", version.GitLabRunnerRevision),
		literal("CI_RUNNER_EXECUTABLE_ARCH", runtime.GOOS+"/"+runtime.GOARCH),
		literal("PODRUNNER_VERSION", version.Version),
	)
	add(fromJob, p.secrets...)
	add(p.dirs.origin, literal(job.TempDirVariable, p.dirs.project+".tmp"))
	return list
}

func (p *planner) tlsFiles() job.Variables {
	var files job.Variables
	add := func(key, content string, public bool) {
		files = append(files, job.Variable{Key: key, Value: content, Public: public, File: true, Raw: true})
	}
	if p.Server.CA != "" {
		add("CI_SERVER_TLS_CA_FILE", p.Server.CA, true)
	}
	if p.Server.Cert != "" && p.Server.Key != "" {
		add("CI_SERVER_TLS_CERT_FILE", p.Server.Cert, true)
		add("CI_SERVER_TLS_KEY_FILE", p.Server.Key, false)
	}
	return files
}

func literal(key, value string) job.Variable {
	return job.Variable{Key: key, Value: value, Public: true, Raw: true}
}

// parseEnvironment reads KEY=VALUE entries. The config's loader warns of the others.
func parseEnvironment(entries []string) job.Variables {
	var list job.Variables
	for _, entry := range entries {
		if key, value, ok := strings.Cut(entry, "="); ok && key != "" {
			list = append(list, job.Variable{Key: key, Value: value})
		}
	}
	return list
}
