package kubernetes

import (
	"context"
	"errors"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/diagnosis"
)

const (
	// The kubelet takes a second or two to report what the helper sees at once.
	statusLag, maxStatusLag = 2 * time.Second, 8 * time.Second
	statusPoll              = 500 * time.Millisecond
	// outputLag is how long the last lines of other containers may be on their way.
	outputLag = time.Second
)

// carry stays attached to the helper, over as many connections as it takes,
// until the log and the result are in.
func (r *run) carry(ctx context.Context, p *placement) (*job.Failure, error) {
	var refused refusals
	for pause := r.backoff(); ; {
		failure, err := r.attach(ctx, p)
		if err == nil {
			return failure, nil
		}
		p.hangUp()
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if _, decided := errors.AsType[*job.Failure](err); decided || errors.Is(err, executors.ErrTakenOver) {
			return nil, err
		}
		if !refused.mayPass(err) && diagnosis.RightRefused(err) && !p.everAttached.Load() {
			r.health.doubted.Store(true)
			return nil, diagnosis.Refusal("opening a stream to the job's pod", err)
		}
		p.dialError.Store(&err)
		r.log.WithError(err).Debug("No stream to the job's pod; trying again")
		if !pause(ctx) {
			return nil, context.Cause(ctx)
		}
	}
}

func (r *run) attach(ctx context.Context, p *placement) (*job.Failure, error) {
	c := p.connection.Load()
	if c == nil {
		var err error
		if c, err = r.dial(ctx, r.client, p.pod.Load(), r.record.Objects.Dirs); err != nil {
			return nil, err
		}
		p.connection.Store(c)
	}
	// Whoever took us for dead may have replaced the pod, or have written more of the log's start.
	if !p.everAttached.Load() {
		if err := r.checkTenure(ctx); err != nil {
			return nil, err
		}
	}
	return r.converse(ctx, p, c)
}

func (p *placement) dialProblem() string {
	if err := p.dialError.Load(); err != nil {
		return ": " + (*err).Error()
	}
	return ""
}

// explain returns the result that stands, once the cluster has had its say.
func (r *run) explain(ctx context.Context, p *placement, result *wire.Result) *job.Failure {
	if p.output != nil {
		sleep(ctx, outputLag)
	}
	// A script may have failed because a service has just died.
	servicesInDoubt := result.Failure != nil && result.Failure.Reason == job.ScriptFailure && len(r.record.Objects.ServiceContainers) > 0
	for began := time.Now(); ; {
		waited := time.Since(began)
		unexplained := diagnosis.Unexplained(result, p.pod.Load()) && waited < maxStatusLag
		if (!unexplained && (!servicesInDoubt || waited >= statusLag)) || !sleep(ctx, statusPoll) {
			break
		}
		if r.tracker == nil || p.namespace != r.home {
			if sighting, err := r.client.Look(ctx, p.namespace, p.name); err == nil && sighting.Pod != nil {
				p.pod.Store(sighting.Pod)
			}
		}
	}
	pod := p.pod.Load()
	if diagnosis.Disruption(pod) == nil {
		r.mournServices(ctx, p, pod)
	}
	return diagnosis.Explain(result, pod)
}
