package simulation

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/jobstore"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/lifecycle"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
)

const (
	// cancelLimit counts from the cancel, or from the end of the faults if that is later.
	cancelLimit = time.Minute
	// settleLimit covers a job's timeout, and two of the sweeps that nothing calls for.
	settleLimit = 35 * time.Minute
)

// noteRecord sees each write of a record.
func (w *world) noteRecord(by *process, record jobstore.Entry) {
	id, _ := strconv.Atoi(record.JobID)
	j := w.jobs[id]
	if last := j.holder; record.Epoch > 0 && last != nil && last != by && !last.dead && !last.leaving && !last.troubled && !by.troubled && !by.blind {
		w.violation("%s took job %d from %s, which was alive and well", by.name, id, last.name)
	}
	j.stored, j.holder = true, by
}

// newWorld draws a history: its runners, its jobs, and which kinds of fault it has.
func newWorld(seed uint64, maxJobs int, story *strings.Builder) *world {
	w := &world{now: epoch, random: rand.New(rand.NewPCG(seed, 1)), story: story, tasks: map[*task]bool{}, faults: map[string]int{}}
	w.cluster = &model{w: w}
	jobs := 1 + w.random.IntN(maxJobs)
	if w.drawWorkspaces(); w.workspaces.Enabled() {
		jobs += 2
	}
	sometimes := func(p float64) float64 { return p * float64(w.random.IntN(2)) * (0.2 + w.random.Float64()) }
	w.odds = odds{
		crash: sometimes(0.03 / float64(jobs+2)), freeze: sometimes(0.05 / float64(jobs+2)),
		lostRequest: sometimes(0.03), lostAnswer: sometimes(0.05), lateRequest: sometimes(0.03),
		watch: sometimes(0.4), stream: sometimes(0.5), pod: sometimes(0.7), volume: sometimes(0.2),
	}
	mixed, kind := w.chance(0.3), []cluster.Kind{cluster.Leases, cluster.Leases, cluster.Secrets}[w.random.IntN(3)]
	for slot := range 2 + w.random.IntN(2) {
		like := process{slot: slot, kind: kind, keepsWarm: w.chance(0.3)}
		if mixed { // as while a Role is being changed
			like.kind = []cluster.Kind{cluster.Secrets, cluster.Leases}[slot%2]
			like.blind = like.kind == cluster.Secrets && w.chance(0.5)
		}
		w.after(time.Duration(slot)*w.upTo(8*time.Second), func() { w.startProcess(like) })
	}
	for range jobs {
		w.queueJob()
	}
	for range w.random.IntN(4) {
		w.after(w.upTo(time.Minute), w.strike)
	}
	return w
}

func (w *world) queueJob() {
	j := &ciJob{
		w: w, id: int64(len(w.jobs)), timeout: 10 * time.Minute, duration: w.upTo(20 * time.Second), namespace: home,
		selfStart: w.chance(0.5), sparePull: w.chance(0.1), bigPlan: w.chance(0.1),
	}
	j.owner = job.WorkspaceOwner{ProjectID: 1, Protected: w.chance(0.25)}
	j.bigPayload = j.bigPlan && w.chance(0.5)
	if w.chance(0.3) {
		j.maxReruns = 1 + w.random.IntN(2)
	}
	if w.chance(0.1) {
		j.hold = w.upTo(30 * time.Second)
	}
	if w.chance(0.15) || j.hold > 0 && w.chance(0.7) {
		j.outcome = job.Failf(job.ScriptFailure, "exit code 1")
	}
	if w.chance(0.2) {
		j.namespace = "team"
	}
	w.jobs = append(w.jobs, j)
	var offer func()
	offer = func() {
		p := w.runners[w.random.IntN(len(w.runners))]
		if !p.ready || p.dead || p.frozen || p.leaving || w.now.Before(w.apiDown) {
			w.after(time.Second, offer)
			return
		}
		w.tell("%s takes job %d", p.name, j.id)
		j.takenBy = p
		p.mayFail()
		p.after(0, func() { p.take(j) })
		if w.chance(0.2) {
			j.duration = 5 * time.Minute
			w.after(w.upTo([]time.Duration{3 * time.Second, 30 * time.Second}[w.random.IntN(2)]), j.cancel)
		}
		if w.chance(0.2) {
			w.after(w.upTo(3*time.Second+j.duration/2), j.interrupt)
		}
	}
	if w.workspaces.Enabled() {
		j.duration /= 4 // so that the next wave finds free claims
		w.after(w.inWave(), offer)
	} else {
		w.after(time.Second+w.upTo(30*time.Second), offer)
	}
}

