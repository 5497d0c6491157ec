package gitlab

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
)

// Besides its marks, a job has these events.
const (
	Taken = "taken"
	Ended = "ended"
)

const patience = 2 * time.Minute

// Job is GitLab's record of a job.
type Job struct {
	ID    int64
	Token string

	server  *Server
	payload *job.Payload
	body    []byte

	// The server's lock guards the rest.
	spec      JobSpec
	status    string
	graceful  bool
	watched   bool
	session   session
	reason    job.Reason
	exitCode  int
	checksum  string
	debug     bool
	trace     []byte
	times     map[string]time.Time
	marks     []string
	artifacts map[string]Artifact
}

func (j *Job) lock() (unlock func()) {
	j.server.mu.Lock()
	return j.server.mu.Unlock
}

func (j *Job) live() bool { return j.status == "running" || j.status == "canceling" }

func (j *Job) start() {
	j.status = "running"
	j.record(Taken)
}

func (j *Job) end(status string, reason job.Reason) {
	j.status, j.reason = status, reason
	j.server.pending = slices.DeleteFunc(j.server.pending, func(other *Job) bool { return other == j })
	j.record(Ended)
}

func (j *Job) record(event string) {
	if _, seen := j.times[event]; !seen {
		j.times[event] = time.Now()
		j.server.notify()
	}
}

func (s *Server) jobAt(r *http.Request) *Job {
	id, _ := strconv.ParseInt(r.PathValue("id"), 10, 64)
	return s.jobs[id]
}

func (s *Server) mark(r *http.Request, _ []byte) reply {
	j := s.jobAt(r)
	if j == nil {
		return refusal(http.StatusNotFound, "Not Found")
	}
	j.marks = append(j.marks, r.PathValue("name"))
	j.record(r.PathValue("name"))
	return reply{status: http.StatusOK}
}

// Payload is the job as it is handed out, without JobSpec.Fields. Do not change it.
func (j *Job) Payload() *job.Payload { return j.payload }

// Cancel is the user's button: graceful, if the job runs and its runner can do that.
func (j *Job) Cancel() {
	defer j.lock()()
	switch {
	case j.live() && j.graceful:
		j.status = "canceling"
	case j.live() || j.status == "pending":
		j.end("canceled", "")
	}
}

// Watch says whether someone has the job's page open.
func (j *Job) Watch(watched bool) {
	defer j.lock()()
	j.watched = watched
}

// Drop ends the job on GitLab's side at once, as a forced cancel does.
func (j *Job) Drop() {
	defer j.lock()()
	j.end("canceled", "")
}

// Status is pending, running, canceling, success, failed or canceled.
func (j *Job) Status() string {
	defer j.lock()()
	return j.status
}

// Outcome is the failure reason of a failed job, and else its Status.
func (j *Job) Outcome() string {
	defer j.lock()()
	if j.status == "failed" {
		return string(j.reason)
	}
	return j.status
}

// ExitCode is that of a failed job.
func (j *Job) ExitCode() int {
	defer j.lock()()
	return j.exitCode
}

// Checksum is the one that came with the final update, if any did.
func (j *Job) Checksum() string {
	defer j.lock()()
	return j.checksum
}

// Debug reports whether the runner marked the log as a debug trace.
func (j *Job) Debug() bool {
	defer j.lock()()
	return j.debug
}

// Marks lists the marks that the script hit, in order and with repeats.
func (j *Job) Marks() []string {
	defer j.lock()()
	return slices.Clone(j.marks)
}

// Time is when an event first happened, or zero.
func (j *Job) Time(event string) time.Time {
	defer j.lock()()
	return j.times[event]
}

// Trace is the log's bytes.
func (j *Job) Trace() []byte {
	defer j.lock()()
	return slices.Clone(j.trace)
}

// stampForm starts each line of a log with timestamps. A 9 stands for a digit, and an f for a hex digit.
const stampForm = "9999-99-99T99:99:99.999999Z ffO "

var (
	stampChoices = [128]string{'9': "0123456789", 'f': "0123456789abcdef", 'O': "OE"}
	decoration   = regexp.MustCompile(`\x1b\[[0-9;]*[A-Za-z]|section_(start|end):\d+:[^\r]*\r`)
)

// isStamped uses no regular expression, which is slow under the race detector.
func isStamped(line []byte) bool {
	const last = len(stampForm) - 1
	if len(line) <= last {
		return false
	}
	for i, c := range line[:last] {
		if c != stampForm[i] && strings.IndexByte(stampChoices[stampForm[i]], c) < 0 {
			return false
		}
	}
	return line[last] == ' ' || line[last] == '+'
}

// Log is the log as a person reads it: no timestamps, colours or section markers.
func (j *Job) Log() string {
	var log []byte
	trace := j.Trace()
	timestamps := isStamped(trace)
	for line := range bytes.Lines(trace) {
		if timestamps && isStamped(line) {
			if line[len(stampForm)-1] == '+' {
				log = bytes.TrimSuffix(log, []byte("\n"))
			}
			line = line[len(stampForm):]
		}
		log = append(log, line...)
	}
	if bytes.ContainsAny(log, "\x1b\r") {
		log = decoration.ReplaceAll(log, nil)
	}
	return string(log)
}

// Lines is Log by line.
func (j *Job) Lines() []string { return strings.Split(strings.TrimSuffix(j.Log(), "\n"), "\n") }

// Await waits for an event: Taken, Ended or a mark. It fails if the job ends first.
func (j *Job) Await(ctx context.Context, event string) error {
	for {
		unlock := j.lock()
		_, reached := j.times[event]
		_, ended := j.times[Ended]
		changed := j.server.changed
		unlock()
		switch {
		case reached:
			return nil
		case ended:
			return fmt.Errorf("job %d ended as %s before %q", j.ID, j.Outcome(), event)
		}
		select {
		case <-changed:
		case <-j.server.closed:
			return fmt.Errorf("the server closed before job %d reached %q", j.ID, event)
		case <-ctx.Done():
			return fmt.Errorf("job %d is %s, and did not reach %q: %w", j.ID, j.Status(), event, ctx.Err())
		}
	}
}

// Reached is Await for a test, which it stops on failure.
func (j *Job) Reached(t testing.TB, event string) *Job {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	if err := j.Await(ctx, event); err != nil {
		t.Fatalf("%v\n%s", err, j.Log())
	}
	return j
}

// Wait waits for the job to end.
func (j *Job) Wait(t testing.TB) *Job {
	t.Helper()
	return j.Reached(t, Ended)
}
