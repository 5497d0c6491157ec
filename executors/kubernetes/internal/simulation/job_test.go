package simulation

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/podrunner/gitlab-runner/common/job"
)

// ciJob is a job as GitLab and its user know it.
type ciJob struct {
	w                   *world
	id                  int64
	timeout, duration   time.Duration
	hold                time.Duration
	maxReruns           int
	outcome             *job.Failure
	namespace           string
	owner               job.WorkspaceOwner
	selfStart           bool
	sparePull           bool
	bigPlan, bigPayload bool

	takenBy, holder *process
	stored          bool
	ranIn           []*simPod
	scriptEnded     bool
	canceledAt      time.Time
	// aborted means that a runner was told to end it, or met a panic.
	aborted bool
	// verdicts are the results that runners decided on while GitLab had none. Any of them could have arrived first.
	verdicts []*job.Failure
	// closed means that GitLab has a result, and refuses all others.
	closed bool
}

func (j *ciJob) start(in *simPod) {
	j.w.tell("job %d starts in pod %s", j.id, in.object.meta.Name)
	if j.plays() {
		j.w.violation("job %d runs in two pods at once", j.id)
	}
	if j.ranIn = append(j.ranIn, in); len(j.ranIn) > 1+j.maxReruns {
		j.w.violation("job %d ran %d times", j.id, len(j.ranIn))
	}
}

// plays leaves out a lost node, where nobody can stop a script.
func (j *ciJob) plays() bool {
	return slices.ContainsFunc(j.ranIn, func(p *simPod) bool { return p.playing && !p.nodeLost })
}

// judge sees each result that a runner sets out to send.
func (j *ciJob) judge(failure *job.Failure) {
	if failure == nil && (!j.scriptEnded || j.outcome != nil) {
		j.w.violation("job %d passed, and its script had not", j.id)
	}
	if j.closed {
		return // A runner that lagged finds the pod deleted because of the first result. GitLab cannot take its failure.
	}
	// Only a fault of its pod, a request to stop, or its size may cost a job its true result.
	excused := !j.canceledAt.IsZero() || j.aborted || j.bigPayload || reasonOf(failure) == job.Interrupted
	if !excused && j.w.odds.pod == 0 && reasonOf(failure) != reasonOf(j.outcome) {
		j.w.violation("job %d failed for no fault of its own: %v", j.id, failure)
	}
	excused = excused || len(j.ranIn) == 0 || slices.ContainsFunc(j.ranIn, func(p *simPod) bool { return p.disrupted })
	for _, other := range j.verdicts {
		if !excused && reasonOf(other) != job.Interrupted && reasonOf(other) != reasonOf(failure) {
			j.w.violation("job %d has two results: %v, and %v", j.id, other, failure)
		}
	}
	j.verdicts = append(j.verdicts, failure)
}

func reasonOf(failure *job.Failure) job.Reason {
	if failure == nil {
		return ""
	}
	return failure.Reason
}

// lost is the one loss that the design allows: the runner ended before the job's record was written.
func (j *ciJob) lost() bool { return j.takenBy != nil && j.takenBy.dead && !j.stored && !j.closed }

func TestTheChecksOfAJobCanFail(t *testing.T) {
	failed := job.Failf(job.SystemFailure, "the pod is gone")
	ran := func(j *ciJob, p simPod) {
		p.object = &object{}
		j.start(&p)
	}
	for want, history := range map[string]func(*ciJob){
		"passed, and its script had not": func(j *ciJob) { j.judge(failed); j.closed = true; j.judge(nil) },
		"has two results":                func(j *ciJob) { ran(j, simPod{}); j.scriptEnded = true; j.judge(nil); j.judge(failed) },
		"for no fault of its own":        func(j *ciJob) { j.w.odds.pod = 0; j.judge(failed) },
		"ran 3 times":                    func(j *ciJob) { ran(j, simPod{}); ran(j, simPod{}); ran(j, simPod{}) },
		"two pods at once":               func(j *ciJob) { ran(j, simPod{playing: true}); ran(j, simPod{}) },
	} {
		j := &ciJob{w: &world{odds: odds{pod: 1}}, maxReruns: 1}
		if history(j); assert.Len(t, j.w.wrong, 1, want) {
			assert.Contains(t, j.w.wrong[0], want)
		}
	}
}
