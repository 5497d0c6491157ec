// Package script writes scripts and environments that bash and any POSIX sh read alike.
package script

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/joblog"
	"github.com/podrunner/gitlab-runner/common/shellquote"
)

// Script is a list of commands that share one shell. Each is shown before it
// runs, and the first that fails ends the script.
type Script struct {
	// Name sets this script's log sections apart from those of others.
	Name     string
	Dir      string
	Commands []string
	// Locals are set in the shell, and not exported. See Environment.
	Locals job.Variables
	// Trace turns on xtrace.
	Trace bool
	// Sections shows a command of several lines in full, as a folded section.
	Sections bool
	// CheckStatus also ends the script at failures that errexit lets pass, such as `false && x`.
	CheckStatus bool
	// Finally is a command of ours that runs last, unannounced.
	Finally string
}

// Text gives the script's file. Commands stand in it as they were written, so
// a construct may span several of them.
func (s Script) Text() []byte {
	var text bytes.Buffer
	// `command` keeps a shell that has no pipefail from exiting.
	text.WriteString("command set -o pipefail 2>/dev/null\nset -e\n")
	setLocals(&text, s.Locals)
	fmt.Fprintf(&text, "cd %s\n", shellquote.Word(s.Dir))
	if s.Trace {
		text.WriteString("set -x\n")
	}
	continued := continuedCommands(s.Commands)
	for i, command := range s.Commands {
		command = strings.TrimSpace(command)
		fmt.Fprintf(&text, "printf '%%s\\n' %s\n%s\n", shellquote.Word(s.announce(i, command)), command)
		if s.CheckStatus {
			text.WriteString(`_status=$?; [ "$_status" -eq 0 ] || exit "$_status"` + "\n")
		}
		switch {
		case continued[i]:
		case i < len(s.Commands)-1 || s.Finally != "":
			text.WriteString(hereDocumentChecks(command) + quoteCheck(command))
		case mayEndTooLate(command):
			text.WriteString("_status=$?\n" + hereDocumentChecks(command) + `exit "$_status"` + "\n")
		}
	}
	if s.Finally != "" {
		text.WriteString(s.Finally + " || :\n")
	}
	return text.Bytes()
}

func setLocals(text *bytes.Buffer, locals job.Variables) {
	// They can be many mebibytes, so the buffer grows once, with some room for the commands.
	size := 0
	for _, v := range locals {
		size += len("unset \n=''\n") + 2*len(v.Key) + len(v.Value)
	}
	text.Grow(size + size/64)
	for _, v := range locals {
		// An inherited variable of that name would make this one exported.
		fmt.Fprintf(text, "unset %s\n%[1]s=", v.Key)
		text.WriteString(shellquote.Word(v.Value))
		text.WriteByte('\n')
	}
}

// announce gives the log line that comes before the ith command.
func (s Script) announce(i int, command string) string {
	first, _, multiline := strings.Cut(command, "\n")
	switch {
	case command == "":
		return ""
	case !multiline:
		return joblog.Command(command)
	case !s.Sections:
		return joblog.Command(first + " # collapsed multi-line command")
	}
	// With the duration hidden, the time need not be that of the run.
	id := fmt.Sprintf("%d:%s_%d", time.Now().Unix(), s.Name, i)
	return "\x1b[0Ksection_start:" + id + "[hide_duration=true,collapsed=true]\r\x1b[0K" + joblog.Command(command) +
		"\n\x1b[0Ksection_end:" + id + "\r\x1b[0K"
}
