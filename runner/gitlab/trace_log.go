package gitlab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/podrunner/gitlab-runner/common/joblog"
)

const (
	// GitLab allows a job 200 appends a minute. These give 195 at most.
	appendRate, appendBurst = 3, 15
	minChunk, maxChunk      = 16 << 10, 1 << 20
	// logEndSize is how much of its end a log that is given up may still show.
	logEndSize = 4 << 10
	// logEndTimeout bounds the attempts to send that end.
	logEndTimeout = 10 * time.Second
)

// What the job's log says of its missing parts.
const (
	refusedNotice  = "Output is missing from this log: GitLab, or a proxy in front of it, refused it."
	lostNotice     = "Lines are missing from this log: GitLab does not have them, and this runner has no copy."
	takeoverNotice = "Lines may be missing or repeated: GitLab did not give the log's size when this runner took the job over."
	givenUpNotice  = "Output is missing from this log: GitLab, or a proxy in front of it, did not take it in time for the job's result."
)

// logSender carries a job's log to GitLab. Its fields belong to the one goroutine that makes its calls.
type logSender struct {
	*caller
	backlog    *backlog
	appends    *rate.Limiter
	chunkLimit int
	search     refusalSearch
	// furthest is the largest size that GitLab's log has had.
	furthest int64
	// untold is a notice that did not fit where it belongs, and so is added at the log's end.
	untold string
	// heldUp means that the log fails, is searched for a refused line, or is sent a second time.
	heldUp atomic.Bool
}

// stream sends the log as it comes. Its calls end with calls, so that one in flight outlives ctx.
func (s *logSender) stream(ctx, calls context.Context) {
	send := func(context.Context) (bool, error) { return true, s.sendChunk(calls) }
	for sent := (time.Time{}); s.waitUntilDue(ctx, sent); sent = time.Now() {
		if s.persist(ctx, 0, send) != nil {
			return
		}
	}
}

// waitUntilDue waits until the chunk after the one that was sent is due, and reports whether the stream goes on.
func (s *logSender) waitUntilDue(ctx context.Context, sent time.Time) bool {
	for t := s.trace; ctx.Err() == nil; {
		// The two kinds of call share one pace.
		size, wait := t.sendable(), t.logPace()-min(time.Since(sent), t.sinceStateSeen())
		if s.backlog.isUrgent() {
			wait = logInterval - time.Since(sent)
		}
		if size > 0 && (wait <= 0 || size >= int64(s.chunkLimit) || s.heldUp.Load()) {
			return true
		}
		if wait <= 0 {
			wait = shortInterval // Nothing signals when the guard allows sending again, so this polls.
		}
		select {
		case <-time.After(wait):
		case <-s.backlog.added:
		case <-ctx.Done():
		}
	}
	return false
}

// sendRest is a step towards GitLab having the whole log.
func (s *logSender) sendRest(ctx context.Context) (done bool, err error) {
	if s.trace.sendable() == 0 {
		return true, nil
	}
	return false, s.sendChunk(ctx)
}

// sendRestAndNotice is sendRest for a log to which nobody else will add.
func (s *logSender) sendRestAndNotice(ctx context.Context) (done bool, err error) {
	if s.untold != "" && s.backlog.size() == 0 {
		_, end, _ := s.backlog.around(maxChunk)
		if err := s.backlog.write(ctx, joblog.Warning(end, s.untold), true); err != nil {
			return false, err
		}
		s.untold = ""
	}
	return s.sendRest(ctx)
}

// sendChunk sends what GitLab needs next.
func (s *logSender) sendChunk(ctx context.Context) error {
	if s.trace.sendable() == 0 {
		return nil
	}
	next := s.backlog.next(s.chunkLimit)
	if next.gone > 0 {
		filler, told := joblog.Fill(int(min(next.gone, int64(s.chunkLimit))), next.data, lostNotice)
		return s.sendInstead(ctx, next.first, filler, lostNotice, told)
	}
	piece := s.search.cut(next.first, next.data)
	err := s.send(ctx, next.first, piece)
	if err == nil || errors.Is(err, ErrJobClosed) || ctx.Err() != nil || hasStatus(err, http.StatusTooManyRequests) || RetryAfter(err) > 0 {
		return err
	}
	if hasStatus(err, http.StatusRequestEntityTooLarge) {
		// That is a proxy's limit: GitLab's own gives 403.
		s.chunkLimit = max(len(piece)/2, minChunk)
	}
	s.search.end = next.first + int64(len(piece))
	switch {
	case s.trace.state.failing.Load():
		// During an outage, a failure does not show that this piece is the cause.
		s.search.strikes = 0
		return err
	case s.search.smallest(piece):
		return s.replaceIfAtFault(ctx, next.first, piece, err)
	case refused(err):
		return nil // Its first half needs no pause.
	default:
		return err
	}
}

