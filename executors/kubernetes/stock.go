package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/diagnosis"
)

// keep fills one place on a shelf, again and again.
func (p *pool) keep(ctx context.Context, shelf *shelf) {
	for pause := time.Duration(0); sleep(ctx, pause); {
		p.mu.Lock()
		yielding, closedFor := p.yielding, time.Until(p.closedUntil)
		p.mu.Unlock()
		if closedFor > 0 {
			pause = closedFor
			continue
		}

		life, end := context.WithCancelCause(ctx)
		stop := context.AfterFunc(yielding, func() { end(errGaveWay) })
		err := p.stock(life, shelf)
		stop()
		end(nil)
		if errors.Is(err, errDeleted) {
			p.giveWay() // to another replica's job, or to a drain
			continue
		}
		if err == nil || errors.Is(err, errTooOld) || errors.Is(err, errGaveWay) || ctx.Err() != nil {
			pause = restockPause
			continue
		}
		if pause <= restockPause {
			p.log.WithError(err).Warn("Lost a warm pod, or could not start one; trying again")
		}
		pause = min(2*pause+time.Second, maxRestockPause)
	}
}

// stock starts one pod, and returns nil once a job has claimed it.
func (p *pool) stock(ctx context.Context, shelf *shelf) (err error) {
	manifest := p.manifest(shelf)
	warm := &warmPod{born: time.Now(), drop: p.hold(p.home, manifest.Name)}
	news, stop := p.tracker.Follow(p.home, manifest.Name)
	defer stop()
	defer func() {
		if err != nil {
			p.discard(ctx, manifest.Name, warm)
		}
	}()
	if err := p.create(ctx, manifest); err != nil {
		return err
	}

	var offer chan<- *warmPod
	var broken <-chan struct{}
	expired := time.After(p.settings.EffectivePollTimeout())
	for {
		select {
		case offer <- warm:
			return nil
		case sighting := <-news:
			if err := unfit(sighting); err != nil {
				return err
			}
			if offer != nil || !diagnosis.Started(sighting.Pod) {
				continue
			}
			warm.pod = sighting.Pod
			if warm.connection, err = p.dial(ctx, p.client, warm.pod, shelf.dirs); err != nil {
				return cmp.Or(context.Cause(ctx), err)
			}
			p.log.WithField("pod", manifest.Name).Debug("A warm pod is ready")
			offer, broken = shelf.ready, warm.connection.session.CloseChan()
			expired = time.After(p.settings.WarmPool.EffectiveMaxAge())
		case <-broken:
			if sighting, err := p.client.Look(ctx, p.home, manifest.Name); err == nil && unfit(sighting) != nil {
				return unfit(sighting)
			}
			return errors.New("its stream broke")
		case <-expired:
			if offer == nil {
				return errors.New("it did not start within poll_timeout")
			}
			return errTooOld
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (p *pool) manifest(shelf *shelf) *corev1.Pod {
	pod := shelf.generic.DeepCopy()
	pod.Name = "podrunner-warm-" + rand.String(suffixLength)
	for key, value := range map[string]string{runnerLabel: p.identity, holderLabel: p.holder, warmLabel: "true"} {
		metav1.SetMetaDataLabel(&pod.ObjectMeta, key, value)
	}
	for i := range pod.Spec.Containers {
		container := &pod.Spec.Containers[i]
		container.Env = append(container.Env, corev1.EnvVar{Name: wire.WarmVariable, Value: "true"})
	}
	return pod
}

// create is not cut short by ctx, so that discard comes after it.
func (p *pool) create(ctx context.Context, manifest *corev1.Pod) error {
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), beatTimeout)
	defer stop()
	if p.heart != nil {
		if err := p.heart.Publish(ctx, p.home); err != nil {
			return err
		}
	}
	_, err := p.client.Pods(p.home).Create(ctx, manifest, metav1.CreateOptions{})
	return err
}

func unfit(sighting cluster.Sighting) error {
	switch pod := sighting.Pod; {
	case sighting.Gone || pod.DeletionTimestamp != nil:
		return errDeleted
	case diagnosis.Stuck(pod) != nil:
		return diagnosis.Stuck(pod)
	case diagnosis.Over(pod) || diagnosis.Terminated(pod, diagnosis.Build) != nil:
		return errors.New("it ended")
	}
	return nil
}

func (p *pool) discard(ctx context.Context, name string, warm *warmPod) {
	defer warm.drop()
	defer warm.connection.dismiss()()
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), beatTimeout)
	defer stop()
	p.insist(ctx, "pod "+name, func(ctx context.Context) error {
		return p.client.Pods(p.home).Delete(ctx, name, p.deleteOptions(nil))
	})
}
