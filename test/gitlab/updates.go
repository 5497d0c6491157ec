package gitlab

import (
	"bytes"
	"cmp"
	"fmt"
	"hash/crc32"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/podrunner/gitlab-runner/common/job"
)

const (
	traceLimit     = 100 << 20
	callsPerMinute = 200
	tokenGrace     = 5 * time.Minute
)

var contentRange = regexp.MustCompile(`^(\d+)-(-?\d+)$`)

// asJob hands the addressed job to handle if the token is its own and alive.
func (s *Server) asJob(r *http.Request, token, bucket string, handle func(*Job) reply) reply {
	forbidden := refusal(http.StatusForbidden, "Forbidden")
	j := s.jobAt(r)
	if j == nil || token != j.Token {
		return forbidden
	}
	s.checkTokenHeader(r, "JOB-TOKEN", token)
	if j.live() && time.Since(j.times[Taken]) > time.Duration(j.payload.Runner.TimeoutSeconds)*time.Second+tokenGrace {
		j.end("failed", "job_token_expired")
	}
	if !j.live() {
		forbidden.header = map[string]string{"Job-Status": j.status}
		return forbidden
	}
	if refused, over := s.throttled(fmt.Sprintf("%s of job %d", bucket, j.ID), callsPerMinute); over {
		return refused
	}
	return handle(j)
}

func jobToken(r *http.Request) string {
	return cmp.Or(r.URL.Query().Get("token"), r.Header.Get("JOB-TOKEN"))
}

func (s *Server) appendTrace(r *http.Request, data []byte) reply {
	return s.asJob(r, jobToken(r), "trace", func(j *Job) reply {
		bounds := contentRange.FindStringSubmatch(r.Header.Get("Content-Range"))
		if bounds == nil {
			return s.badRequest(r, fmt.Sprintf("Content-Range is %q, not FIRST-LAST", r.Header.Get("Content-Range")))
		}
		first, _ := strconv.Atoi(bounds[1])
		if last, _ := strconv.Atoi(bounds[2]); len(data) > 0 && last != first+len(data)-1 {
			s.breachf("job %d: Content-Range %s does not fit %d bytes", j.ID, bounds[0], len(data))
		}
		if first+len(data) > cmp.Or(s.options.TraceLimit, traceLimit) {
			j.end("failed", "trace_size_exceeded")
			// This one refusal has the key "error", and no Job-Status.
			return reply{status: http.StatusForbidden, body: map[string]string{"error": "403 Forbidden"}}
		}
		j.debug = j.debug || r.URL.Query().Get("debug_trace") == "true"
		if first == len(j.trace) {
			j.trace = append(j.trace, data...)
		}
		header := map[string]string{"Range": fmt.Sprintf("0-%d", len(j.trace))}
		if first+len(data) != len(j.trace) {
			return reply{status: http.StatusRequestedRangeNotSatisfiable, header: header}
		}
		if !bytes.Equal(j.trace[first:], data) {
			s.breachf("job %d: other bytes were sent for offset %d, and discarded", j.ID, first)
		}
		header["Job-Status"], header["X-GitLab-Trace-Update-Interval"] = j.status, "60"
		if j.watched {
			header["X-GitLab-Trace-Update-Interval"] = "3"
		}
		return reply{status: http.StatusAccepted, header: header}
	})
}

// TruncateTrace loses the log's end, as GitLab does when Redis loses a chunk.
func (j *Job) TruncateTrace(size int) {
	defer j.lock()()
	j.trace = j.trace[:size]
}

type update struct {
	Token         string     `json:"token"`
	State         string     `json:"state"`
	FailureReason job.Reason `json:"failure_reason"`
	ExitCode      int        `json:"exit_code"`
	Checksum      string     `json:"checksum"`
	Output        struct {
		Checksum string `json:"checksum"`
		Bytesize *int   `json:"bytesize"`
	} `json:"output"`
}

func (s *Server) updateJob(r *http.Request, u update) reply {
	if u.Token == "" {
		return s.badRequest(r, "token is missing")
	}
	if !slices.Contains([]string{"running", "success", "failed"}, u.State) {
		return s.badRequest(r, fmt.Sprintf("state %q is unknown", u.State))
	}
	return s.asJob(r, u.Token, "updates and artifacts", func(j *Job) reply {
		checksum := cmp.Or(u.Output.Checksum, u.Checksum)
		switch {
		case u.State == "running":
		case checksum != "" && j.spec.Deferrals > 0:
			j.spec.Deferrals--
			return reply{status: http.StatusAccepted, header: map[string]string{"Job-Status": j.status, "X-GitLab-Trace-Update-Interval": "1"}}
		default:
			j.checksum = checksum
			s.checkTrace(j, u)
			s.conclude(j, u)
		}
		return reply{status: http.StatusOK, header: map[string]string{"Job-Status": j.status}, body: http.StatusOK}
	})
}

func (s *Server) conclude(j *Job, u update) {
	switch {
	case j.status == "canceling":
		j.end("canceled", "")
	case u.State == "success":
		j.end("success", "")
	default:
		if !slices.Contains(j.payload.Features.FailureReasons, u.FailureReason) {
			s.breachf("job %d: the failure reason %q was not offered", j.ID, u.FailureReason)
			u.FailureReason = "unknown_failure"
		}
		j.exitCode = min(max(u.ExitCode, 0), 32767)
		j.end("failed", u.FailureReason)
	}
}

func (s *Server) checkTrace(j *Job, u update) {
	if j.checksum != "" && j.checksum != fmt.Sprintf("crc32:%08x", crc32.ChecksumIEEE(j.trace)) {
		s.breachf("job %d: the final checksum does not match the log", j.ID)
	}
	if size := u.Output.Bytesize; size != nil && *size != len(j.trace) {
		s.breachf("job %d: the final size is %d, and the log has %d bytes", j.ID, *size, len(j.trace))
	}
	if !utf8.Valid(j.trace) {
		s.breachf("job %d: the log is not UTF-8", j.ID)
	}
	// GitLab decides by the first line whether all have timestamps.
	timestamps := isStamped(j.trace)
	for line := range bytes.Lines(j.trace) {
		if timestamps && !isStamped(line) {
			s.breachf("job %d: the log has timestamps, but this line has none: %.80q", j.ID, line)
			return
		}
	}
}
