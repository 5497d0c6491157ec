package lifecycle

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/jobstore"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
)

// Begin is the state of a job that GitLab has just handed out. Its first call stores it.
func Begin(ticket job.Ticket, now time.Time) State {
	return State{Phase: New, Ticket: &ticket, Began: now, HasPayload: true, Attempt: newAttempt(now), Calls: Calls{Queue: []Call{Save{}}}}
}

// Resume is the state of a job that was taken over.
func Resume(j jobstore.Job, watched bool, now time.Time) State {
	s := State{
		Phase: Stored, Ticket: new(j.Ticket), Epoch: j.Epoch, Began: now, Attempt: newAttempt(now),
		HasPlan: len(j.Plan) > 0, HasPayload: len(j.Payload) > 0, Recoverable: true, Replacements: j.Replacements,
		Reruns: j.Reruns, Debug: Debug{HeldUntil: j.HeldUntil},
	}
	if j.Objects != nil {
		s.Phase, s.Traits = Placing, TraitsOf(j, watched)
		s.DroppedWorkspace = j.Objects.WantsWorkspace() && j.Workspace == nil && j.Replacements > 0
	}
	s.Attempt.Workspace = Workspace{Held: j.Workspace != nil, Used: true}
	if a := &s.Attempt; j.Bound {
		s.Phase, a.Ran, a.Inherited = Waiting, Maybe, true
		a.Bound, a.BoundSaved, a.SelfStart, a.Uploads = true, true, j.SelfStart, j.Uploads
	}
	switch {
	case j.Verdict != nil:
		s.Phase, s.Verdict, s.EndedAt = Ending, j.Verdict, now
		if j.Bound {
			s.Calls.Queue = []Call{DeletePod{Short}}
		}
	case s.Phase == Stored:
		s.Calls.Queue = []Call{Plan{}}
	case s.Phase == Placing:
		s.Calls.Queue = s.withPlan(CreatePod{FindOnly: true})
	}
	return s
}

// withPlan puts the making of a plan before calls that need one, if there is none.
func (s State) withPlan(calls ...Call) []Call {
	if s.HasPlan {
		return calls
	}
	return append([]Call{Plan{}}, calls...)
}

func newAttempt(now time.Time) Attempt { return Attempt{Pod: podstatus.Unknown, Since: now} }

// TraitsOf reads a job that has been planned.
func TraitsOf(j jobstore.Job, watched bool) Traits {
	objects := j.Objects
	traits := Traits{Watched: watched, Hold: j.Ticket.Hold, MaxReruns: j.Ticket.MaxReruns, CopiesOutput: objects.AgentOnStdin || j.ServiceLogs && len(objects.ServiceContainers) > 0}
	traits.Notice, traits.OwnMemoryLimits = j.Notice, objects.OwnMemoryLimits
	traits.Size = Size{Sized: objects.Sizing.Configured != nil, Enlarged: objects.Enlarged(), MaxMemory: objects.Sizing.MaxMemory}
	for _, name := range objects.ServiceContainers {
		hasPort := slices.ContainsFunc(podstatus.Container(objects.Pod, name).Env, func(v corev1.EnvVar) bool { return v.Name == plan.PortVariable })
		traits.Services = append(traits.Services, Service{name, hasPort})
	}
	traits.SparePulls = make(map[string]int, len(objects.SparePullPolicies))
	for name, policies := range objects.SparePullPolicies {
		traits.SparePulls[name] = len(policies)
	}
	return traits
}
