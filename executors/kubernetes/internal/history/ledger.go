package history

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/podrunner/gitlab-runner/common/sizing"
)

const (
	// MaxJobs is how many keys are kept. Past that, those that have not run for the longest are forgotten.
	MaxJobs = 10_000
	// maxBatch is how many keys one write adds to.
	maxBatch = 1000
)

// ledger is what one process knows of the history. It makes no call.
type ledger struct {
	// stored and objects are as the cluster has them. objects is by name.
	stored  map[sizing.Key]storedRecord
	objects map[string]object
	// sending is the batch of a write that has not been seen to succeed, and pending has all later runs.
	sending, pending map[sizing.Key]sizing.Record
	batch            string
}

type storedRecord struct {
	sizing.Record
	number int64
}

type object struct {
	resourceVersion string
	number          int64
	laterFormat     bool
}

func newLedger() ledger {
	return ledger{stored: map[sizing.Key]storedRecord{}, objects: map[string]object{}, pending: map[sizing.Key]sizing.Record{}}
}

func (l *ledger) get(key sizing.Key) sizing.Record {
	return l.stored[key].Plus(l.sending[key]).Plus(l.pending[key])
}

func (l *ledger) add(key sizing.Key, run sizing.Record) {
	l.pending[key] = l.pending[key].Plus(run)
	// With room to spare, the sorting is rare.
	if len(l.pending) > MaxJobs+MaxJobs/10 {
		forgetOldest(l.pending, func(r sizing.Record) sizing.Record { return r })
	}
}

func (l *ledger) unwritten() bool { return len(l.sending)+len(l.pending) > 0 }

// reset takes a list of all ConfigMaps. Its error names those that it could not read.
func (l *ledger) reset(all []corev1.ConfigMap) error {
	clear(l.stored)
	clear(l.objects)
	slices.SortFunc(all, func(a, b corev1.ConfigMap) int { return cmp.Compare(numberOf(&a), numberOf(&b)) })
	var errs []error
	for i := range all {
		errs = append(errs, l.put(&all[i]))
	}
	return errors.Join(errs...)
}

// put takes a new or changed ConfigMap. One that cannot be read counts as empty.
func (l *ledger) put(changed *corev1.ConfigMap) error {
	s, err := unpack(changed)
	known, exists := l.objects[changed.Name]
	if exists && (known.resourceVersion == changed.ResourceVersion || s.number >= 0 && s.number < known.number) {
		return nil // the watch tells of a write that was answered before
	}
	l.objects[changed.Name] = object{changed.ResourceVersion, s.number, errors.Is(err, errLaterFormat)}
	if err != nil {
		return fmt.Errorf("the ConfigMap %s cannot be read: %w", changed.Name, err)
	}
	if s.batch == l.batch {
		l.sending = nil
	}
	for _, e := range s.entries {
		if s.number >= l.stored[e.Key].number {
			l.stored[e.Key] = storedRecord{e.Record, s.number}
		}
	}
	forgetOldest(l.stored, func(r storedRecord) sizing.Record { return r.Record })
	return nil
}

func (l *ledger) remove(name string) {
	delete(l.objects, name)
	maps.DeleteFunc(l.stored, func(_ sizing.Key, r storedRecord) bool { return nameOf(r.number) == name })
}

// next is the write that follows all that are known, or nil if a later release keeps the history now.
func (l *ledger) next() *corev1.ConfigMap {
	var s shard
	for _, o := range l.objects {
		if o.laterFormat {
			return nil
		}
		s.number = max(s.number, o.number+1)
	}
	// A batch stays the same until it is stored, so that a try with no answer cannot count a run twice.
	if l.sending == nil {
		l.sending, l.batch = map[sizing.Key]sizing.Record{}, rand.String(12)
		for key, record := range l.pending {
			if len(l.sending) < maxBatch {
				l.sending[key] = record
				delete(l.pending, key)
			}
		}
	}
	s.batch = l.batch
	for key, record := range l.sending {
		s.entries = append(s.entries, entry{key, l.stored[key].Plus(record)})
	}
	for key, record := range l.stored {
		if _, changed := l.sending[key]; !changed && record.number%shards == s.number%shards {
			s.entries = append(s.entries, entry{key, record.Record})
		}
	}
	packed := s.pack()
	packed.ResourceVersion = l.objects[packed.Name].resourceVersion
	return packed
}

func forgetOldest[T sizing.Record | storedRecord](records map[sizing.Key]T, recordOf func(T) sizing.Record) {
	if len(records) <= MaxJobs {
		return
	}
	entries := make([]entry, 0, len(records))
	for key, record := range records {
		entries = append(entries, entry{key, recordOf(record)})
	}
	slices.SortFunc(entries, newestFirst)
	for _, e := range entries[MaxJobs:] {
		delete(records, e.Key)
	}
}
