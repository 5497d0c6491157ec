package runnerlog

import (
	"bytes"

	"github.com/podrunner/gitlab-runner/common/joblog"
)

// maxNotices bounds the job's record, which holds them.
const maxNotices = 10

// Notice is a line that the runner put between the helper's bytes, when it could not reach the helper. The helper never
// learns of it, so every runner that has the job needs it to tell the helper's offsets from the log's.
type Notice struct {
	// At is the helper's offset.
	At   int64  `json:"at"`
	Text []byte `json:"text"`
}

// locate finds the end of a log of that size: the helper's offset there, and the notices or their parts that are still to come.
func locate(size int64, notices []Notice) (offset int64, due []Notice) {
	for i, notice := range notices {
		if size < notice.At {
			return size, notices[i:]
		}
		if written := size - notice.At; written < int64(len(notice.Text)) {
			return notice.At, append([]Notice{{notice.At, notice.Text[written:]}}, notices[i+1:]...)
		}
		size -= int64(len(notice.Text))
	}
	return size, nil
}

// Interject writes a warning now, whoever the log's author is. It returns all notices so far, to be stored.
func (l *Log) Interject(text string) []Notice {
	l.mu.Lock()
	settings, viaHelper := l.settings, l.viaHelper
	l.mu.Unlock()
	if !viaHelper {
		l.Warnf("%s", text)
		return nil
	}

	l.writing.Lock()
	defer l.writing.Unlock()
	offset, due := locate(l.Size(), l.notices)
	if len(due) > 0 || len(l.notices) >= maxNotices {
		return l.notices
	}
	var line bytes.Buffer
	if l.midLine {
		line.WriteByte('\n')
	}
	log := joblog.New(&line, settings)
	log.Stream(joblog.Runner).Warnf("%s", text)
	_ = log.Close()
	l.notices, l.author, l.midLine = append(l.notices, Notice{offset, line.Bytes()}), nil, false
	if _, _ = l.to.Write(line.Bytes()); l.end.Load() > 0 {
		l.end.Add(int64(line.Len()))
	}
	return l.notices
}
