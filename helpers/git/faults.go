//go:build linux

package git

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"syscall"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/helpers/internal/projectfiles"
)

// fault is why git failed. It exits with 128 for nearly everything, so only its words tell.
type fault int

const (
	// unknown may be the fault of what is in the folder.
	unknown fault = iota
	refusal
	outage
	untrusted
	noMemory
	noRoom
)

const killedExitCode = 128 + int(syscall.SIGKILL)

// signs are tried in order: a refusal or a full disk also ends the connection.
var signs = []struct {
	fault fault
	words string
}{
	{noMemory, `died of signal 9|out of memory|cannot allocate memory`},
	{noRoom, `no space left on device|disk quota exceeded|out of diskspace`},
	{untrusted, `ssl certificate problem|certificate verification failed|x509: |subject name .*match|problem with the ssl ca cert`},
	{outage, `(returned error:|http|http code|response) (5\d\d|408|429)\b|server error|(response|lfs): fatal error|rate limit|currently unable to handle|` +
		`(failed to|couldn't|could not) (connect|resolve (host|proxy))|connection (refused|reset)|timed out|i/o timeout|dial tcp|` +
		`empty reply from server|(recv|send) failure|network is unreachable|no route to host|` +
		`ssl_error_syscall|non-properly terminated|unexpected eof|error in the pull function|not closed cleanly|transfer closed`},
	{refusal, `(returned error:|http) 4\d\d\b|authentication failed|could not read username|couldn't find remote ref|not our ref|` +
		`repository '.*' not found|could not read from remote repository|remote error|failed to fetch some objects`},
	{outage, `rpc failed|early eof|unexpected disconnect|remote end hung up|bytes of body are still expected|expected flush after`},
	{untrusted, `unable to access 'http.*': .*(ssl|tls)`},
	{refusal, `unable to access 'http`},
}

// diagnose compiles its patterns only when git has complained, which spares other jobs that time.
func diagnose(exitCode int, said string) fault {
	if exitCode == killedExitCode {
		return noMemory
	}
	if said == "" {
		return unknown
	}
	// A server's own words may be about its disk or its memory.
	said = regexp.MustCompile(`(?m)^remote: (fatal|error): .*`).ReplaceAllString(strings.ToLower(said), "remote end hung up")
	for _, sign := range signs {
		if regexp.MustCompile(sign.words).MatchString(said) {
			return sign.fault
		}
	}
	return unknown
}

// platformFaults are not the job's, so they have no exit code for allow_failure to match.
var platformFaults = map[fault]string{
	outage:    "the server kept failing, or could not be reached",
	untrusted: "TLS failed; if the server's certificate is not trusted, add its CA with tls-ca-file, or with SSL_CERT_FILE for another host",
	noMemory:  "it was killed or denied memory; if the helper container ran out, raise helper_memory_limit",
	noRoom:    "the volume of builds_dir is full",
}

// commandError is a git or a hook that ran and failed.
type commandError struct {
	*job.Failure
	fault fault
}

func (e *commandError) Unwrap() error { return e.Failure }

// failed does not quote the command's output, which is masked in the job's log alone.
func failed(name string, exitCode int, why fault) error {
	message := fmt.Sprintf("%s: exit code %d", name, exitCode)
	if cause, ours := platformFaults[why]; ours {
		return &commandError{job.Failf(job.SystemFailure, "%s: %s", message, cause), why}
	}
	return &commandError{&job.Failure{Reason: job.ScriptFailure, ExitCode: exitCode, Message: message}, why}
}

func freshStartMayHelp(err error) bool {
	why := faultOf(err)
	return why == noRoom || why == unknown && job.AsFailure(err).Reason != job.ConfigurationError
}

// LackedRoom reports whether Get failed because the volume is full.
func LackedRoom(err error) bool { return faultOf(err) == noRoom || projectfiles.NoRoom(err) }

func faultOf(err error) fault {
	if command, ok := errors.AsType[*commandError](err); ok {
		return command.fault
	}
	return unknown
}
