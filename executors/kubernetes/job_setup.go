package kubernetes

import (
	"context"
	"io"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/boot"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/cluster"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/jobstore"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/lifecycle"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/placer"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/stream"
)

func (e *executor) Take(taken executors.Job) executors.Run {
	<-e.connected
	j := jobstore.Job{Record: jobstore.Record{
		Ticket: taken.Ticket, Server: taken.Server, Suffix: rand.String(pod.SuffixLength), Timestamps: taken.Log.Timestamps,
	}}
	if e.store != nil {
		// With the name that its pod will most likely have, the record can be that pod's Secret too.
		j.Meta = metav1.ObjectMeta{Namespace: e.home, Name: pod.NameStem(e.runner, j.Ticket) + "-" + j.Suffix}
		j.Payload = jobstore.PackPayload(taken.Payload)
	}
	r := e.newRun(j)
	r.masks, r.state = taken.Log, lifecycle.Begin(j.Ticket, time.Now())
	return r
}

func (e *executor) newRun(j jobstore.Job) *run {
	r := &run{
		executor: e, log: e.log.WithField("job", j.Ticket.ID), job: j, letRecordGo: e.hold(j.Name()), messages: make(chan message),
		shellKnown: latch.New(),
		masks:      plan.Log{Timestamps: j.Timestamps, Masks: []string{j.Ticket.Token}},
	}
	r.life, r.endLife = context.WithCancel(context.Background())
	e.spend(j.Ticket, executors.Cost{}) // so that a project's first job shows as an increase
	r.ownedAt.Store(new(time.Now()))
	if e.store != nil {
		r.store = e.store
	}
	if e.pool != nil {
		r.pool = e.pool
	}
	if len(j.Plan) > 0 {
		if p, err := plan.Decode(j.Plan); err == nil {
			r.masks, r.planned = p.Log, true
		}
	}
	if j.Workspace != nil {
		r.workspace = *j.Workspace
	}
	if j.Objects != nil {
		r.pod = r.newPod()
		r.pod.mayExist, r.pod.secretBound = true, j.Bound
	}
	return r
}

// connect picks the credentials for a job that has been planned.
func (r *run) connect() (err error) {
	if r.job.Objects != nil {
		r.placer, r.helpers, err = r.executor.clientsFor(r.job.Objects.BearerToken)
	}
	return err
}

// realClients has only the rights of the token, if there is one.
func (e *executor) realClients(token string) (_ podPlacer, _ podAccess, err error) {
	client := e.client
	if token != "" {
		client, err = client.As(token)
	}
	return e.placer(client), helpers{client, e.dialer}, err
}

func (e *executor) placer(client *cluster.Client) placer.Placer {
	return placer.Placer{Client: client, Settings: e.settings, Runner: e.identity, Holder: e.holder}
}

// helpers is the podAccess of a real cluster.
type helpers struct {
	*cluster.Client
	dialer *stream.Dialer
}

func (h helpers) Dial(ctx context.Context, pod types.NamespacedName, image string, dirs wire.Dirs) (*stream.Connection, error) {
	return h.dialer.Dial(ctx, image, func(ctx context.Context) (io.ReadWriteCloser, error) {
		return h.Open(ctx, cluster.Container{Namespace: pod.Namespace, Pod: pod.Name, Name: podstatus.Helper}, boot.RelayCommand(dirs))
	})
}

// podInHand is one pod of a job, from the moment it has a name.
type podInHand struct {
	name  types.NamespacedName
	letGo func(deleted bool)
	// hasSecret means one of its own, beside the job's record.
	hasSecret, secretBound bool
	mayExist, hasShell     bool

	// ctx ends when the job leaves the pod.
	ctx     context.Context
	leave   context.CancelFunc
	started chan struct{}

	connection *stream.Connection
	// streaming ends the work on the current stream.
	streaming    context.Context
	endStreaming context.CancelFunc
}

// newPod takes the pod that the record names.
func (r *run) newPod() *podInHand {
	p := &podInHand{name: r.job.PodName(), hasSecret: !r.job.ServesPod(), started: make(chan struct{}), endStreaming: func() {}}
	p.letGo = r.executor.hold(p.name)
	p.ctx, p.leave = context.WithCancel(r.life)
	return p
}

func (p *podInHand) hangUp() {
	p.endStreaming()
	if p.connection != nil {
		p.connection.Close()
		p.connection = nil
	}
}

// namePod gives a job's pod the name that its objects and its suffix make.
func (r *run) namePod() {
	r.job.Pod, r.job.PodUID = r.job.Objects.Pod.Name+"-"+r.job.Suffix, ""
	r.pod = r.newPod()
}

func (r *run) watched() bool {
	return r.executor.tracker != nil && r.job.PodName().Namespace == r.executor.home
}

func (r *run) container(name string) cluster.Container {
	return cluster.Container{Namespace: r.pod.name.Namespace, Pod: r.pod.name.Name, Name: name}
}
