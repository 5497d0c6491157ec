package artifacts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/latch"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/featureflags"
	"github.com/podrunner/gitlab-runner/helpers/inputs"
	"github.com/podrunner/gitlab-runner/helpers/internal/projectfiles"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
	"github.com/podrunner/gitlab-runner/helpers/transfer"
)

// PendingDownload reports whether Downloads has anything to do.
func PendingDownload(p *plan.Plan) bool {
	return slices.ContainsFunc(p.Artifacts.Dependencies, hasArchive)
}

func hasArchive(d job.Dependency) bool { return d.File != nil && d.File.Name != "" }

// Downloads lists the tasks that unpack the archives of the job's dependencies, each over the one before.
func Downloads(j jobenv.Job) (tasks []inputs.Task) {
	client, err := transfer.NewClient(j, transfer.Limits{})
	if err != nil {
		return []inputs.Task{func(ctx context.Context, _ *inputs.Turn) error { return verdict(ctx, err) }}
	}
	attempts := jobenv.Attempts(j, "ARTIFACT_DOWNLOAD_ATTEMPTS")
	for _, dependency := range j.Plan.Artifacts.Dependencies {
		if hasArchive(dependency) {
			tasks = append(tasks, func(ctx context.Context, turn *inputs.Turn) error {
				defer client.Close()
				return download{turn, client.Fork(turn.Log), dependency}.attempt(ctx, attempts)
			})
		}
	}
	return tasks
}

type download struct {
	*inputs.Turn
	client *transfer.Client
	from   job.Dependency
}

func (d download) attempt(ctx context.Context, attempts int) error {
	d.Log.Noticef("Downloading artifacts for %s (%d)...", d.from.Name, d.from.ID)
	err := d.Try(ctx, d.run)
	pauses := backoff.ExponentialBackOff{InitialInterval: 5 * time.Second, Multiplier: 2, MaxInterval: 5 * time.Minute}
	for attempt := 2; err != nil && ctx.Err() == nil && attempt <= attempts; attempt++ {
		d.Log.Warnf("%v. Starting attempt %d of %d", err, attempt, attempts)
		if !jobenv.Flag(d.Job, featureflags.UseExponentialBackoffStageRetry) || latch.Sleep(ctx, pauses.NextBackOff()) {
			err = d.Try(ctx, d.run)
		}
	}
	if err != nil {
		return verdict(ctx, fmt.Errorf("downloading the artifacts of %s (%d): %w", d.from.Name, d.from.ID, err))
	}
	return nil
}

func (d download) run(ctx context.Context) error {
	file, err := projectfiles.Scratch(d.Job)
	if err != nil {
		return err
	}
	defer file.Close()
	unpacker := d.Unpacker(nil)
	defer unpacker.Close()
	direct, cuts := jobenv.TransferFlag(d.Job, featureflags.UseDirectDownload), 0
	err = d.client.Retry(ctx, patience, func() error {
		// The pod may have no way to the object store, so later tries go through GitLab.
		wasDirect := direct
		direct = false
		if err := d.fetch(ctx, file, unpacker, wasDirect); err != nil {
			if wasDirect && !refusedByGitLab(err) && !projectfiles.NoRoom(err) {
				return transfer.Again(err)
			}
			return err
		}
		extraction, err := unpacker.Finish(ctx, file, nil)
		if err == nil {
			d.Log.Printf("Unpacked %d files", extraction.Files)
			return nil
		}
		// An answer that states no length, or a proxy's, can end early with no error.
		if info, statErr := file.Stat(); statErr == nil && info.Size() < d.from.File.Size {
			err = fmt.Errorf("only %d of the archive's %d bytes arrived", info.Size(), d.from.File.Size)
			if cuts++; cuts < transfer.UnnoticedCutTries {
				return transfer.Again(err)
			}
		}
		return err
	})
	if refusedByGitLab(err) {
		return fmt.Errorf("%w: they may have expired or been erased, so run that job again", err)
	}
	return err
}

func (d download) fetch(ctx context.Context, file *os.File, unpacker *inputs.Unpacker, direct bool) error {
	defer d.client.Meter("Downloading artifacts")()
	query := url.Values{}
	if direct {
		query.Set("direct_download", "true")
	}
	response, err := d.client.Open(ctx, transfer.Request{
		Method: http.MethodGet, URL: endpoint(d.Plan.Server.URL, d.from.ID, query),
		Header: http.Header{transfer.TokenHeader: {cmp.Or(d.from.Token, d.Plan.Token)}},
	})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var parts transfer.Parts
	// Ranges would count against GitLab's rate limit, so only a store is asked for them.
	if response.Request.Response != nil {
		if parts = transfer.UsualRanges(); jobenv.TransferFlag(d.Job, featureflags.UseParallelArtifactTransfer) {
			parts = transfer.DefaultParts()
		}
	}
	return projectfiles.ExplainFull(d.client.Receive(ctx, file, response, parts, func(a *transfer.Arrival) { unpacker.Begin(ctx, a) }))
}

func refusedByGitLab(err error) bool {
	e, ok := errors.AsType[*transfer.StatusError](err)
	return ok && !e.Redirected && (e.Code == http.StatusUnauthorized || e.Code == http.StatusForbidden || e.Code == http.StatusNotFound)
}
