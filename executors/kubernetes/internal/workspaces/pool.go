package workspaces

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
)

// A deleted claim goes once a controller has seen that no pod uses it.
const removalPoll, removalPatience = 200 * time.Millisecond, 3 * time.Second

const returnTries = 3

// ErrBusy means that the pool is full, and that none of its claims is free.
var ErrBusy = errors.New("all of the runner's workspaces are in use")

// API is the part of the API server that this package uses.
type API interface {
	ListClaims(ctx context.Context, namespace, selector string) ([]corev1.PersistentVolumeClaim, error)
	PutClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim) error
	List(ctx context.Context, kind cluster.Kind, namespace, selector string) ([]metav1.ObjectMeta, error)
	Get(ctx context.Context, kind cluster.Kind, namespace, name string) (metav1.ObjectMeta, error)
	Delete(ctx context.Context, kind cluster.Kind, namespace, name string, options metav1.DeleteOptions) error
}

// Config is one replica's way to the pool.
type Config struct {
	API      API
	Settings config.Workspaces
	// Home is the configured namespace. Runner is the same for all replicas, and Holder is this one's alone.
	Home, Runner, Holder string
	Now                  func() time.Time
	Sleep                func(context.Context, time.Duration) bool
	// Removed hears of each claim that this replica deletes.
	Removed func(c Claim, why string)
}

// Pool is safe for concurrent use, but for Tidy.
type Pool struct {
	config Config
	// suspects has, by use, when a taken claim was first found with neither a pod nor a job. It is Tidy's.
	suspects map[string]time.Time

	mu   sync.Mutex
	uses int
	// trying has the places that jobs of this replica are writing to, so that the others need not lose a race for them.
	trying map[int]bool
	// ends has, by use, the pods that have gone since the last Tidy.
	ends map[string]End
	// pauses are by key, and under allKeys for a cause that every job would meet.
	pauses map[string]pause
}

const allKeys = ""

// New makes no call.
func New(config Config) *Pool {
	return &Pool{config: config, trying: map[int]bool{}, ends: map[string]End{}, pauses: map[string]pause{}}
}

// Request is a job that wants a workspace.
type Request struct {
	job.WorkspaceRequest
	// Fit is pod.Objects.WorkspaceFit.
	Fit string
	// NeedsClean is pod.Objects.RunsBeforeHelper.
	NeedsClean bool
	// Pod names both the job's first pod and its record, which must exist.
	Pod string
}

// Take gets a claim for a pod that has yet to be made. The error is for the job's log.
func (p *Pool) Take(ctx context.Context, request Request) (pod.Workspace, error) {
	c := p.config
	claims, err := List(ctx, c.API, c.Home, RunnerLabel+"="+c.Runner)
	if err != nil {
		return pod.Workspace{}, fmt.Errorf("the runner cannot list them: %w", err)
	}
	now, state := c.Now(), stateFor(request.WorkspaceRequest, request.Fit, c.Settings)
	state.Use, state.Pod, state.Used, state.Expires = p.newUse(), request.Pod, now, now.Add(c.Settings.EffectiveIdleTimeout())
	for _, o := range options(claims, state, request.NeedsClean, c.Runner, c.Settings.EffectiveMax(), now) {
		if err := p.try(ctx, o, state); !errors.Is(err, ErrBusy) {
			return pod.Workspace{Claim: nameOf(c.Runner, o.place), Use: state.Use, New: !o.reuse || !o.claim.Bound(), Key: state.Key}, err
		}
	}
	return pod.Workspace{}, ErrBusy
}

func (p *Pool) newUse() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.uses++
	return fmt.Sprintf("%s-%d", p.config.Holder, p.uses)
}

// try returns ErrBusy if another job was quicker.
func (p *Pool) try(ctx context.Context, o option, state State) error {
	if err := p.begin(o, state.Key); err != nil {
		return err
	}
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.trying, o.place)
	}()
	c := p.config
	if o.reuse {
		state.Missed, state.Unclean = o.claim.Missed, o.claim.Unclean
		return raced("the cluster did not let the runner take one", c.API.PutClaim(ctx, o.claim.with(state)))
	}
	if o.claim != nil {
		if err := p.evict(ctx, *o.claim); err != nil {
			return err
		}
	}
	made := Claim{Object: Manifest(c.Settings, c.Home, c.Runner, o.place)}
	refusal := c.API.PutClaim(ctx, made.with(state))
	err := raced("the cluster did not make its claim", refusal)
	if apierrors.IsForbidden(refusal) || apierrors.IsInvalid(refusal) {
		p.pause(allKeys, err.Error())
	}
	return err
}

