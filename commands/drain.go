package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/podrunner/gitlab-runner/common/config"
	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/common/wire"
	"github.com/podrunner/gitlab-runner/executors"
	"github.com/podrunner/gitlab-runner/executors/kubernetes"
	"github.com/podrunner/gitlab-runner/runner/manager"
)

const (
	// orderHeard is when every replica that reaches the cluster has seen an order, and acted on it.
	orderHeard = executors.OrderInterval + 2*time.Second
	// lastAnswer is how much later GitLab may still hand out a job, on a request that was open.
	lastAnswer = 5 * time.Second
	// identityWait is how long GitLab has to name a runner.
	identityWait = 10 * time.Second
)

func drainCommand() *cli.Command {
	return &cli.Command{
		Name:  "drain",
		Usage: "Have all replicas take no more jobs, and wait for the running ones",
		Description: `The drain is recorded in the cluster, so it also holds for replicas that start later, and
outlasts this command. Only --resume ends it. It needs the runner's config and rights.

Examples:

   gitlab-runner drain --timeout 1h
   gitlab-runner drain --resume`,
		Flags: []cli.Flag{
			configFlag(), previousNamespacesFlag(), releaseFlag(),
			// It has no variable, as a pod's RUNNER_NAME must not narrow a drain.
			&cli.StringFlag{Name: "name", Aliases: []string{"n"}, Usage: "only the runner with this `NAME`"},
			&cli.DurationFlag{Name: "timeout", Usage: "exit with 1 if jobs still run after this `DURATION`", DefaultText: "no limit"},
			&cli.BoolFlag{Name: "resume", Usage: "take jobs again", DisableDefaultText: true},
			&cli.BoolFlag{Name: "uninstall", Usage: "after the last job, stop the replicas and remove their pods, workspaces and Leases, and the record of the drain", DisableDefaultText: true},
		},
		Action: drain,
	}
}

// drainTarget is a runner in one of its namespaces.
type drainTarget struct {
	runner   *config.Runner
	previous bool
	// identity is empty if neither GitLab nor the config gives the runner's id. Its replicas then go by byToken.
	identity, byToken string
	// release, if set, narrows an uninstall to its replicas.
	release           string
	otherReleaseStays func(ctx context.Context, settings *config.Kubernetes, identity, release string) (bool, error)
	// handedOver means that another release was seen to go on with the runner's jobs and workspaces.
	handedOver bool
}

func drain(c *cli.Context) error {
	if c.Bool("resume") && c.Bool("uninstall") {
		return usageError(c, errors.New("give --resume or --uninstall, not both"), true)
	}
	targets, err := drainTargets(c)
	if err != nil {
		return err
	}
	if c.Bool("resume") {
		return resume(c, targets)
	}

	ordered, err := giveFirstOrder(c, targets, executors.Drain)
	if err != nil {
		return err
	}
	if len(ordered) == 0 {
		return nil
	}
	replicas := "replica"
	if release := ordered[0].release; release != "" {
		replicas += " of " + release
	}
	fmt.Fprintf(c.App.Writer, "No %s takes a job until 'gitlab-runner drain --resume'\n", replicas)
	if err := awaitJobs(c, ordered); err != nil {
		return err
	}
	if c.Bool("uninstall") {
		return uninstall(c, ordered)
	}
	fmt.Fprintln(c.App.Writer, "Drained: no job is running")
	return nil
}

func drainTargets(c *cli.Context) (targets []*drainTarget, err error) {
	s, err := selectRunners(c)
	if err != nil {
		return nil, err
	}
	release := ""
	if c.Bool("uninstall") {
		release = c.String("release")
	}
	for _, runner := range s.runners {
		if runner.CheckExecutor() != nil || runner.Token == "" {
			continue
		}
		ctx, cancel := context.WithTimeout(c.Context, identityWait)
		credentials, err := verifyLatest(ctx, c, s.rotator, runner)
		cancel()
		runner.Token = credentials.Token
		identity := ""
		if id := cmp.Or(credentials.ID, runner.ID); err == nil || id != 0 {
			identity = manager.Identity(runner.URL, id, runner.Token)
		} else {
			logger(c).Warnf("GitLab gave no id for %s, so this waits for the jobs of every runner in its namespace: %v", describeRunner(runner), err)
		}
		for i, variant := range manager.WithPrevious(runner, previousNamespaces(c)) {
			targets = append(targets, &drainTarget{
				runner: variant, previous: i > 0, identity: identity, byToken: manager.Identity(runner.URL, 0, runner.Token),
				release: release, otherReleaseStays: kubernetes.OtherReleaseStays,
			})
		}
	}
	if len(targets) == 0 {
		return nil, fmt.Errorf("%s has no runner with a token and the kubernetes executor", s.path)
	}
	return targets, nil
}

func (t *drainTarget) order(ctx context.Context, order executors.Order) error {
	identities := []string{executors.InRelease(cmp.Or(t.identity, t.byToken), t.release)}
	if order == executors.TakeJobs && t.release == "" {
		identities = []string{identities[0] + kubernetes.AnyRelease, t.byToken + kubernetes.AnyRelease}
	}
	return t.orderAs(ctx, order, identities...)
}

func (t *drainTarget) orderAs(ctx context.Context, order executors.Order, identities ...string) error {
	if err := kubernetes.GiveOrder(ctx, &t.runner.Kubernetes, order, identities...); err != nil {
		return fmt.Errorf("%s: %w", describeRunner(t.runner), err)
	}
	return nil
}

