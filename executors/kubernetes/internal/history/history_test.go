package history

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/podrunner/gitlab-runner/common/sizing"
	"github.com/podrunner/gitlab-runner/test/golden"
)

// server is a namespace's ConfigMaps on a virtual clock. The end-to-end tests have the real one.
type server struct {
	mu       sync.Mutex
	objects  map[string]corev1.ConfigMap
	versions []*corev1.ConfigMap
	watchers []*watch.RaceFreeFakeWatcher
	// loseAnswers counts the writes that are to take effect, and fail all the same.
	loseAnswers int
	down        bool
}

// client notes one replica's calls.
type client struct {
	*server
	calls []time.Time
}

func (c *client) call() (unlock func(), err error) {
	c.mu.Lock()
	if c.calls = append(c.calls, time.Now()); c.down {
		err = errors.New("no answer")
	}
	return c.mu.Unlock, err
}

func (c *client) List(context.Context, metav1.ListOptions) (*corev1.ConfigMapList, error) {
	unlock, err := c.call()
	defer unlock()
	list := &corev1.ConfigMapList{ListMeta: metav1.ListMeta{ResourceVersion: strconv.Itoa(len(c.versions))}}
	for _, object := range c.objects {
		list.Items = append(list.Items, object)
	}
	return list, err
}

func (c *client) Watch(_ context.Context, options metav1.ListOptions) (watch.Interface, error) {
	unlock, err := c.call()
	defer unlock()
	watcher := watch.NewRaceFreeFake()
	from, _ := strconv.Atoi(options.ResourceVersion)
	for _, missed := range c.versions[from:] {
		watcher.Modify(missed)
	}
	c.watchers = append(c.watchers, watcher)
	return watcher, err
}

func (c *client) Create(ctx context.Context, object *corev1.ConfigMap, _ metav1.CreateOptions) (*corev1.ConfigMap, error) {
	return c.Update(ctx, object, metav1.UpdateOptions{})
}

func (c *client) Update(_ context.Context, object *corev1.ConfigMap, _ metav1.UpdateOptions) (*corev1.ConfigMap, error) {
	unlock, err := c.call()
	defer unlock()
	if err != nil {
		return nil, err
	}
	if c.objects[object.Name].ResourceVersion != object.ResourceVersion {
		return nil, apierrors.NewConflict(corev1.Resource("configmaps"), object.Name, nil)
	}
	c.versions = append(c.versions, object)
	object.ResourceVersion = strconv.Itoa(len(c.versions))
	c.objects[object.Name] = *object
	for _, watcher := range c.watchers {
		watcher.Modify(object)
	}
	if c.loseAnswers--; c.loseAnswers >= 0 {
		return nil, errors.New("no answer")
	}
	return object, nil
}

func (s *server) set(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *server) read(t *testing.T) map[sizing.Key]sizing.Record {
	records, _, err := Read(t.Context(), &client{server: s})
	require.NoError(t, err)
	return records
}

type replica struct {
	*Store
	*client
	log   *logtest.Hook
	leave func(context.Context)
}

func (s *server) join(t *testing.T) replica {
	logger, hook := logtest.NewNullLogger()
	r := replica{Store: New(), client: &client{server: s}, log: hook}
	r.leave = r.Share(t.Context(), r.client, logrus.NewEntry(logger))
	return r
}

func withServer(t *testing.T, test func(*testing.T, *server)) {
	synctest.Test(t, func(t *testing.T) { test(t, &server{objects: map[string]corev1.ConfigMap{}}) })
}

func key(n int) sizing.Key { return sizing.Key{Project: "group/app", Job: fmt.Sprint("job-", n)} }

func oneRun() sizing.Record {
	return sizing.Record{Last: time.Now().Unix(), Runs: 1, Unprotected: sizing.Series{Recent: []sizing.Run{{Memory: 1 << 20}}}}
}