// replaceIfAtFault follows a piece's failure. An empty chunk shows whether the piece is the cause.
func (s *logSender) replaceIfAtFault(ctx context.Context, first int64, piece []byte, failure error) error {
	size, err := s.patch(ctx, first, nil)
	switch {
	case err != nil:
		s.search.strikes = 0
		return err
	case size != first:
		s.acknowledge(first, size) // Only the answer was lost.
		return nil
	case !s.search.strike(refused(failure), time.Now()):
		return failure
	}
	replacement, told := joblog.Replace(piece, refusedNotice)
	s.search.replaced++
	if err := s.sendInstead(ctx, first, replacement, refusedNotice, told); err != nil {
		s.search.replaced--
		return err
	}
	s.trace.options.Log.Warnf("%d bytes of the job's log are left out, as they never got through: %v", len(piece), failure)
	return nil
}

// sendInstead sends other bytes than the log's own. told says whether they hold the notice.
func (s *logSender) sendInstead(ctx context.Context, first int64, data []byte, notice string, told bool) error {
	s.backlog.forgetChecksum()
	err := s.send(ctx, first, data)
	if err == nil && !told {
		s.untold = notice
	}
	return err
}

// sendEnd gives the rest of the log up, and tries to show that in it, with its last lines.
func (s *logSender) sendEnd(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, logEndTimeout)
	defer cancel()
	s.backlog.forgetChecksum()
	first, before, last := s.backlog.around(logEndSize)
	_, lines, _ := bytes.Cut(last, []byte("\n"))
	lastLine := lines[lastLineStart(lines):]
	if len(before) == 0 {
		before = lastLine // It shows whether the log has timestamps.
	}
	for _, end := range [][]byte{lines, lastLine, nil} {
		data := append(joblog.Warning(before, givenUpNotice), end...)
		size, err := s.patch(ctx, first, data)
		if err == nil && size == first+int64(len(data)) {
			return
		}
		if err == nil {
			first = size
		}
	}
}

// findEnd learns the size of GitLab's log. A large offset in place of 0 would fail the job.
func (s *logSender) findEnd(ctx context.Context) (bool, error) {
	size, err := s.patch(ctx, 0, nil)
	if s.heldUp.Store(err != nil); err == nil {
		s.backlog.beginAt(size)
	}
	return true, err
}

func (s *logSender) send(ctx context.Context, first int64, data []byte) error {
	size, err := s.patch(ctx, first, data)
	if err != nil {
		s.heldUp.Store(true)
		return err
	}
	s.acknowledge(first, size)
	return nil
}

// acknowledge takes the size of GitLab's log, which was believed to be first.
func (s *logSender) acknowledge(first, size int64) {
	if size < first {
		s.trace.options.Log.Warnf("GitLab has lost %d bytes of the job's log, so the runner continues from where GitLab's copy ends", first-size)
		s.search = refusalSearch{}
	}
	s.backlog.acknowledge(size)
	s.furthest, s.search.strikes = max(s.furthest, first, size), 0
	if s.backlog.size() == 0 {
		s.search = refusalSearch{}
	}
	s.heldUp.Store(size < max(s.search.end, s.furthest))
}

// patch offers a chunk, and returns the size of GitLab's log afterwards.
func (s *logSender) patch(ctx context.Context, first int64, data []byte) (size int64, err error) {
	if err := s.appends.Wait(ctx); err != nil {
		return 0, err
	}
	t, end := s.trace, first+int64(len(data))
	answer, err := s.do(ctx, call{
		endpoint: "patch_trace", method: http.MethodPatch, body: data,
		path: fmt.Sprintf("jobs/%d/trace?debug_trace=%t", t.ticket.ID, t.debug.Load()),
		header: map[string]string{
			"Content-Type":  "text/plain",
			"Content-Range": fmt.Sprintf("%d-%d", first, max(first, end-1)),
		},
	})
	if err != nil {
		return 0, err
	}
	switch answer.status {
	case http.StatusAccepted:
		t.advice.Store(&advice{answer.advisedInterval(), time.Now()})
		return end, t.readJobStatus(answer)
	case http.StatusRequestedRangeNotSatisfiable:
		// The range ends with the size, not with the last byte.
		_, last, _ := strings.Cut(answer.header.Get("Range"), "-")
		if size, err := strconv.ParseUint(last, 10, 62); err == nil && int64(size) != first {
			return int64(size), nil
		}
	}
	return 0, answer.jobErr()
}

// refused reports whether an answer objects to the call itself. A 404 is from a proxy that cannot find GitLab.
func refused(err error) bool {
	refusal, ok := errors.AsType[*statusError](err)
	return ok && !Transient(err) && refusal.status != http.StatusNotFound
}
