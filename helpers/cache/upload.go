package cache

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/podrunner/gitlab-runner/common/plan"
	"github.com/podrunner/gitlab-runner/helpers/transfer"
)

// S3's limits on the parts of an upload. Azure's are wider.
const (
	minPart  = 5 << 20
	maxParts = 10_000
)

// upload puts one archive in the bucket, whole or in parts.
type upload struct {
	*bucket
	key     string
	object  plan.CacheObject
	content *io.SectionReader
}

// run gives the new object's tag, if the store tells it.
func (u upload) run(ctx context.Context) (tag string, err error) {
	link, err := u.wholeLink(ctx)
	if err != nil {
		return "", err
	}
	size := u.content.Size()
	needed, wanted := size > u.maxWhole, u.parts.AtOnce > 1 && size > u.parts.Size
	switch {
	case link.Parts == plan.AzureBlocks && (needed || wanted):
		return u.inAzureBlocks(ctx)
	case link.Parts == plan.S3Parts && needed && u.runnerAway.Load():
		return "", fmt.Errorf("an archive of %s must go in parts, and %w: the next job will try again", transfer.Size(size), errNoRunner)
	case link.Parts == plan.S3Parts && (needed || wanted) && !u.runnerAway.Load():
		return u.inS3Parts(ctx)
	}
	err = u.client.Retry(ctx, patience, func() error {
		reply, err := u.client.Send(ctx, transfer.Request{Method: http.MethodPut, URL: link.URL, Header: link.Header, Body: []*io.SectionReader{u.content}})
		tag = transfer.Tag(reply.Header)
		return err
	})
	return tag, err
}

func (u upload) wholeLink(ctx context.Context) (plan.SignedRequest, error) {
	return u.link(ctx, plan.LinkRequest{Method: http.MethodPut, Object: u.object.Name, Key: u.key}, u.object.Put)
}

func (u upload) split() []*io.SectionReader {
	size := max(u.plannedParts().Size, u.content.Size()/maxParts+1)
	var parts []*io.SectionReader
	for offset := int64(0); offset < u.content.Size(); offset += size {
		parts = append(parts, io.NewSectionReader(u.content, offset, min(size, u.content.Size()-offset)))
	}
	return parts
}

func (u upload) plannedParts() transfer.Parts {
	if u.parts.AtOnce == 0 {
		return transfer.DefaultParts()
	}
	return u.parts
}

// each sends the parts numbered from 0 to count, several at once.
func (u upload) each(ctx context.Context, count int, send func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(u.plannedParts().AtOnce)
	for i := range count {
		group.Go(func() error {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return send(ctx, i)
		})
	}
	return group.Wait()
}

func (u upload) inS3Parts(ctx context.Context) (tag string, err error) {
	reply, err := u.stepS3(ctx, plan.LinkRequest{Method: http.MethodPost, Key: u.key})
	if err != nil {
		return "", err
	}
	var begun struct {
		ID string `xml:"UploadId"`
	}
	if xml.Unmarshal(reply.Body, &begun) != nil || begun.ID == "" {
		return "", errors.New("the store did not begin an upload in parts: keep the cache under 5 GiB, and FF_USE_PARALLEL_CACHE_TRANSFER off")
	}
	defer func() {
		if err != nil {
			u.abortS3(ctx, begun.ID)
		}
	}()

	type part struct {
		PartNumber int
		ETag       string
	}
	contents := u.split()
	list := struct {
		XMLName xml.Name `xml:"http://s3.amazonaws.com/doc/2006-03-01/ CompleteMultipartUpload"`
		Part    []part
	}{Part: make([]part, len(contents))}
	err = u.each(ctx, len(contents), func(ctx context.Context, i int) error {
		reply, err := u.stepS3(ctx, plan.LinkRequest{Method: http.MethodPut, UploadID: begun.ID, Part: i + 1}, contents[i])
		list.Part[i] = part{i + 1, reply.Header.Get("ETag")}
		return err
	})
	if err != nil {
		return "", err
	}
	body, err := xml.Marshal(list)
	if err != nil {
		return "", err
	}
	reply, err = u.stepS3(ctx, plan.LinkRequest{Method: http.MethodPost, UploadID: begun.ID}, transfer.Text(string(body)))
	// S3 answers 200 before it starts to join the parts, and tells of a failure in the body.
	if cause := transfer.Explain(reply.Body); err == nil && cause != "" {
		return "", fmt.Errorf("the store could not join the parts: %s", cause)
	}
	var joined struct{ ETag string }
	_ = xml.Unmarshal(reply.Body, &joined) // Only a workspace has a use for it.
	return joined.ETag, err
}

// abortS3 frees the parts, which would be billed but never listed.
func (u upload) abortS3(ctx context.Context, id string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
	defer cancel()
	if _, err := u.stepS3(ctx, plan.LinkRequest{Method: http.MethodDelete, UploadID: id}); err != nil {
		u.Log.Warnf("The parts that were sent stay in the bucket until a lifecycle rule removes them: %v", err)
	}
}

func (u upload) stepS3(ctx context.Context, step plan.LinkRequest, body ...*io.SectionReader) (reply transfer.Reply, err error) {
	step.Object = u.object.Name
	err = u.client.Retry(ctx, patience, func() error {
		link, err := u.askRunner(ctx, step)
		if err == nil {
			reply, err = u.client.Send(ctx, transfer.Request{Method: step.Method, URL: link.URL, Header: link.Header, Body: body})
		}
		return err
	})
	return reply, err
}

func (u upload) inAzureBlocks(ctx context.Context) (tag string, err error) {
	contents, prefix := u.split(), rand.Text()
	list := struct {
		XMLName xml.Name `xml:"BlockList"`
		Latest  []string
	}{Latest: make([]string, len(contents))}
	err = u.each(ctx, len(contents), func(ctx context.Context, i int) error {
		// All ids of a blob must be equally long, other writers' too. Azure's own clients use 64 bytes.
		list.Latest[i] = base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "%s%0*d", prefix, 64-len(prefix), i))
		_, err := u.stepAzure(ctx, "&comp=block&blockid="+url.QueryEscape(list.Latest[i]), contents[i])
		return err
	})
	if err != nil {
		return "", err
	}
	body, err := xml.Marshal(list)
	if err != nil {
		return "", err
	}
	return u.stepAzure(ctx, "&comp=blocklist", transfer.Text(xml.Header+string(body)))
}

func (u upload) stepAzure(ctx context.Context, query string, body *io.SectionReader) (tag string, err error) {
	err = u.client.Retry(ctx, patience, func() error {
		link, err := u.wholeLink(ctx)
		if err != nil {
			return err
		}
		header := link.Header.Clone()
		header.Del("X-Ms-Blob-Type") // It belongs to an upload in one piece.
		reply, err := u.client.Send(ctx, transfer.Request{Method: http.MethodPut, URL: link.URL + query, Header: header, Body: []*io.SectionReader{body}})
		tag = transfer.Tag(reply.Header)
		return err
	})
	return tag, err
}