func TestReplicasLoseAndRepeatNothingInTwoCallsAMinute(t *testing.T) {
	withServer(t, func(t *testing.T, s *server) {
		replicas, random, want := []replica{s.join(t), s.join(t), s.join(t)}, rand.New(rand.NewPCG(1, 1)), map[sizing.Key]int64{}
		for range 300 {
			k := key(random.IntN(40))
			replicas[random.IntN(3)].Add(k, oneRun())
			want[k]++
			s.set(func() {
				switch random.IntN(30) {
				case 0:
					s.loseAnswers = 1
				case 1:
					s.watchers[len(s.watchers)-1].Stop()
				}
			})
			time.Sleep(time.Duration(random.IntN(4)) * 5 * time.Second)
		}
		s.set(func() {
			s.loseAnswers = 0
			for _, r := range replicas {
				for i := 2; i < len(r.calls); i++ {
					assert.GreaterOrEqual(t, r.calls[i].Sub(r.calls[i-2]), time.Minute)
				}
			}
		})
		for _, r := range replicas {
			r.leave(t.Context())
		}
		got := map[sizing.Key]int64{}
		for k, record := range s.read(t) {
			got[k] = record.Runs
		}
		assert.Equal(t, want, got)
		assert.Len(t, s.objects, shards)
	})
}

func TestARunReachesTheOthersWithinAMinute(t *testing.T) {
	withServer(t, func(t *testing.T, s *server) {
		a, b := s.join(t), s.join(t)
		defer a.leave(t.Context())
		defer b.leave(t.Context())
		time.Sleep(time.Hour)
		s.set(func() { assert.Len(t, a.calls, 2, "idle, it has only listed and watched") })
		a.Add(key(1), oneRun())
		b.Add(key(1), oneRun())
		assert.EqualValues(t, 1, a.Get(key(1)).Runs)
		time.Sleep(time.Minute)
		late := s.join(t)
		defer late.leave(t.Context())
		assert.Equal(t, []int64{2, 2, 2}, []int64{a.Get(key(1)).Runs, b.Get(key(1)).Runs, late.Get(key(1)).Runs})
		assert.Empty(t, append(a.log.AllEntries(), b.log.AllEntries()...))
	})
}

func TestAnOutageIsToldOnceAndLosesNothing(t *testing.T) {
	withServer(t, func(t *testing.T, s *server) {
		s.down = true
		r := s.join(t)
		defer r.leave(t.Context())
		r.Add(key(1), oneRun())
		time.Sleep(time.Hour)
		s.set(func() { s.down = false })
		time.Sleep(3 * time.Minute)
		assert.EqualValues(t, 1, s.read(t)[key(1)].Runs)
		assert.Len(t, r.log.AllEntries(), 1)
	})
}

func TestDamageIsReplacedAndALaterFormatIsNot(t *testing.T) {
	for format, stored := range map[string]int{"1": 1, "2": 0} {
		withServer(t, func(t *testing.T, s *server) {
			s.objects[nameOf(0)] = corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: nameOf(0), ResourceVersion: "x", Labels: map[string]string{Label: format}}}
			r := s.join(t)
			r.Add(key(1), oneRun())
			r.leave(t.Context())
			assert.Len(t, s.read(t), stored)
			assert.EqualValues(t, 1, r.Get(key(1)).Runs)
			assert.Len(t, r.log.AllEntries(), 1)
		})
	}
}

func TestTheOldestJobsAreForgotten(t *testing.T) {
	l := newLedger()
	for n := range MaxJobs + 5 {
		l.add(key(n), sizing.Record{Last: int64(n), Runs: 1})
	}
	for l.unwritten() {
		object := l.next()
		object.ResourceVersion = l.batch
		require.NoError(t, l.put(object))
	}
	assert.Len(t, l.stored, MaxJobs)
	assert.Equal(t, []int64{0, 1}, []int64{l.get(key(4)).Runs, l.get(key(5)).Runs})
	l.remove(nameOf(0))
	assert.Less(t, len(l.stored), MaxJobs, "a deleted ConfigMap is forgotten")
}

func TestFormatOneIsRead(t *testing.T) {
	packed, err := os.ReadFile("testdata/format1.json.gz")
	require.NoError(t, err)
	object := shard{number: 17}.pack()
	object.BinaryData[dataKey] = packed
	s, err := unpack(object)
	require.NoError(t, err)
	assert.Equal(t, []entry{{sizing.Key{Server: "https://gitlab.example.com", ProjectID: 42, Project: "group/app", Job: "test"}, sizing.Record{
		Last: 1, MemoryRequest: 2, CPURequest: 3, Runs: 4, Kills: 5, Milliseconds: 6,
		Protected:   sizing.Series{Recent: []sizing.Run{{Memory: 7, CPU: 8, Failed: true, Part: "1/2"}}},
		Unprotected: sizing.Series{KilledAt: 9},
	}}}, s.entries)
}

func TestEveryFieldIsInAGoldenFile(t *testing.T) {
	golden.Whole[entry](t, "testdata/entry-full.json")
}