// lookForOtherRelease never takes a hand-over back: nobody has waited for the jobs since, so their pods must stay.
func (t *drainTarget) lookForOtherRelease(ctx context.Context) (err error) {
	if !t.handedOver && t.release != "" && t.identity != "" {
		t.handedOver, err = t.otherReleaseStays(ctx, &t.runner.Kubernetes, t.identity, t.release)
	}
	return err
}

func (t *drainTarget) isLast() bool { return !t.handedOver && t.identity != "" }

// giveFirstOrder leaves out the places where a runner needs no rights: a namespace that it has left, and any when it is being removed.
func giveFirstOrder(c *cli.Context, targets []*drainTarget, order executors.Order) (ordered []*drainTarget, err error) {
	for _, target := range targets {
		switch err := target.order(c.Context, order); {
		case err == nil:
			ordered = append(ordered, target)
		case errors.Is(err, kubernetes.ErrNoRights) && (target.previous || c.Bool("uninstall")):
			logger(c).Warn(err)
		default:
			return nil, err
		}
	}
	return ordered, nil
}

func orderAll(ctx context.Context, targets []*drainTarget, order executors.Order) error {
	var errs []error
	for _, target := range targets {
		errs = append(errs, target.order(ctx, order))
	}
	return errors.Join(errs...)
}

func resume(c *cli.Context, targets []*drainTarget) error {
	if _, err := giveFirstOrder(c, targets, executors.TakeJobs); err != nil {
		return err
	}
	if slices.ContainsFunc(targets, func(t *drainTarget) bool { return t.identity == "" }) {
		return errors.New("a drain that was recorded under the runner's id may still be in force: repeat this when GitLab accepts the token")
	}
	fmt.Fprintln(c.App.Writer, "The replicas take jobs again")
	return nil
}

// awaitJobs shows the running jobs whenever their number changes. It outlasts an outage of the cluster.
func awaitJobs(c *cli.Context, targets []*drainTarget) error {
	began, shown := time.Now(), 0
	for {
		settled := time.Since(began) >= orderHeard+lastAnswer
		jobs, err := runningJobs(c.Context, targets)
		switch {
		case errors.Is(err, kubernetes.ErrNoRights):
			return err
		case err != nil:
			logger(c).Warn(err)
		case len(jobs) == 0 && settled:
			return nil
		case len(jobs) > 0 && len(jobs) != shown:
			shown = len(jobs)
			fmt.Fprintln(c.App.Writer, "Waiting for:")
			if err := writeJobTable(c.App.Writer, jobs, time.Now()); err != nil {
				return err
			}
		}
		if timeout := c.Duration("timeout"); timeout > 0 && time.Since(began) >= timeout && (err != nil || len(jobs) > 0) {
			return fmt.Errorf("jobs still run after %s. The runner stays drained: repeat the command to go on waiting", timeout)
		}
		// Each look makes a call to each job's pod.
		if !latch.Sleep(c.Context, 2*time.Second+time.Duration(len(jobs))*time.Second/10) {
			return c.Err()
		}
	}
}

func runningJobs(ctx context.Context, targets []*drainTarget) (jobs []kubernetes.Job, err error) {
	for _, t := range targets {
		if err := t.lookForOtherRelease(ctx); err != nil {
			return nil, err
		}
		if t.handedOver {
			continue
		}
		found, err := kubernetes.Jobs(ctx, &t.runner.Kubernetes)
		if err != nil {
			return nil, err
		}
		jobs = addJobs(jobs, slices.DeleteFunc(found, func(job kubernetes.Job) bool {
			return job.Stage == wire.HeldStage || t.identity != "" && !job.Of(t.identity, t.runner)
		}))
	}
	return jobs, nil
}

// removeLeftovers looks again first, as a release may have been installed since the wait.
func removeLeftovers(ctx context.Context, targets []*drainTarget) error {
	var errs []error
	for _, t := range targets {
		err := t.lookForOtherRelease(ctx)
		if err == nil && t.isLast() {
			err = kubernetes.RemoveRunner(ctx, &t.runner.Kubernetes, t.identity)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// uninstall has the replicas clean up while they have their rights.
func uninstall(c *cli.Context, targets []*drainTarget) error {
	ctx := c.Context
	for _, t := range targets {
		if t.handedOver {
			fmt.Fprintf(c.App.Writer, "Another release goes on with the jobs and workspaces of %s\n", describeRunner(t.runner))
		} else {
			fmt.Fprintf(c.App.Writer, "Drained: no job of %s is running\n", describeRunner(t.runner))
		}
	}
	stopped := orderAll(ctx, targets, executors.Stop)
	// A replica keeps its heartbeat for as long as it holds a failed job's pod, so such pods go first. What fails is tried again.
	_ = removeLeftovers(ctx, targets)
	latch.Sleep(ctx, orderHeard)
	errs := []error{stopped, removeLeftovers(ctx, targets), orderAll(ctx, targets, executors.TakeJobs)}
	// An earlier drain of all releases ends with the last of them.
	for _, t := range targets {
		if t.isLast() {
			errs = append(errs, t.orderAs(ctx, executors.TakeJobs, t.identity, t.byToken))
		}
	}
	return errors.Join(errs...)
}
