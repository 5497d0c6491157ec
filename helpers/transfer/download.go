package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// UnnoticedCutTries is how often an archive is fetched that arrives with no error, and yet seems cut. It may be stored that way.
const UnnoticedCutTries = 5

// Parts says how to split a large transfer. The zero value keeps it whole.
type Parts struct {
	Size   int64
	AtOnce int
}

// DefaultParts is what GitLab Runner's parallel transfers use.
func DefaultParts() Parts { return Parts{Size: 16 << 20, AtOnce: 16} }

// UsualRanges is for the downloads of a job that has not asked for parallel transfers.
func UsualRanges() Parts { return Parts{Size: 16 << 20, AtOnce: 4} }

const receiveBuffer = 256 << 10

// Tag gives the entity tag that names the very bytes of an object, if the header has one.
func Tag(header http.Header) string {
	if tag := header.Get("ETag"); !strings.HasPrefix(tag, "W/") {
		return tag
	}
	return ""
}

// Receive replaces a file's content with an answer's, and first hands it to begin. If the server allows it, all
// parts but the first are fetched by requests of their own. Once such a request has failed, the client makes no more.
func (c *Client) Receive(ctx context.Context, file *os.File, response *http.Response, parts Parts, begin func(*Arrival)) (err error) {
	// The tag ensures that all parts are of one version of the object.
	if parts.AtOnce < 2 || c.noRanges.Load() || response.Header.Get("Accept-Ranges") != "bytes" || Tag(response.Header) == "" {
		parts = Parts{Size: math.MaxInt64, AtOnce: 1}
	}
	arrival := newArrival(file, response.ContentLength, parts.Size)
	begin(arrival)
	defer arrival.update(func() { arrival.err = err })
	if err := empty(file); err != nil {
		return err
	}
	if response.ContentLength <= 0 {
		_, err := io.CopyBuffer(&span{arrival: arrival}, response.Body, make([]byte, receiveBuffer))
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parts.AtOnce)
	first, rest := arrival.spans[0], arrival.spans[1:]
	group.Go(func() error {
		defer response.Body.Close()
		return first.fill(response.Body)
	})
	// A zip is read from its end.
	last := max(len(rest)-1, 0)
	for _, s := range slices.Concat(rest[last:], rest[:last]) {
		group.Go(func() error { return c.receiveRange(ctx, response, s) })
	}
	return group.Wait()
}

// empty leaves an empty file alone: ext4 writes one that was truncated to the disk when it is closed.
func empty(file *os.File) error {
	if info, err := file.Stat(); err != nil || info.Size() == 0 {
		return err
	}
	return file.Truncate(0)
}

func (c *Client) receiveRange(ctx context.Context, whole *http.Response, s *span) (err error) {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	defer func() {
		if err != nil && ctx.Err() == nil {
			c.noRanges.Store(true)
		}
	}()
	response, err := c.openRange(ctx, whole, fmt.Sprintf("%d-%d", s.start, s.end-1))
	if err != nil {
		return Again(err)
	}
	defer response.Body.Close()
	return s.fill(response.Body)
}

func (c *Client) openRange(ctx context.Context, whole *http.Response, bytes string) (*http.Response, error) {
	header := whole.Request.Header.Clone()
	header.Del("If-None-Match")
	header.Set("Range", "bytes="+bytes)
	header.Set("If-Match", Tag(whole.Header))
	response, err := c.Open(ctx, Request{Method: http.MethodGet, URL: whole.Request.URL.String(), Header: header})
	if Status(err) == http.StatusPreconditionFailed || err == nil && Tag(response.Header) != Tag(whole.Header) {
		if err == nil {
			response.Body.Close()
		}
		return nil, errors.New("the archive was replaced during its download")
	}
	if err == nil && !strings.HasPrefix(response.Header.Get("Content-Range"), "bytes "+bytes+"/") {
		response.Body.Close()
		return nil, fmt.Errorf("%s offers ranges but does not send them", whole.Request.URL.Host)
	}
	return response, err
}
