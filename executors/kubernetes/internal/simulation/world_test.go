package simulation

import (
	"container/heap"
	"fmt"
	"iter"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/podrunner/gitlab-runner/common/config"
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// faultsEnd is when the last fault is over. What is left then must be put right with no help.
var faultsEnd = epoch.Add(90 * time.Second)

// world is one history.
type world struct {
	now    time.Time
	random *rand.Rand
	agenda agenda
	count  int
	// story is nil unless the history is being replayed.
	story *strings.Builder

	odds       odds
	workspaces config.Workspaces
	// reuses counts the pods that found a workspace which another had left.
	reuses  int
	holds   int
	cluster *model
	jobs    []*ciJob
	runners []*process
	// The API server, its streams and GitLab are each away until then.
	apiDown, execDown, gitlabDown time.Time

	running *task
	tasks   map[*task]bool
	faults  map[string]int
	wrong   []string
}

// odds are the chances of the faults that can strike at each step. A history has only some kinds.
type odds struct {
	crash, freeze, lostRequest, lostAnswer, lateRequest float64
	watch, stream, pod, volume                          float64
}

func (w *world) tell(format string, args ...any) {
	if w.story != nil {
		fmt.Fprintf(w.story, "%9.3f  %s\n", w.now.Sub(epoch).Seconds(), fmt.Sprintf(format, args...))
	}
}

func (w *world) violation(format string, args ...any) {
	w.tell("VIOLATION: "+format, args...)
	w.wrong = append(w.wrong, fmt.Sprintf(format, args...))
}

func (w *world) chance(p float64) bool { return p > 0 && w.random.Float64() < p }

// fault decides whether one strikes now. None does in the last third of the time for faults, in which they end.
func (w *world) fault(name string, p float64) bool {
	if p == 0 || w.now.After(faultsEnd.Add(-30*time.Second)) || !w.chance(p) {
		return false
	}
	w.faults[name]++
	w.tell("fault: %s", name)
	return true
}

func (w *world) upTo(limit time.Duration) time.Duration {
	return time.Duration(w.random.Int64N(int64(limit))) + 1
}

func (w *world) after(d time.Duration, do func()) { w.schedule(nil, w.now.Add(d), do) }

func (w *world) schedule(owner *process, at time.Time, do func()) {
	w.count++
	heap.Push(&w.agenda, &step{at.Sub(epoch), w.count, owner, do})
}

// runUntil takes steps until the time has come. Those of a frozen runner wait, in their order, and those of a dead one are dropped.
func (w *world) runUntil(end time.Time) {
	for len(w.agenda) > 0 && w.agenda[0].at <= end.Sub(epoch) {
		next := heap.Pop(&w.agenda).(*step)
		if at := epoch.Add(next.at); at.After(w.now) {
			w.now = at
		}
		switch owner := next.owner; {
		case owner != nil && owner.dead:
		case owner != nil && owner.frozen:
			owner.waiting = append(owner.waiting, next.do)
		default:
			next.do()
		}
	}
	w.now = end
}

type step struct {
	at    time.Duration
	order int
	owner *process
	do    func()
}

type agenda []*step

func (a agenda) Len() int { return len(a) }
func (a agenda) Less(i, j int) bool {
	return a[i].at < a[j].at || a[i].at == a[j].at && a[i].order < a[j].order
}
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(x any)   { *a = append(*a, x.(*step)) }
func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}

// task is code that blocks, as a coroutine: it runs only when a step resumes it.
type task struct {
	owner  *process
	resume func()
	yield  func(struct{}) bool
	stop   func()
}

type stopped struct{}

func (w *world) start(owner *process, work func()) {
	t := &task{owner: owner}
	next, stop := iter.Pull(func(yield func(struct{}) bool) {
		defer func() {
			if bug := recover(); bug != nil && bug != (stopped{}) {
				panic(bug)
			}
		}()
		t.yield = yield
		work()
		delete(w.tasks, t)
	})
	t.stop, t.resume = stop, func() {
		w.running = t
		next()
	}
	w.tasks[t] = true
	w.schedule(owner, w.now, t.resume)
}

func (w *world) sleep(d time.Duration) {
	w.schedule(w.running.owner, w.now.Add(d), w.running.resume)
	w.pause()
}

func (w *world) pause() {
	if !w.running.yield(struct{}{}) {
		panic(stopped{})
	}
}

// lock is a mutex for tasks.
type lock struct {
	w       *world
	held    bool
	waiting []*task
}

func (l *lock) Lock() {
	for l.held {
		l.waiting = append(l.waiting, l.w.running)
		l.w.pause()
	}
	l.held = true
}

func (l *lock) Unlock() {
	for _, t := range l.waiting {
		l.w.schedule(t.owner, l.w.now, t.resume)
	}
	l.held, l.waiting = false, nil
}
