package lifecycle

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/jobstore"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/pod"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/podstatus/podtest"
	"github.com/podrunner/gitlab-runner/executors/kubernetes/internal/workspaces"
)

var (
	start    = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	ticket   = job.Ticket{ID: 8, Taken: start, Timeout: time.Hour}
	accepted = podtest.Accepted(start)

	streamUp = StreamUp{Intact: true}
	noAnswer = podstatus.OfCall("a call", errors.New("no answer"), &config.Kubernetes{})
	noStream = podstatus.OfStream(errors.New("no agent"))
	noRight  = &podstatus.Problem{Failure: job.Failf(job.SystemFailure, "no right"), Grace: 10 * time.Second}
	refused  = &podstatus.Problem{Failure: job.Failf(job.ConfigurationError, "refused")}
	quota    = &podstatus.Problem{Wait: podstatus.Wait{Cause: podstatus.Quota, For: "room", NeedsRoom: true}}
	exitOne  = job.Failf(job.ScriptFailure, "exit code 1")
	stopping = job.Failf(job.Interrupted, "the runner stops")
)

// story drives one job. It answers each Look by itself, and leaves all else to the test.
type story struct {
	*testing.T
	state  State
	limits Limits
	now    time.Time
	wake   time.Time
	// pod is what the API server has, or nil. With apiDown, it does not say.
	pod     *corev1.Pod
	version int
	apiDown bool
	looks   int
	// did holds the actions since the last expect, and said all lines.
	did, said []string
	finish    Finish
}

func newStory(t *testing.T, state State) *story {
	s := &story{T: t, state: state, limits: LimitsOf(&config.Runner{}), now: start, pod: podtest.New("db")}
	return s.on(Tick{})
}

func (s *story) on(events ...Event) *story {
	for _, event := range events {
		var actions []Action
		s.state, actions, s.wake = Next(s.state, event, s.limits, s.now)
		require.True(s, s.wake.IsZero() || s.wake.After(s.now), "a Tick in the past")
		for _, action := range actions {
			s.note(action)
		}
		if slices.Contains(actions, Action(Look{})) {
			s.answerLook()
		}
	}
	return s
}

func (s *story) answerLook() {
	switch s.looks++; {
	case s.apiDown:
		s.on(LookFailed{})
	case s.pod == nil:
		s.on(PodGone{Asked: s.now})
	default:
		s.on(PodSeen{Pod: podstatus.Of(s.pod), Asked: s.now})
	}
}

// note writes an action as its name, and those of its details that are set.
func (s *story) note(action Action) {
	var details []string
	add := func(name string, set bool) {
		if set {
			details = append(details, name)
		}
	}
	switch a := action.(type) {
	case Look, Watch, Reached, EnterStage, FollowEvents, AwaitHelper, FollowContainers, HangUp:
		return
	case Say:
		s.said = append(s.said, a.Line.Text)
		return
	case Announce:
		s.said = append(s.said, "Waiting for "+a.Wait.For)
		return
	case Save:
		add("bound", a.Progress.Bound)
		add("selfstart", a.Progress.SelfStart)
		add("verdict", a.Progress.Verdict != nil)
		add("uploads", a.Progress.Uploads)
		add("held", !a.Progress.HeldUntil.IsZero())
	case CreatePod:
		add("find", a.FindOnly)
	case Replace:
		add(a.NextPullPolicyOf, a.NextPullPolicyOf != "")
		add("rerun", a.Rerun)
	case DeleteOldPods:
		add("force", a.Grace == None)
	case ReturnWorkspace:
		add(map[workspaces.End]string{workspaces.Unused: "unused", workspaces.NoRoom: "noroom", workspaces.NoVolume: "novolume", workspaces.Broken: "broken"}[a.End], true)
	case Grow:
		add(strconv.FormatInt(a.Limit>>20, 10), true)
		add("request", a.WithRequest)
	case DeletePod:
		add("short", a.Grace == Short)
		add("force", a.Grace == None)
	case Send:
		add("hello", a.Command.Hello != nil)
		add("cancel", a.Command.Cancel)
		add("abort", a.Command.Abort != nil)
		add("buildended", a.Command.BuildEnded)
		add("seal", a.Command.Seal != nil)
		add("rerun", a.Command.Seal != nil && a.Command.Seal.Rerun)
		add("notice", a.Command.Notice > 0)
		add("upload", a.Command.Upload != nil && *a.Command.Upload)
		add("noupload", a.Command.Upload != nil && !*a.Command.Upload)
		add("hold", a.Command.Hold > 0)
	case Finish:
		s.finish = a
	case Leave:
		add("takenover", a.TakenOver)
		add("clean", a.Clean)
	}
	name := strings.TrimPrefix(fmt.Sprintf("%T", action), "lifecycle.")
	s.did = append(s.did, strings.Join(append([]string{name}, details...), ":"))
}

func (s *story) expect(actions string) *story {
	s.Helper()
	require.Equal(s, actions, strings.Join(s.did, " "), "at %s", s.now.Sub(start))
	s.did = nil
	return s
}

func (s *story) dropFirst(action string) *story {
	s.Helper()
	require.Equal(s, action, s.did[0])
	s.did = s.did[1:]
	return s
}

