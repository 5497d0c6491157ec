package artifacts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/helpers/archive"
	"github.com/podrunner/gitlab-runner/helpers/internal/projectfiles"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
	"github.com/podrunner/gitlab-runner/helpers/transfer"
)

var extensions = map[archive.Format]string{
	archive.Zip: ".zip", archive.ZipZstd: ".zip", archive.TarZstd: ".tar.zst", archive.Gzip: ".gz",
}

// PendingUpload reports whether Upload has anything to do.
func PendingUpload(p *plan.Plan, succeeded bool) bool { return len(due(p, succeeded)) > 0 }

func due(p *plan.Plan, succeeded bool) []job.Artifact {
	return slices.DeleteFunc(slices.Clone(p.Artifacts.Uploads), func(a job.Artifact) bool {
		return !a.When.Applies(succeeded) || len(a.Paths) == 0 && !a.Untracked
	})
}

// Upload sends the archive and the reports that are due for the outcome of the
// job's scripts. One that fails does not hold back the others.
func Upload(ctx context.Context, j jobenv.Job, succeeded bool) error {
	client, err := transfer.NewClient(j, transfer.Limits{Answer: cmp.Or(j.Plan.Artifacts.ResponseHeaderTimeout, 10*time.Minute)})
	if err != nil {
		return verdict(ctx, err)
	}
	defer client.Close()
	var first error
	for _, artifact := range due(j.Plan, succeeded) {
		artifact.Type = cmp.Or(artifact.Type, "archive")
		artifact.Format = cmp.Or(artifact.Format, string(archive.Zip))
		j.Log.Noticef("Uploading artifacts...")
		err := upload{j, client, artifact}.run(ctx)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil {
			err = fmt.Errorf("uploading artifacts as %q: %w", artifact.Type, err)
			j.Log.Errorf("%v", err)
			first = cmp.Or(first, err)
		}
	}
	return verdict(ctx, first)
}

type upload struct {
	jobenv.Job
	client   *transfer.Client
	artifact job.Artifact
}

func (u upload) run(ctx context.Context) error {
	a, format := u.artifact, archive.Format(u.artifact.Format)
	name := fileName(projectfiles.Expand(u.Job, a.Name))
	files, err := projectfiles.Select(ctx, u.Job, archive.Rules{Paths: a.Paths, Exclude: a.Exclude, Untracked: a.Untracked})
	if err != nil {
		return err
	}
	if err := archive.Check(files, format); errors.Is(err, archive.ErrNoContent) {
		u.Log.Warnf("No files to upload")
		return nil
	} else if err != nil {
		return err
	}
	if format == archive.Zip && wantsProvenance(u.Job) {
		statement, err := writeProvenance(ctx, u.Job, name+"-metadata.json", files)
		if err != nil {
			return fmt.Errorf("writing the provenance: %w", err)
		}
		defer os.Remove(statement.Path)
		files = append(slices.DeleteFunc(files, func(f *archive.File) bool { return f.Name == statement.Name }), statement)
	}
	s := &sender{upload: u, name: name + extensions[format], files: files, options: projectfiles.Options(u.Job, format, "ARTIFACT_COMPRESSION_LEVEL")}
	switch err := s.send(ctx); {
	case err == nil:
		u.Log.Printf("Uploaded artifacts as %q (%s)", a.Type, transfer.Size(s.size))
		return nil
	case transfer.Status(err) == http.StatusRequestEntityTooLarge:
		return fmt.Errorf("%w: the archive of %s or more is too large, so keep fewer files or have the maximum artifacts size raised", err, transfer.Size(s.size))
	case transfer.Status(err) == http.StatusMethodNotAllowed:
		return fmt.Errorf("%w: artifacts are turned off in this GitLab", err)
	default:
		return err
	}
}

// fileName keeps the last part of a name, which often holds a branch's, slashes and all.
func fileName(name string) string {
	name = path.Base(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return '_'
		}
		return r
	}, name))
	if name == "." || name == ".." || name == "/" {
		return "artifacts"
	}
	return name
}
