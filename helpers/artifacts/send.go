package artifacts

import (
	"context"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/podrunner/gitlab-runner/helpers/archive"
	"github.com/podrunner/gitlab-runner/helpers/transfer"
)

const (
	maxRedirects = 5
	// badRequestTries is above one because GitLab also answers 400 when it fails to save.
	badRequestTries = 3
)

// serverErrorPauses outlast a minute with few tries. A 500 mostly has to do with the archive, and each try sends all of that.
var serverErrorPauses = []time.Duration{time.Second, 4 * time.Second, 15 * time.Second, 50 * time.Second}

// largePauses outlast an outage of some minutes with few tries, where each sends more than largeTry to no end.
var largePauses = []time.Duration{4 * time.Second, 15 * time.Second, 50 * time.Second, 2 * time.Minute, 4 * time.Minute}

const largeTry = 16 << 20

var errTryEnded = errors.New("the try has ended")

// sender packs files straight into a request, anew for each try, so that an archive needs no room.
type sender struct {
	upload
	name    string
	files   []*archive.File
	options archive.Options

	// size is what the last try packed, and whole whether that was all.
	size  int64
	whole bool
	// mayBeStored means that an earlier try sent all, and GitLab did not refuse it.
	mayBeStored                             bool
	badRequests, serverErrors, largeRepeats int
	furthest                                int64
}

func (s *sender) send(ctx context.Context) error {
	if limit := s.Plan.Artifacts.UploadTimeout; limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, limit, fmt.Errorf("the runner's upload_timeout of %s has passed", limit))
		defer cancel()
	}
	defer s.client.Meter("Uploading artifacts")()
	return s.client.Retry(ctx, patience, func() error { return s.judge(s.post(ctx)) })
}

// judge says what follows from the outcome of a try.
func (s *sender) judge(err error) error {
	status := transfer.Status(err)
	s.mayBeStored = s.mayBeStored || s.whole && status/100 != 4
	switch status {
	case http.StatusBadRequest:
		if s.mayBeStored && strings.Contains(err.Error(), "exists") {
			s.Log.Printf("GitLab has kept the archive of an earlier try, and files have changed since")
			return nil
		}
		if s.badRequests++; s.badRequests < badRequestTries {
			return transfer.Again(err)
		}
	case http.StatusInternalServerError:
		if s.serverErrors++; s.serverErrors > len(serverErrorPauses) {
			return transfer.Final(fmt.Errorf("%w, %d times: GitLab's own log has the cause", err, s.serverErrors))
		}
		return transfer.AgainAfter(err, serverErrorPauses[s.serverErrors-1])
	}
	gotFurther := s.size > s.furthest+s.furthest/100
	if s.furthest = max(s.furthest, s.size); gotFurther || s.size < largeTry || !transfer.MayPass(err) {
		return err
	}
	if s.largeRepeats++; s.largeRepeats > len(largePauses) {
		return transfer.Final(fmt.Errorf("%w, each time after %d MiB: a proxy may limit the size or the time of a request", err, s.size>>20))
	}
	return transfer.AgainAfter(err, largePauses[s.largeRepeats-1])
}

// post goes along when GitLab names another of its sites, as a Geo secondary
// does. That site needs the token, so only its own artifacts route is given it.
func (s *sender) post(ctx context.Context) error {
	query := url.Values{"artifact_type": {s.artifact.Type}, "artifact_format": {s.artifact.Format}}
	if s.artifact.ExpireIn != "" {
		query.Set("expire_in", s.artifact.ExpireIn)
	}
	address, err := url.Parse(endpoint(s.Plan.Server.URL, s.Plan.JobID, query))
	if err != nil {
		return err
	}
	for redirects := 0; ; redirects++ {
		err := s.stream(ctx, address.String())
		e, ok := errors.AsType[*transfer.StatusError](err)
		if !ok || e.Location == nil || e.Code != http.StatusTemporaryRedirect && e.Code != http.StatusPermanentRedirect || redirects == maxRedirects {
			return err
		}
		if address.Scheme == "https" && e.Location.Scheme != "https" {
			return fmt.Errorf("%w: the redirect to %s is refused, because it would send the job's token unencrypted", err, e.Location.Host)
		}
		address.Scheme, address.Host = e.Location.Scheme, e.Location.Host
	}
}

// stream makes one request. If packing fails, the request breaks off, and GitLab stores nothing.
func (s *sender) stream(ctx context.Context, address string) error {
	body, pipe := io.Pipe()
	form := multipart.NewWriter(pipe)
	packed := make(chan error, 1)
	go func() {
		err := s.pack(ctx, form)
		pipe.CloseWithError(err)
		packed <- err
	}()
	_, err := s.client.Send(ctx, transfer.Request{
		Method: http.MethodPost, URL: address, Stream: io.NopCloser(body),
		Header: http.Header{transfer.TokenHeader: {s.Plan.Token}, "Content-Type": {form.FormDataContentType()}},
	})
	body.CloseWithError(errTryEnded)
	packErr := <-packed
	switch s.whole = packErr == nil; {
	case packErr != nil && !errors.Is(packErr, errTryEnded):
		return packErr
	case err == nil && !s.whole:
		return transfer.Again(errors.New("the server answered before it had the whole archive"))
	}
	return err
}

func (s *sender) pack(ctx context.Context, form *multipart.Writer) error {
	s.size = 0
	file, err := form.CreateFormFile("file", s.name)
	if err != nil {
		return err
	}
	if err := archive.Write(ctx, counter{file, &s.size}, s.files, s.options); err != nil {
		return err
	}
	return form.Close()
}

type counter struct {
	io.Writer
	total *int64
}

func (c counter) Write(p []byte) (int, error) {
	n, err := c.Writer.Write(p)
	*c.total += int64(n)
	return n, err
}
