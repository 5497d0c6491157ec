package manager

import (
	"math"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/featureflags"
	"github.com/podrunner/gitlab-runner/runner/gitlab"
)

// pollAll asks for jobs until the runner is retired, with up to request_concurrency pollers.
func (r *runner) pollAll() {
	// Readiness must not wait for a free slot.
	for pause, ready := r.checkExecutor(); !ready; pause, ready = r.checkExecutor() {
		if !latch.Sleep(r.pollCtx, pause) {
			return
		}
	}
	r.started.Store(true)
	if r.previous {
		return
	}
	if r.drained.Load() {
		r.log.Info("Drained: asking for no jobs until 'gitlab-runner drain --resume'")
		return
	}
	r.log.WithField("identity", r.identity).Info("Asking for jobs")

	adaptive := r.entry.Flags().On(featureflags.UseAdaptiveRequestConcurrency)
	var pollers sync.WaitGroup
	for i := range r.entry.EffectiveRequestConcurrency() {
		if i > 0 && adaptive {
			pollers.Go(r.pollWhileBusy)
		} else {
			pollers.Go(r.pollAlways)
		}
	}
	pollers.Wait()
}

// outcome is what one round of asking came to.
type outcome struct {
	gotJob bool
	// again is gitlab.Poll.Again.
	again bool
	// asked is when the request left, and pause what a fault calls for.
	asked time.Time
	pause time.Duration
}

func (r *runner) pollAlways() {
	r.pollers.Add(1)
	defer r.pollers.Add(-1)
	// haste is a pause that grows while GitLab keeps answering "ask again" at once, so that no server can cause a busy loop.
	haste := r.newHaste()
	for r.pollCtx.Err() == nil {
		round := r.askOnce()
		switch {
		case round.pause > 0:
			latch.Sleep(r.pollCtx, round.pause)
		case r.entry.StrictCheckInterval:
			latch.Sleep(r.pollCtx, r.checkInterval()-time.Since(round.asked))
		case round.gotJob:
			haste = r.newHaste()
		case round.again:
			if time.Since(round.asked) >= time.Second {
				haste = r.newHaste()
			}
			r.idle(haste.Step() - time.Since(round.asked))
		default:
			haste = r.newHaste()
			r.idle(r.checkInterval() - time.Since(round.asked))
		}
	}
}

func (r *runner) newHaste() wait.Backoff {
	return wait.Backoff{Duration: 2 * time.Millisecond, Factor: 3, Cap: r.checkInterval(), Steps: math.MaxInt}
}

// pollWhileBusy starts to poll when another poller gets a job, and stops when it gets none itself.
func (r *runner) pollWhileBusy() {
	for {
		select {
		case <-r.busy:
		case <-r.pollCtx.Done():
			return
		}
		r.pollers.Add(1)
		for round := r.askOnce(); round.gotJob && !r.entry.StrictCheckInterval; {
			round = r.askOnce()
		}
		r.pollers.Add(-1)
	}
}

// idle waits, but returns early when a job ends, because that often queues the pipeline's next job.
func (r *runner) idle(d time.Duration) {
	select {
	case <-time.After(d):
	case <-r.jobEnded:
	case <-r.pollCtx.Done():
	}
}

// askOnce asks for a job only with a free slot and a ready executor, because GitLab takes no job back.
func (r *runner) askOnce() outcome {
	if !r.token.wait(r.pollCtx, 0) {
		return outcome{}
	}
	slot := r.manager.slots.take(r.pollCtx, r.identity, r.entry.Limit)
	if slot == nil {
		return outcome{}
	}
	if pause, ready := r.checkExecutor(); !ready {
		slot.free()
		return outcome{pause: pause}
	}
	r.work <- nil // After this, the jobs that were taken over during Ready have their slots.
	spare := slot.spare()
	if spare < 0 {
		slot.free()
		return outcome{}
	}

	asked := time.Now()
	// A long poll on the last slot would keep the other runners from asking.
	poll, pause := r.request(spare == 0 && len(r.manager.config.Load().Runners) > 1)
	if poll.Job == nil {
		slot.free()
		return outcome{again: poll.Again, asked: asked, pause: pause}
	}
	r.manager.countTaken()
	if spare > 0 && int(r.requests.Load())+1 >= r.entry.EffectiveRequestConcurrency() {
		r.metrics.RequestConcurrencyReached()
	}
	numbers := slot.assign(poll.Job.Payload.Info.ProjectID)
	r.work <- func() { r.runJob(poll.Job, slot, numbers) }
	latch.Signal(r.busy)
	return outcome{gotJob: true, asked: asked}
}

func (r *runner) checkExecutor() (pause time.Duration, ready bool) {
	err := r.executor.Ready(r.pollCtx)
	if !r.checkSettings() {
		return r.checkInterval(), false
	}
	if err == nil && !r.started.Load() {
		err = r.obeyOrder()
	}
	switch {
	case r.pollCtx.Err() != nil:
		return 0, false
	case err != nil:
		r.metrics.ExecutorNotReady()
		// The check is cheap: the executor paces its own calls.
		return min(r.executorFaults.Failed(err), r.checkInterval()), false
	}
	r.executorFaults.Succeeded()
	return 0, true
}

// checkSettings stops the runner from taking jobs if its config would fail them all.
func (r *runner) checkSettings() (good bool) {
	// Of all that a pod is made from, only a patch's file changes with no reload.
	readsFiles := slices.ContainsFunc(r.entry.Kubernetes.PodSpec, func(patch config.PodSpecPatch) bool { return patch.PatchPath != "" })
	if r.previous || r.started.Load() && !readsFiles {
		return true
	}
	err := r.manager.options.CheckEntry(r.pollCtx, r.entry)
	if err != nil {
		r.settingsFaults.Failed(err)
	} else {
		r.settingsFaults.Succeeded()
	}
	return err == nil
}

func (r *runner) request(noWait bool) (poll gitlab.Poll, pause time.Duration) {
	r.metrics.Polled()
	r.requests.Add(1)
	defer r.requests.Add(-1)
	request := gitlab.JobRequest{Token: r.entry.Token, NoWait: noWait, Withdraw: r.pollCtx.Done()}
	if terminals := r.manager.options.Sessions; terminals != nil {
		request.Session = terminals.NewSession()
	}
	poll, err := r.client.RequestJob(r.manager.requests, request)
	if err != nil && r.manager.requests.Err() != nil {
		r.log.Warn("Stopping while a request for a job is still open. If GitLab answers it with a job, that job will be stuck until GitLab times it out")
	}
	if err != nil && r.pollCtx.Err() != nil {
		return poll, 0
	}
	if err != nil {
		r.metrics.PollFailed()
	} else if r.unverified.Swap(false) {
		r.work <- r.confirmIdentity
	}
	return poll, r.noteAnswer(err)
}
