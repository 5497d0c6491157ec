package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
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

// Receive replaces a file's content with an answer's. If the server allows it,
// all parts but the first are fetched by requests of their own.
func (c *Client) Receive(ctx context.Context, file *os.File, response *http.Response, parts Parts) error {
	if err := file.Truncate(0); err != nil {
		return err
	}
	// A strong tag ensures that all parts are of one version of the object.
	tag := response.Header.Get("ETag")
	if parts.AtOnce < 2 || response.ContentLength <= parts.Size ||
		response.Header.Get("Accept-Ranges") != "bytes" || tag == "" || strings.HasPrefix(tag, "W/") {
		_, err := io.CopyBuffer(io.NewOffsetWriter(file, 0), response.Body, make([]byte, 256<<10))
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parts.AtOnce)
	group.Go(func() error {
		defer response.Body.Close()
		_, err := io.CopyN(io.NewOffsetWriter(file, 0), response.Body, parts.Size)
		return err
	})
	for offset := parts.Size; offset < response.ContentLength; offset += parts.Size {
		group.Go(func() error {
			return c.receiveRange(ctx, file, response, offset, min(parts.Size, response.ContentLength-offset))
		})
	}
	return group.Wait()
}

func (c *Client) receiveRange(ctx context.Context, file *os.File, whole *http.Response, offset, length int64) error {
	span := fmt.Sprintf("%d-%d", offset, offset+length-1)
	header := whole.Request.Header.Clone()
	header.Set("Range", "bytes="+span)
	header.Set("If-Match", whole.Header.Get("ETag"))
	response, err := c.Open(ctx, Request{Method: http.MethodGet, URL: whole.Request.URL.String(), Header: header})
	if Status(err) == http.StatusPreconditionFailed {
		return Again(errors.New("the archive was replaced during its download"))
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if !strings.HasPrefix(response.Header.Get("Content-Range"), "bytes "+span+"/") {
		return fmt.Errorf("%s offers ranges but does not send them: turn the parallel transfer's feature flag off", whole.Request.URL.Host)
	}
	_, err = io.CopyN(io.NewOffsetWriter(file, offset), response.Body, length)
	return err
}
