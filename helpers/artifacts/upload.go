package artifacts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"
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

const (
	maxRedirects = 5
	// badRequestTries is above one because GitLab also answers 400 when it fails to save.
	badRequestTries = 3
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
	client, err := transfer.NewClient(j, cmp.Or(j.Plan.Artifacts.ResponseHeaderTimeout, 10*time.Minute))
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
	// The archive is kept on disk, because GitLab takes a repeated upload only with the same bytes.
	file, err := projectfiles.Scratch(u.Job)
	if err != nil {
		return err
	}
	defer file.Close()
	name := fileName(projectfiles.Expand(u.Job, u.artifact.Name))
	if err := u.pack(ctx, file, name); errors.Is(err, archive.ErrNoContent) {
		u.Log.Warnf("No files to upload")
		return nil
	} else if err != nil {
		return err
	}
	content, err := projectfiles.Content(file)
	if err != nil {
		return err
	}
	switch err := u.send(ctx, name+extensions[archive.Format(u.artifact.Format)], content); transfer.Status(err) {
	case http.StatusRequestEntityTooLarge:
		return fmt.Errorf("%w: %s is too large, so keep fewer files or have the maximum artifacts size raised", err, transfer.Size(content.Size()))
	case http.StatusMethodNotAllowed:
		return fmt.Errorf("%w: artifacts are turned off in this GitLab", err)
	default:
		if err == nil {
			u.Log.Printf("Uploaded artifacts as %q (%s)", u.artifact.Type, transfer.Size(content.Size()))
		}
		return err
	}
}

func (u upload) pack(ctx context.Context, w io.Writer, name string) error {
	a := u.artifact
	files, err := projectfiles.Select(ctx, u.Job, archive.Rules{Paths: a.Paths, Exclude: a.Exclude, Untracked: a.Untracked})
	if err != nil {
		return err
	}
	if len(files) == 0 {
		return archive.ErrNoContent
	}
	if archive.Format(a.Format) == archive.Zip && wantsProvenance(u.Job) {
		statement, err := writeProvenance(ctx, u.Job, name+"-metadata.json", files)
		if err != nil {
			return fmt.Errorf("writing the provenance: %w", err)
		}
		defer os.Remove(statement.Path)
		files = append(slices.DeleteFunc(files, func(f archive.File) bool { return f.Name == statement.Name }), statement)
	}
	return archive.Write(ctx, w, files, projectfiles.Options(u.Job, archive.Format(a.Format), "ARTIFACT_COMPRESSION_LEVEL"))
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

func (u upload) send(ctx context.Context, name string, content *io.SectionReader) error {
	if limit := u.Plan.Artifacts.UploadTimeout; limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, limit, fmt.Errorf("the runner's upload_timeout of %s has passed", limit))
		defer cancel()
	}
	request, err := u.newRequest(name, content)
	if err != nil {
		return err
	}
	defer u.client.Meter("Uploading artifacts")()
	badRequests := 0
	return u.client.Retry(ctx, patience, func() error {
		err := u.post(ctx, request)
		if transfer.Status(err) == http.StatusBadRequest {
			if badRequests++; badRequests < badRequestTries {
				return transfer.Again(err)
			}
		}
		return err
	})
}

func (u upload) newRequest(name string, content *io.SectionReader) (transfer.Request, error) {
	query := url.Values{"artifact_type": {u.artifact.Type}, "artifact_format": {u.artifact.Format}}
	if u.artifact.ExpireIn != "" {
		query.Set("expire_in", u.artifact.ExpireIn)
	}
	var frame strings.Builder
	form := multipart.NewWriter(&frame)
	_, err := form.CreateFormFile("file", name)
	split := frame.Len()
	err = errors.Join(err, form.Close())
	return transfer.Request{
		Method: http.MethodPost, URL: endpoint(u.Plan.Server.URL, u.Plan.JobID, query),
		Header: http.Header{transfer.TokenHeader: {u.Plan.Token}, "Content-Type": {form.FormDataContentType()}},
		Body:   []*io.SectionReader{transfer.Text(frame.String()[:split]), content, transfer.Text(frame.String()[split:])},
	}, err
}

// post goes along when GitLab names another of its sites, as a Geo secondary
// does. That site needs the token, so only its own artifacts route is given it.
func (u upload) post(ctx context.Context, request transfer.Request) error {
	address, err := url.Parse(request.URL)
	if err != nil {
		return err
	}
	for redirects := 0; ; redirects++ {
		_, err := u.client.Send(ctx, request)
		e, ok := errors.AsType[*transfer.StatusError](err)
		if !ok || e.Location == nil || e.Code != http.StatusTemporaryRedirect && e.Code != http.StatusPermanentRedirect || redirects == maxRedirects {
			return err
		}
		if address.Scheme == "https" && e.Location.Scheme != "https" {
			return fmt.Errorf("%w: the redirect to %s is refused, because it would send the job's token unencrypted", err, e.Location.Host)
		}
		address.Scheme, address.Host = e.Location.Scheme, e.Location.Host
		request.URL = address.String()
	}
}
