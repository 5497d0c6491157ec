package localexec

import (
	"cmp"
	"slices"

	"github.com/podrunner/gitlab-runner/localexec/internal/view"
	"github.com/podrunner/gitlab-runner/localexec/pipeline"
)

// task is a job in one run.
type task struct {
	*pipeline.Job
	// name is TRIGGER/JOB in a child pipeline.
	name   string
	parent *task
	// choice is for the child pipeline, if the job starts one.
	choice                 *pipeline.Choice
	named, staged, skipped bool
	row                    *view.Row

	// These belong to the scheduler's goroutine.
	state view.State
	// settled counts the leading jobs of After that are known to be done with.
	settled  int
	children []*task
	// passedOver is set if the job would have run, but for --skip.
	passedOver bool
	// stuckAt is the job that cannot run here, if that keeps this one from running.
	stuckAt *task
}

// outcome is a state, with the reason for it.
type outcome struct {
	state  view.State
	detail string
}

// newTasks gives each selected job a row, by stage. The parent is nil for the main pipeline.
func newTasks(p *pipeline.Pipeline, s pipeline.Selection, parent *task, screen *view.View) []*task {
	var tasks []*task
	for _, j := range byStage(p, s.Jobs) {
		t := &task{Job: j, name: parent.nameOf(j), parent: parent, choice: s.Children[j], named: s.Named[j], staged: s.Staged[j], skipped: s.Skipped[j]}
		t.row = screen.Add(t.name, j.Stage)
		tasks = append(tasks, t)
	}
	return tasks
}

// nameOf names a job of the task's child pipeline or, for no task, of the main one.
func (t *task) nameOf(j *pipeline.Job) string {
	if t == nil {
		return j.Name
	}
	return t.name + "/" + j.Name
}

func (t *task) set(o outcome) {
	t.state = o.state
	t.row.Set(o.state, o.detail)
}

func (t *task) isOpen() bool { return !t.state.Final() }

func (t *task) failure(detail string) outcome {
	if t.AllowFailure {
		return outcome{view.Tolerated, detail + ", allowed to fail"}
	}
	return outcome{view.Failed, detail}
}

// holdsUp reports whether the jobs after the task can never start.
func (t *task) holdsUp() bool {
	return t.state == view.Blocked || (t.state == view.Manual || t.state == view.NotRun) && !t.AllowFailure
}

// blockedBy is the outcome of a task that waits for one that holdsUp.
func (t *task) blockedBy(other *task) outcome {
	if t.stuckAt = other.stuckAt; other.state == view.Manual {
		return outcome{view.Blocked, "behind the manual job " + other.name}
	}
	return outcome{view.Blocked, "behind " + other.name}
}

// decide says what becomes of a job, now that those before it are done with.
func (t *task) decide(byJob map[*pipeline.Job]*task) outcome {
	var failed, missing, blocking *task
	for _, j := range t.After {
		switch earlier, selected := byJob[j]; {
		case !selected || earlier.passedOver:
		case earlier.state == view.Canceled:
			return outcome{state: view.Canceled}
		case earlier.holdsUp():
			if blocking == nil || earlier.stuckAt != nil {
				blocking = earlier
			}
		case earlier.state == view.Failed:
			failed = cmp.Or(failed, earlier)
		case t.HasNeeds && earlier.state != view.Passed && earlier.state != view.Tolerated:
			missing = earlier
		}
	}
	switch {
	case missing != nil && t.When != pipeline.Always:
		return outcome{view.Skipped, "it needs " + missing.name + ", which did not run"}
	case blocking != nil:
		return t.blockedBy(blocking)
	case t.When == pipeline.OnFailure && failed == nil && !t.named:
		return outcome{view.Skipped, "it runs only after a failure"}
	case t.When != pipeline.OnFailure && t.When != pipeline.Always && failed != nil:
		return outcome{view.Skipped, failed.name + " failed"}
	}
	return t.decideAlone()
}

// decideAlone is for a job whose turn has come.
func (t *task) decideAlone() outcome {
	switch {
	case t.skipped:
		t.passedOver = true
		return outcome{view.Skipped, "by --skip"}
	case t.When == pipeline.Manual && !t.named:
		return outcome{view.Manual, "name it, or --play it"}
	case t.Unsupported != "":
		t.stuckAt = t
		return outcome{view.NotRun, t.Unsupported}
	case t.Environment != "" && !t.named:
		return outcome{view.NotRun, "it has the environment " + t.Environment + ", so it runs only when named: name it, or --play it"}
	case t.When == pipeline.Delayed && !t.named:
		return outcome{view.Delayed, "by " + t.StartIn.String() + "; name it to run it at once"}
	}
	return outcome{state: view.Queued}
}

// outcomeOfChildren is that of a trigger that waits, once all jobs of its pipeline are done with.
func (t *task) outcomeOfChildren() outcome {
	if first(t.children, inState(view.Canceled)) != nil {
		return outcome{state: view.Canceled}
	}
	if failed := first(t.children, inState(view.Failed)); failed != nil {
		return t.failure(failed.name + " failed")
	}
	if blocking := first(t.children, (*task).holdsUp); blocking != nil {
		return t.blockedBy(blocking)
	}
	return outcome{state: view.Passed}
}

func inState(state view.State) func(*task) bool {
	return func(t *task) bool { return t.state == state }
}

// first gives nil if no task fits.
func first(tasks []*task, fits func(*task) bool) *task {
	if i := slices.IndexFunc(tasks, fits); i >= 0 {
		return tasks[i]
	}
	return nil
}
