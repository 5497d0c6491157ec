package lifecycle

import (
	"fmt"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/sizing"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
)

const (
	// growthHorizon is how far ahead a job's memory is projected. A resize takes about a second.
	growthHorizon = 5 * time.Second
	// growthPatience is how long a node may take to raise a limit before the log says that it has not.
	growthPatience = 15 * time.Second
	growthPause    = time.Second
)

// Size is what the job's history has made of its pod.
type Size struct {
	// Sized means that the pod differs from the config's, and Enlarged that it requests more.
	Sized, Enlarged bool
	// MaxMemory is how far the memory limit may be raised, or 0.
	MaxMemory int64
}

// Growth is the raising of one pod's memory limit.
type Growth struct {
	// Asked is the last limit that the API server took, at AskedAt. Reached means that the container has it.
	Asked   int64
	AskedAt time.Time
	Reached bool
	// InFlight is the limit of a Grow that has no answer yet.
	InFlight int64
	RetryAt  time.Time
	Refused  bool
	// Told means that the log has said why the limit is not raised.
	Told bool
}

// Grow raises the memory limit of the build container in place.
type Grow struct {
	Limit       int64
	WithRequest bool
}

// Grown answers Grow. Problem is nil if the API server took it.
type Grown struct{ Problem *podstatus.Problem }

// UseConfiguredSize takes back what the job's history has changed.
type UseConfiguredSize struct{}

func (Grow) action()              {}
func (UseConfiguredSize) action() {}
func (Grown) event()              {}

// dropRefusedSize reports whether the job has moved on from a sized pod that admission will not take.
func (t *turn) dropRefusedSize(call Call, problem *podstatus.Problem) bool {
	refused := problem.Wait.Cause == "" && problem.Grace == 0
	overQuota := problem.Wait.Cause == podstatus.Quota && !problem.Wait.NeedsRoom
	if !t.s.Size.Sized || !is[CreatePod](call) || problem.Unclear || !refused && !overQuota {
		return false
	}
	if refused {
		t.useConfiguredSize(problem.Failure.Message)
	} else {
		t.useConfiguredSize("the sized pod is larger than the namespace's quota")
	}
	return true
}

// dropUnplacedSize keeps a size that fits on no node from failing every run.
func (t *turn) dropUnplacedSize() {
	s := &t.s
	if s.Size.Enlarged && !s.Attempt.Scheduled && t.neverRan() && t.overdue(s.Began.Add(t.startDeadline().Sub(s.Began)/2)) {
		t.useConfiguredSize("no node has taken the sized pod")
	}
}

func (t *turn) useConfiguredSize(why string) {
	t.s.Size.Sized, t.s.Size.Enlarged = false, false
	t.warn("Sizing: the config's requests and limits are used instead, since %s", why)
	t.do(UseConfiguredSize{})
	if w := t.s.Attempt.Workspace; w.Held && !w.Used {
		t.setCalls(t.save(), CreatePod{}) // The pod was refused, so it can keep its name, and with that its workspace.
		return
	}
	t.newPod(Replace{}, 0)
}

// grow doubles the memory limit of a job that is near it.
func (t *turn) grow() {
	a, most := &t.s.Attempt, t.s.Size.MaxMemory
	if most == 0 || a.Usage == nil || a.Pod.Ended(podstatus.Build) {
		return
	}
	g, use := &a.Growth, a.Usage.Build
	switch {
	case g.Asked == 0 || g.Reached:
	case sizing.RoundUp(use.MemoryLimit) >= g.Asked:
		g.Reached = true
		t.do(Say{wire.Line{Text: fmt.Sprintf("Sizing: the job came near its memory limit, which is now %s", sizing.Memory(g.Asked))}})
	case a.Pod.ResizeObstacle() != "":
		t.cannotGrow("its node says: " + a.Pod.ResizeObstacle())
	case t.reached(g.AskedAt.Add(growthPatience)):
		t.cannotGrow(fmt.Sprintf("its node has not done so within %s", growthPatience))
	}
	limit := max(a.Pod.Size().MemoryLimit, g.Asked)
	if limit == 0 || limit >= most || g.InFlight > 0 || g.Refused || !nearLimit(use, limit) || !t.reached(g.RetryAt) {
		return
	}
	g.InFlight = sizing.Doubled(limit, most)
	t.do(Grow{Limit: g.InFlight, WithRequest: a.Pod.Guaranteed()})
}

// nearLimit does not trust the first rise of a job that is still far from its limit: most level off.
func nearLimit(use job.Use, limit int64) bool {
	projected := use.Memory + use.MemoryGrowth*int64(growthHorizon/time.Second)
	return use.Memory >= limit/10*9 || use.Memory >= limit/10*4 && projected >= limit/10*9
}

func (t *turn) noteGrown(e Grown) {
	g := &t.s.Attempt.Growth
	limit := g.InFlight
	switch g.InFlight = 0; {
	case e.Problem == nil:
		g.Asked, g.AskedAt, g.Reached = limit, t.now, false
	case e.Problem.Wait.Cause == "":
		g.Refused = true
		t.cannotGrow(e.Problem.Failure.Message)
	default:
		if g.RetryAt = t.now.Add(growthPause); !e.Problem.Unclear {
			g.RetryAt = t.now.Add(growthPatience)
			t.cannotGrow("that waits for " + e.Problem.Wait.For)
		}
	}
}

func (t *turn) cannotGrow(why string) {
	if g := &t.s.Attempt.Growth; !g.Told && t.s.Phase == Running {
		g.Told = true
		t.do(Say{wire.Line{Text: "Sizing: the job is near its memory limit, which could not be raised: " + why, Warning: true, Once: "growth"}})
	}
}

// explainWithSize is the result that the cluster makes of the helper's. After a kill for memory, it says what the next run gets.
func (t *turn) explainWithSize() *job.Failure {
	a, most := &t.s.Attempt, t.s.Size.MaxMemory
	pod := a.Pod
	if a.Usage != nil && a.Usage.Build.MemoryLimit > 0 && sizing.RoundUp(a.Usage.Build.MemoryLimit) < max(pod.Size().MemoryLimit, a.Growth.Asked) {
		pod = pod.WithMemoryLimit(a.Usage.Build.MemoryLimit)
	} else if a.Growth.Asked > pod.Size().MemoryLimit {
		pod = pod.WithMemoryLimit(a.Growth.Asked)
	}
	failure := pod.Explain(a.Result, *t.s.Ticket, t.now)
	if failure == nil || failure.Cause != job.CauseOutOfMemory || failure.Reason != job.ScriptFailure {
		return failure
	}
	if a.KilledAt = pod.Size().MemoryLimit; a.KilledAt == 0 || most == 0 || a.Result.Sealed {
		return failure
	}
	told := *failure
	if a.KilledAt < most {
		told.Message += fmt.Sprintf(". Its next run gets a limit of %s", sizing.Memory(sizing.Doubled(a.KilledAt, most)))
	} else {
		told.Message += fmt.Sprintf(". Sizing gives no more than its max_memory, %s", sizing.Memory(most))
	}
	return &told
}