func (j *ciJob) cancel() {
	w := j.w
	w.tell("job %d is canceled", j.id)
	j.canceledAt = w.now
	w.after(max(faultsEnd.Sub(w.now), 0)+cancelLimit, func() {
		if !j.closed && !j.lost() || j.plays() {
			w.violation("job %d goes on long after its cancel", j.id)
		}
	})
}

// interrupt gives the job's holder an event that comes from its own process.
func (j *ciJob) interrupt() {
	w, p := j.w, cmp.Or(j.holder, j.takenBy)
	p.after(0, func() {
		i := slices.IndexFunc(p.runs, func(r *run) bool { return r.ci == j && !r.reporting && r.state.Phase < lifecycle.Done })
		if i < 0 {
			return
		}
		switch r, kind := p.runs[i], w.random.IntN(3); {
		case kind == 0 && w.fault("a job is aborted", 1):
			r.stop(lifecycle.Abort{Reason: job.Failf(job.Interrupted, "aborted")})
		case kind == 1 && w.fault("a job meets a panic", 1):
			r.stop(lifecycle.Crashed{Failure: job.Failf(job.SystemFailure, "a bug")})
		case kind == 2 && w.fault("a web terminal opens", 1):
			r.handle(lifecycle.Terminal{Timeout: w.upTo(30 * time.Second)})
			p.after(w.upTo(time.Minute), func() { r.handle(lifecycle.Terminal{}) })
		}
	})
}

// strike causes one of the faults that last a while.
func (w *world) strike() {
	until, p := w.now.Add(w.upTo(29*time.Second)), w.runners[w.random.IntN(len(w.runners))]
	cutStreams := func(of func(*process) bool) {
		for _, o := range w.cluster.objects {
			if o.pod != nil && o.pod.connection != nil && of(o.pod.connection.run.p) {
				o.pod.connection.cut()
			}
		}
	}
	switch kind := w.random.IntN(6); {
	case kind == 0 && w.fault("the API server is away", 1):
		w.apiDown = until
		cutStreams(func(*process) bool { return true })
	case kind == 1 && w.fault("exec fails", 1):
		w.execDown = until
		cutStreams(func(*process) bool { return true })
	case kind == 2 && w.fault("GitLab is away", 1):
		w.gitlabDown = until
	case kind == 3 && w.fault("a runner is cut off", 1):
		p.cutOff = until
		cutStreams(func(other *process) bool { return other == p })
	case kind >= 4 && !p.dead && !p.leaving && !p.frozen && w.fault("a runner hands over", 1):
		p.handOver()
	}
}

// play runs the history until all is done, and judges it.
func (w *world) play() {
	for end := epoch.Add(settleLimit); w.now.Before(end) && len(w.wrong) == 0 && (len(w.unfinished()) > 0 || w.lateWritesPossible()); {
		w.runUntil(w.now.Add(2 * time.Second))
	}
	if len(w.wrong) == 0 {
		w.wrong = w.unfinished()
	}
	for t := range w.tasks {
		t.stop()
	}
}

// lateWritesPossible keeps a history going while a write can still arrive, or a runner can wake with one in hand.
func (w *world) lateWritesPossible() bool {
	return w.now.Before(faultsEnd) && w.faults["a request arrives after its timeout"] > 0 ||
		slices.ContainsFunc(w.runners, func(p *process) bool { return !p.dead && len(p.runs) > 0 })
}

func (w *world) unfinished() (what []string) {
	for _, j := range w.jobs {
		if !j.closed && !j.lost() {
			what = append(what, "GitLab has no result of job "+strconv.FormatInt(j.id, 10))
		}
	}
	for _, o := range w.cluster.objects {
		if o.volume != nil {
			if !w.mayStay(o) {
				what = append(what, o.meta.Name+" is left taken, or past its time")
			}
			continue
		}
		maker := w.runners[slices.IndexFunc(w.runners, func(p *process) bool { return p.name == o.meta.Labels[pod.HolderLabel] })]
		_, ofJobs := o.meta.Labels[pod.RunnerLabel]
		if isWarm := o.pod != nil && o.pod == maker.warm; (maker.dead || ofJobs && !isWarm) && !w.outOfSight(o) {
			what = append(what, string(o.kind)+"/"+o.meta.Name+" is left")
		}
	}
	return what
}

// outOfSight is the one leftover that the design allows. Its create took effect after all had been
// cleaned up, its runner has ended, and no runner that lives has had a job in its namespace.
func (w *world) outOfSight(o *object) bool {
	return o.meta.Namespace != home && o.late && !slices.ContainsFunc(w.runners, func(p *process) bool { return !p.dead && p.wentElsewhere })
}
