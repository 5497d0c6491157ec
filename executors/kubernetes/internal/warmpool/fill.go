package warmpool

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/jobstore"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/placer"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
)

const (
	// refillPause keeps a new pod's start from competing with the job that took the old one.
	refillPause = 300 * time.Millisecond
	// callTimeout bounds the calls that a stop does not cut short.
	callTimeout = 10 * time.Second
)

var (
	errDeleted = errors.New("it was deleted")
	errTooOld  = errors.New("it has reached max_age")

	afterFailures = wait.Backoff{Duration: time.Second, Factor: 2, Cap: time.Minute, Steps: math.MaxInt}
)

// keepFilled starts one pod after another, for one place in the pool.
func (p *Pool) keepFilled(ctx context.Context, image *imagePool) {
	pauses := afterFailures
	for pause := time.Duration(0); latch.Sleep(ctx, pause); {
		p.mu.Lock()
		open, closedFor := p.open, time.Until(p.closedUntil)
		p.mu.Unlock()
		if pause = closedFor; pause > 0 {
			continue
		}

		life, end := context.WithCancelCause(ctx)
		stop := context.AfterFunc(open, func() { end(errGaveWay) })
		err := p.startPod(life, image)
		stop()
		end(nil)
		switch {
		case errors.Is(err, errDeleted):
			pause = givenWayFor // to another replica's job, or to a drain
		case err == nil, errors.Is(err, errTooOld), errors.Is(err, errGaveWay), ctx.Err() != nil:
			pause, pauses = refillPause, afterFailures
		default:
			if pauses == afterFailures {
				p.config.Log.WithError(err).Warn("Lost a warm pod, or could not start one; trying again")
			}
			pause = pauses.Step()
		}
	}
}

// startPod looks after one pod, and returns nil once a job has taken it.
func (p *Pool) startPod(ctx context.Context, image *imagePool) (err error) {
	manifest, born := p.manifest(image.template.Pod), time.Now()
	name := jobstore.NameOf(manifest.ObjectMeta)
	warm := &Pod{Pod: manifest, LetGo: p.config.Hold(name)}
	updates, stop := p.config.Tracker.Follow(name.Namespace, name.Name)
	defer stop()
	defer func() {
		if err != nil {
			p.discard(ctx, warm)
		}
	}()
	if err := p.create(ctx, manifest); err != nil {
		return err
	}

	var offers chan<- offer
	var broken <-chan struct{}
	taken, expired := make(chan bool), time.After(p.config.Settings.EffectivePollTimeout())
	for {
		select {
		case offers <- offer{warm, taken}:
			if <-taken {
				return nil
			}
		case update := <-updates:
			if err := unfit(update); err != nil {
				return err
			}
			if warm.Pod = update.Pod; offers != nil || !podstatus.Of(warm.Pod).Started() {
				continue
			}
			warm.onNode = onNodeSince(warm.Pod, born, time.Now())
			helperImage := podstatus.Container(warm.Pod, podstatus.Helper).Image
			if warm.Connection, err = p.config.Dial(ctx, name, helperImage, image.template.Dirs); err != nil {
				return cmp.Or(context.Cause(ctx), err)
			}
			p.config.Log.WithField("pod", name.Name).Debug("A warm pod is ready")
			offers, broken, expired = image.offers, warm.Connection.Closed(), time.After(p.config.Settings.WarmPool.EffectiveMaxAge())
		case <-broken:
			if update, err := p.config.Client.GetPod(ctx, name.Namespace, name.Name); err == nil && unfit(update) != nil {
				return unfit(update)
			}
			return errors.New("its stream broke")
		case <-expired:
			if offers == nil {
				return errors.New("it did not start within poll_timeout")
			}
			return errTooOld
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// onNodeSince trusts the node's clock only within what the runner has seen by its own.
func onNodeSince(started *corev1.Pod, created, seen time.Time) time.Time {
	since := seen.Add(-max(podstatus.Of(started).TimeOnNode(seen), 0))
	if earliest := created.Truncate(time.Second); since.Before(earliest) {
		return earliest
	}
	return since
}

func (p *Pool) manifest(template *corev1.Pod) *corev1.Pod {
	manifest := template.DeepCopy()
	manifest.Name = "podrunner-warm-" + rand.String(pod.SuffixLength)
	for key, value := range map[string]string{pod.RunnerLabel: p.config.Runner, pod.HolderLabel: p.config.Holder, pod.WarmLabel: "true"} {
		metav1.SetMetaDataLabel(&manifest.ObjectMeta, key, value)
	}
	metav1.SetMetaDataAnnotation(&manifest.ObjectMeta, pod.HomeAnnotation, manifest.Namespace)
	for i := range manifest.Spec.Containers {
		container := &manifest.Spec.Containers[i]
		container.Env = append(container.Env, corev1.EnvVar{Name: wire.WarmVariable, Value: "true"})
	}
	return manifest
}

// create is not cut short by ctx, so that discard comes after it.
func (p *Pool) create(ctx context.Context, manifest *corev1.Pod) error {
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer stop()
	if err := p.config.Publish(ctx, manifest.Namespace); err != nil {
		return err
	}
	_, err := p.config.Client.Pods(manifest.Namespace).Create(ctx, manifest, metav1.CreateOptions{})
	return err
}

func unfit(update cluster.PodUpdate) error {
	if update.Gone || update.Pod.DeletionTimestamp != nil {
		return errDeleted
	}
	facts := podstatus.Of(update.Pod)
	if obstacle := facts.Obstacle(); obstacle != nil && obstacle.Grace == 0 {
		return obstacle.Failure
	}
	if facts.Over() || facts.Ended(podstatus.Build) {
		return errors.New("it ended")
	}
	return nil
}

// discard tries once, and leaves the rest to the next sweep.
func (p *Pool) discard(ctx context.Context, warm *Pod) {
	if warm.Connection != nil {
		warm.Connection.Close()
	}
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer stop()
	err := p.config.Client.Delete(ctx, cluster.Pods, warm.Pod.Namespace, warm.Pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(placer.Grace(p.config.Settings))})
	warm.LetGo(cluster.Ignore(err, apierrors.IsNotFound) == nil)
}