func (s *story) forget() *story {
	s.did = nil
	return s
}

func (s *story) hasSaid(words string) *story {
	s.Helper()
	require.Contains(s, strings.Join(s.said, "\n"), words)
	return s
}

// endsAs answers the calls of Ending, and checks the result. An empty reason is success.
func (s *story) endsAs(reason job.Reason, words string) *story {
	s.Helper()
	for s.state.Phase == Ending && s.state.Calls.InFlight != nil {
		if is[Save](s.state.Calls.InFlight) {
			s.on(Saved{})
		} else {
			s.on(CallDone{})
		}
	}
	require.Equal(s, Done, s.state.Phase)
	if reason == "" {
		require.Nil(s, s.finish.Failure)
		return s
	}
	require.NotNil(s, s.finish.Failure)
	require.Equal(s, reason, s.finish.Failure.Reason, s.finish.Failure)
	require.Contains(s, s.finish.Failure.Message, words)
	return s
}

// pass lets time go by, with a Tick whenever Next has asked for one.
func (s *story) pass(d time.Duration) *story {
	end := s.now.Add(d)
	for !s.wake.IsZero() && !s.wake.After(end) {
		s.now = s.wake
		s.on(Tick{})
	}
	s.now = end
	return s
}

// keepFailing answers each try at a call or a stream with the event, for that long or until the job ends.
func (s *story) keepFailing(d time.Duration, failure Event) *story {
	_, ofStream := failure.(StreamDown)
	for end, phase := s.now.Add(d), max(s.state.Phase, Explaining); s.now.Before(end) && s.state.Phase <= phase; s.pass(100 * time.Millisecond) {
		if ofStream && s.state.Attempt.Stream.Phase != Down || !ofStream && s.state.Calls.InFlight != nil {
			s.on(failure)
		}
	}
	s.did = slices.Compact(s.did)
	return s
}

// becomes changes the pod, and no watch tells of it.
func (s *story) becomes(changes ...podtest.Change) *story {
	s.version++
	s.pod = podtest.After(s.pod, changes...)
	s.pod.ResourceVersion = strconv.Itoa(s.version)
	return s
}

func (s *story) sees(changes ...podtest.Change) *story {
	return s.becomes(changes...).on(PodSeen{Pod: podstatus.Of(s.pod)})
}

func (s *story) reports(report wire.Report) *story { return s.on(Reported{report}) }

// The beginnings of stories. Each leaves no action unchecked but those of its last step.

func stored(t *testing.T) *story {
	return newStory(t, Begin(ticket, start)).expect("Save").on(Saved{Recoverable: true}).expect("Plan")
}

func placing(t *testing.T, traits Traits) *story {
	return stored(t).on(Planned{Traits: traits}).expect("Save").on(Saved{Recoverable: true}).expect("CreatePod")
}

func waitingWith(t *testing.T, traits Traits) *story {
	s := placing(t, traits)
	return s.on(PodCreated{Pod: podstatus.Of(s.pod)}).expect("")
}

func waiting(t *testing.T) *story { return waitingWith(t, Traits{Watched: true}) }

func selfStarting(t *testing.T) *story {
	s := placing(t, Traits{Watched: true})
	return s.on(PodCreated{Pod: podstatus.Of(s.pod), CanSelfStart: true}).expect("Save:bound:selfstart").on(Saved{Recoverable: true})
}

func startingEarly(t *testing.T) *story {
	s := placing(t, Traits{Watched: true})
	return s.on(PodCreated{Pod: podstatus.Of(s.pod), CanStartEarly: true}).expect("").on(HelperStarted{}).expect("Dial Save:bound:selfstart")
}

func (s *story) attach() *story {
	s.sees(accepted, podtest.Running).expect("Dial Save:bound")
	return s.on(streamUp).expect("").on(Saved{Recoverable: true}).expect("Send:hello").reports(wire.Report{Stage: "step_script"})
}

func running(t *testing.T) *story { return waiting(t).attach() }

func warm(t *testing.T) *story {
	s := stored(t).on(Planned{Traits: Traits{Watched: true}, MayBeWarm: true}).expect("ClaimWarmPod").becomes(accepted, podtest.Running)
	return s.on(PodCreated{Pod: podstatus.Of(s.pod), Warm: true}).expect("Dial Save:bound").on(streamUp, Saved{Recoverable: true}).expect("Send:hello")
}

func record(progress jobstore.Progress) jobstore.Job {
	objects := &pod.Objects{Pod: podtest.New("db"), ServiceContainers: []string{"db"}}
	return jobstore.Job{Record: jobstore.Record{Ticket: ticket, Objects: objects, Progress: progress}, Epoch: 1, Plan: []byte("plan")}
}

// adopted takes a job over whose pod is as the changes leave it.
func adopted(t *testing.T, j jobstore.Job, changes ...podtest.Change) *story {
	s := &story{T: t, state: Resume(j, true, start), limits: LimitsOf(&config.Runner{}), now: start, pod: podtest.New("db")}
	return s.becomes(changes...).on(Tick{})
}

func run(t *testing.T, rows map[string]func(*testing.T)) {
	for name, row := range rows {
		t.Run(name, row)
	}
}
