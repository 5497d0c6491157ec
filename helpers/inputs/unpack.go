package inputs

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"
	"time"

	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/helpers/archive"
	"github.com/podrunner/gitlab-runner/helpers/internal/filemodes"
	"github.com/podrunner/gitlab-runner/helpers/internal/projectfiles"
	"github.com/podrunner/gitlab-runner/helpers/transfer"
)

const (
	// smallArchive arrives too soon for anything to be gained by unpacking it meanwhile.
	smallArchive = 4 << 20
	// aheadMemory is the percentage of the helper's memory above which nothing is unpacked before its turn.
	aheadMemory = 65
)

// Area is a folder of the helper's in which an archive is unpacked, to be moved into the project later.
type Area interface {
	Stage(context.Context, *io.SectionReader, archive.ExtractOptions) (archive.Staged, error)
	Place(staged archive.Staged, protect archive.Protect) (archive.Extraction, error)
	// Clear removes the files that are in the area.
	Clear()
}

// Unpacker puts one archive in the project, whole or not at all. Where it can, it unpacks it
// in an Area first. If that fails in any way, it unpacks it in the project when its turn has come.
type Unpacker struct {
	turn    *Turn
	options archive.ExtractOptions
	area    Area
	// lasting means that the area is the caller's, which has a use for it after the job.
	lasting bool
	staging *staging
}

// Unpacker takes a temporary area if it is given nil. The caller closes it.
func (t *Turn) Unpacker(area Area) *Unpacker {
	u := &Unpacker{turn: t, options: projectfiles.ExtractOptions(t.Job), area: area, lasting: area != nil}
	if area == nil {
		u.area = temporaryArea{filepath.Join(t.queue.stagingDir(), rand.Text()), t.Plan.ProjectDir}
	}
	return u
}

// Begin starts on an archive that is still arriving, in place of any earlier one.
func (u *Unpacker) Begin(ctx context.Context, arrival *transfer.Arrival) {
	u.Close()
	limit := roomAhead(u.turn.Job)
	arrival.OnSize(func(size int64) { u.turn.hold(size, limit) })
	if size := arrival.Size(); size > smallArchive || size > 0 && u.gainsByStaging() {
		u.start(ctx, arrival.Content)
	}
}

func (u *Unpacker) gainsByStaging() bool { return u.lasting || !u.turn.Come() }

// Finish takes the whole archive, and waits for the turn. Only then does it call protect, which may be nil.
func (u *Unpacker) Finish(ctx context.Context, file *os.File, protect func() archive.Protect) (extraction archive.Extraction, err error) {
	defer func() { projectfiles.Warn(u.turn.Job, extraction.Warnings) }()
	content, err := projectfiles.Content(file)
	if err != nil {
		return extraction, err
	}
	if u.staging == nil && u.gainsByStaging() {
		u.start(ctx, func(context.Context) *io.SectionReader { return content })
	}
	if err := u.turn.Wait(ctx); err != nil {
		return extraction, err
	}
	defer func() { u.turn.lackedRoom = projectfiles.NoRoom(err) }()
	options := u.options
	if protect != nil {
		options.Protect = protect()
	}
	if s := u.staging; s != nil && s.wait() == nil {
		extraction, err = u.area.Place(s.result, options.Protect)
		if err == nil || errors.Is(err, archive.ErrNotUndone) {
			return extraction, err
		}
		u.area.Clear()
	}
	if ctx.Err() != nil {
		return archive.Extraction{}, context.Cause(ctx)
	}
	return archive.Extract(ctx, u.turn.Plan.ProjectDir, content, options)
}

// Close ends the work that Begin has started.
func (u *Unpacker) Close() {
	if u.staging == nil {
		return
	}
	u.staging.stop()
	if u.staging = nil; !u.lasting {
		u.area.Clear()
	}
}

// staging is the unpacking of an archive in an area.
type staging struct {
	turn    *Turn
	cancel  context.CancelFunc
	running sync.WaitGroup
	result  archive.Staged
	err     error
}

func (u *Unpacker) start(ctx context.Context, content func(context.Context) *io.SectionReader) {
	s := &staging{turn: u.turn}
	ctx, s.cancel = context.WithCancel(ctx)
	u.staging = s
	// Git indexes what it has fetched on one core, and the job waits for that in any case.
	options := u.options
	options.LowPriority = u.turn.BesideSources()
	s.running.Go(func() {
		defer s.cancel()
		s.result, s.err = u.area.Stage(ctx, content(ctx), options)
		if s.err == nil && !u.lasting {
			s.err = s.turn.Wait(ctx) // The files take memory too, if the volume is in memory.
		}
		if s.err != nil {
			u.area.Clear()
		}
	})
	if s.turn.Memory.Limit > 0 {
		s.running.Go(func() { s.watchMemory(ctx) })
	}
}

// watchMemory leaves the memory to git, and to the input whose turn it is.
func (s *staging) watchMemory(ctx context.Context) {
	for memory := s.turn.Memory; latch.Sleep(ctx, 10*time.Millisecond) && !s.turn.Come(); {
		if memory.Used() > memory.Limit/100*aheadMemory {
			s.cancel()
			debug.FreeOSMemory()
		}
	}
}

func (s *staging) wait() error {
	s.running.Wait()
	return s.err
}

func (s *staging) stop() {
	s.cancel()
	s.running.Wait()
}

type temporaryArea struct{ dir, project string }

func (a temporaryArea) Stage(ctx context.Context, content *io.SectionReader, options archive.ExtractOptions) (archive.Staged, error) {
	// Services may run as other users.
	if err := os.MkdirAll(a.dir, 0o700); err != nil {
		return archive.Staged{}, err
	}
	return archive.Stage(ctx, a.dir, content, options)
}

func (a temporaryArea) Place(staged archive.Staged, protect archive.Protect) (archive.Extraction, error) {
	return archive.Place(a.dir, staged, a.project, protect)
}

func (a temporaryArea) Clear() { _ = filemodes.RemoveAll(a.dir) } // Queue.Close tries again.