// begin reserves an option's place, unless another job has or new claims are paused.
func (p *Pool) begin(o option, key string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.trying[o.place] {
		return ErrBusy
	}
	if now, scopes := p.config.Now(), []string{allKeys, key}; !o.reuse {
		for _, scope := range scopes {
			if paused := p.pauses[scope]; paused.holds(now) {
				return fmt.Errorf("none is free, and the runner makes none until %s, after an earlier job's failed: %s", paused.until.UTC().Format(time.RFC3339), paused.why)
			}
		}
		for _, scope := range scopes {
			if paused, ok := p.pauses[scope]; ok {
				p.pauses[scope] = paused.tried(now, p.config.Settings.EffectiveWait())
			}
		}
	}
	p.trying[o.place] = true
	return nil
}

func (p *Pool) pause(scope, why string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pauses[scope] = p.pauses[scope].after(why, p.config.Now())
}

// evict deletes a free claim, and waits until its place is empty.
func (p *Pool) evict(ctx context.Context, old Claim) error {
	c := p.config
	if err := p.apply(ctx, old, judgement{remove: "another job needed its place"}); err != nil {
		return raced("the cluster did not delete an old one", err)
	}
	for end := c.Now().Add(removalPatience); c.Sleep(ctx, removalPoll) && c.Now().Before(end); {
		claims, err := c.API.List(ctx, cluster.Claims, c.Home, RunnerLabel+"="+c.Runner)
		if err == nil && !slices.ContainsFunc(claims, func(m metav1.ObjectMeta) bool { return m.UID == old.Object.UID }) {
			return nil
		}
	}
	return errors.New("the old one that makes room for it is still being deleted")
}

func changed(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
}

func raced(what string, err error) error {
	switch {
	case err == nil:
		return nil
	case changed(err):
		return ErrBusy
	}
	return fmt.Errorf("%s: %w", what, err)
}

// Served says that a job has found its workspace in order.
func (p *Pool) Served(w pod.Workspace) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if w.New {
		delete(p.pauses, allKeys)
		delete(p.pauses, w.Key)
	}
}

// Return is for a job that leaves its workspace early. Unless the end is Unused, the record must name another pod by now.
// After an error, Tidy sees to the claim.
func (p *Pool) Return(ctx context.Context, w pod.Workspace, end End) error {
	c := p.config
	switch {
	case w.New && end == NoVolume:
		p.pause(allKeys, fmt.Sprintf("its volume did not bind and attach within %s", c.Settings.EffectiveWait()))
	case w.New && end == Broken:
		p.pause(w.Key, "its volume was too small, or could not be written")
	}
	// The scheduler and the volumes' controller write to a claim too.
	for tries := 1; ; tries++ {
		claims, err := List(ctx, c.API, c.Home, RunnerLabel+"="+c.Runner)
		if i := slices.IndexFunc(claims, func(claim Claim) bool { return claim.Use == w.Use && !claim.Going() }); i >= 0 {
			err = p.apply(ctx, claims[i], afterUse(claims[i].State, end, w.New, c.Settings.EffectiveIdleTimeout(), c.Now()))
		}
		if !apierrors.IsConflict(err) || tries == returnTries {
			return err
		}
	}
}

func (p *Pool) apply(ctx context.Context, c Claim, j judgement) error {
	switch {
	case j.write != nil:
		return p.config.API.PutClaim(ctx, c.with(*j.write))
	case j.remove == "":
		return nil
	}
	err := Remove(ctx, p.config.API, c)
	if err == nil {
		p.config.Removed(c, j.remove)
	}
	return err
}

// List returns the claims that match a selector on RunnerLabel.
func List(ctx context.Context, api API, namespace, selector string) ([]Claim, error) {
	objects, err := api.ListClaims(ctx, namespace, selector)
	if err != nil {
		return nil, err
	}
	claims := make([]Claim, len(objects))
	for i := range objects {
		claims[i] = ClaimOf(&objects[i])
	}
	return claims, nil
}

// Remove deletes a claim, unless it has changed since it was listed.
func Remove(ctx context.Context, api API, c Claim) error {
	unchanged := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &c.Object.ResourceVersion}}
	return api.Delete(ctx, cluster.Claims, c.Object.Namespace, c.Object.Name, unchanged)
}
