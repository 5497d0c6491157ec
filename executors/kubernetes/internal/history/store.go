// Package history keeps what jobs have used in the ConfigMaps of one namespace, for all runners there.
//
// Writes are numbered, and write N replaces ConfigMap N modulo 16. It holds the jobs that have just run, and
// those whose newest copy was in that ConfigMap. So one call stores any set of jobs, and a job's newest copy is
// the one with the highest number. A replica that has missed a write writes to the same ConfigMap as that write did, and gets a conflict.
package history

import (
	"context"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/common/sizing"
)

// API is the ConfigMaps of the namespace.
type API interface {
	List(context.Context, metav1.ListOptions) (*corev1.ConfigMapList, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
	Create(context.Context, *corev1.ConfigMap, metav1.CreateOptions) (*corev1.ConfigMap, error)
	Update(context.Context, *corev1.ConfigMap, metav1.UpdateOptions) (*corev1.ConfigMap, error)
}

// Store is safe for concurrent use. Unless it is shared, it keeps the history in memory.
type Store struct {
	mu     sync.Mutex
	ledger ledger
	// due is when the runs that are not written should be, or zero.
	due   time.Time
	added chan struct{}

	sharing sync.Mutex
	users   int
	syncer  *syncer
}

// New returns an empty Store.
func New() *Store { return &Store{ledger: newLedger(), added: make(chan struct{}, 1)} }

// Get returns a job's history, which is zero if it has none.
func (s *Store) Get(key sizing.Key) sizing.Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ledger.get(key)
}

// Add counts a run at once, and writes it later.
func (s *Store) Add(key sizing.Key, run sizing.Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ledger.add(key, run); s.due.IsZero() {
		s.due = time.Now().Add(writeDelay)
	}
	latch.Signal(s.added)
}

// Share keeps the Store in step with the cluster until its last user has left. It returns once
// it has tried to read the history. leave writes what is left, for as long as its context allows.
func (s *Store) Share(ctx context.Context, api API, log *logrus.Entry) (leave func(context.Context)) {
	s.sharing.Lock()
	if s.users++; s.users == 1 {
		s.syncer = startSyncer(s, api, log)
	}
	syncer := s.syncer
	s.sharing.Unlock()
	select {
	case <-syncer.triedRead.Done:
	case <-ctx.Done():
	}
	return func(ctx context.Context) {
		s.sharing.Lock()
		defer s.sharing.Unlock()
		if s.users--; s.users == 0 {
			syncer.finish(ctx)
		}
	}
}

// Read returns the whole history. unreadable names the ConfigMaps that were left out.
func Read(ctx context.Context, api API) (records map[sizing.Key]sizing.Record, unreadable, err error) {
	list, err := api.List(ctx, metav1.ListOptions{LabelSelector: Label})
	if err != nil {
		return nil, nil, err
	}
	l := newLedger()
	unreadable, records = l.reset(list.Items), map[sizing.Key]sizing.Record{}
	for key, record := range l.stored {
		records[key] = record.Record
	}
	return records, unreadable, nil
}
