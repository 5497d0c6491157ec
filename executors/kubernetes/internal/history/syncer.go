package history

import (
	"context"
	"errors"
	"time"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/podrunner/gitlab-runner/common/latch"
)

const (
	// writeDelay gathers runs for one write, and leaves time in the minute for a second try.
	writeDelay, retryDelay = 45 * time.Second, 5 * time.Second
	callTimeout            = 10 * time.Second
	// lastTries and lastTimeout are for the end of the process, at which all replicas may write at once.
	lastTries, lastTimeout = 20, 5 * time.Second
)

// syncer makes a Store's calls, at most two a minute until its end.
type syncer struct {
	store     *Store
	api       API
	log       *logrus.Entry
	triedRead latch.Latch
	stop      context.CancelFunc
	stopped   chan struct{}

	// calls holds the times of the last two, the older first.
	calls [2]time.Time
	// seen is the resource version from which to watch, and empty if a list must come first.
	seen    string
	watcher watch.Interface
	failing bool
}

func startSyncer(store *Store, api API, log *logrus.Entry) *syncer {
	ctx, stop := context.WithCancel(context.Background())
	s := &syncer{store: store, api: api, log: log, triedRead: latch.New(), stop: stop, stopped: make(chan struct{})}
	go s.run(ctx)
	return s
}

func (s *syncer) run(ctx context.Context) {
	defer close(s.stopped)
	defer s.stopWatching()
	for ctx.Err() == nil {
		var events <-chan watch.Event
		if s.watcher != nil {
			events = s.watcher.ResultChan()
		}
		var turn <-chan time.Time
		call, at := s.nextCall()
		if call != nil {
			turn = time.After(max(time.Until(at), time.Until(s.calls[0].Add(time.Minute))))
		}
		select {
		case <-turn:
			s.calls = [2]time.Time{s.calls[1], time.Now()}
			if err := call(ctx); ctx.Err() == nil {
				s.report(err)
			}
			s.triedRead.Set()
		case event := <-events:
			s.note(event)
		case <-s.store.added:
		case <-ctx.Done():
		}
	}
}

// nextCall shares the calls fairly between a watch that keeps failing and the writes.
func (s *syncer) nextCall() (call func(context.Context) error, at time.Time) {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	due := s.store.due
	switch {
	case s.seen == "":
		return s.list, at
	case s.watcher == nil && (due.IsZero() || due.After(s.calls[1])):
		return s.watch, at
	case !due.IsZero():
		return s.write, due
	}
	return nil, at
}

// report warns once of a run of failures. A conflict with another replica is no failure.
func (s *syncer) report(err error) {
	if lostRace(err) {
		return
	}
	if err != nil && !s.failing {
		s.log.WithError(err).Warn("Cannot keep the jobs' history in its ConfigMaps, so it stays in memory for now")
	}
	s.failing = err != nil
}

func lostRace(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
}

func (s *syncer) list(ctx context.Context) error {
	ctx, stop := context.WithTimeout(ctx, callTimeout)
	defer stop()
	list, err := s.api.List(ctx, metav1.ListOptions{LabelSelector: Label})
	if err == nil {
		s.seen = list.ResourceVersion
		s.change(func(l *ledger) error { return l.reset(list.Items) })
	}
	return err
}

func (s *syncer) watch(ctx context.Context) error {
	watcher, err := s.api.Watch(ctx, metav1.ListOptions{LabelSelector: Label, ResourceVersion: s.seen, AllowWatchBookmarks: true})
	if err == nil {
		s.watcher = watcher
	}
	return err
}

func (s *syncer) stopWatching() {
	if s.watcher != nil {
		s.watcher.Stop()
		s.watcher = nil
	}
}

// note gets an empty event when the watch has ended.
func (s *syncer) note(event watch.Event) {
	changed, ok := event.Object.(*corev1.ConfigMap)
	if !ok {
		if s.stopWatching(); event.Type == watch.Error {
			s.seen = ""
		}
		return
	}
	s.seen = changed.ResourceVersion
	s.change(func(l *ledger) error {
		if event.Type == watch.Deleted {
			l.remove(changed.Name)
		} else if event.Type != watch.Bookmark {
			return l.put(changed)
		}
		return nil
	})
}

func (s *syncer) change(apply func(*ledger) error) {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	if unreadable := apply(&s.store.ledger); unreadable != nil {
		s.log.WithError(unreadable).Warn("A part of the jobs' history is left out")
	}
	if !s.store.ledger.unwritten() {
		s.store.due = time.Time{}
	}
}

func (s *syncer) write(ctx context.Context) (err error) {
	ctx, stop := context.WithTimeout(ctx, callTimeout)
	defer stop()
	var object *corev1.ConfigMap
	s.change(func(l *ledger) error {
		object, s.store.due = l.next(), time.Now().Add(retryDelay)
		return nil
	})
	switch {
	case object == nil:
		return errLaterFormat
	case object.ResourceVersion == "":
		object, err = s.api.Create(ctx, object, metav1.CreateOptions{})
	default:
		object, err = s.api.Update(ctx, object, metav1.UpdateOptions{})
	}
	if err == nil {
		s.change(func(l *ledger) error { return l.put(object) })
	} else if lostRace(err) && s.watcher == nil {
		s.seen = ""
	}
	return err
}

// finish stops the syncer, and writes what is left.
func (s *syncer) finish(ctx context.Context) {
	s.stop()
	<-s.stopped
	ctx, stop := context.WithTimeout(ctx, lastTimeout)
	defer stop()
	var err error
	for try := 0; try < lastTries && s.unwritten() && (err == nil || lostRace(err)); try++ {
		if s.seen == "" {
			err = s.list(ctx)
		} else {
			err = s.write(ctx)
		}
	}
	if s.unwritten() && !errors.Is(err, errLaterFormat) {
		s.log.WithError(err).Warn("The history of the last jobs could not be stored")
	}
}

func (s *syncer) unwritten() bool {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	return s.store.ledger.unwritten()
}
