package repofiles

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"

	"github.com/podrunner/gitlab-runner/common/atomicfile"
)

const (
	tokenHeader   = "Private-Token"
	maxRedirects  = 10
	maxAnswerSize = 8 << 20
)

// refusal is an error that the server itself gave. A saved copy of the file is not used then.
type refusal struct {
	status int
	advice string
	// projectIsVisible is set if GitLab says that only the file is missing.
	projectIsVisible bool
}

func (r refusal) Error() string {
	return fmt.Sprintf("the server answered %d %s: %s", r.status, http.StatusText(r.status), r.advice)
}

func (r refusal) Is(target error) bool {
	return target == fs.ErrNotExist && r.status == http.StatusNotFound
}

func (c *Client) get(ctx context.Context, address string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil || request.URL.Host == "" || (request.URL.Scheme != "http" && request.URL.Scheme != "https") {
		return nil, errors.New("it is not an http or https URL")
	}
	kept, ok := c.keptPath(address)
	if !ok {
		return c.fetch(request)
	}
	data, err := c.fetch(request)
	_, refused := errors.AsType[refusal](err)
	switch {
	case err == nil:
		c.keep(kept, data)
	case errors.Is(err, fs.ErrNotExist):
		// Components and templates are looked for in two places, offline too.
		c.keep(kept+".absent", nil)
		_ = os.Remove(kept)
	case !refused && ctx.Err() == nil:
		return c.recall(kept, request.URL.Host, err)
	}
	return data, err
}

func (c *Client) keptPath(key string) (string, bool) {
	dir, err := c.options.Dir()
	if err != nil {
		c.options.Warn(fmt.Sprintf("Included files are not kept for offline use: %v", err))
	}
	sum := sha256.Sum256([]byte(key))
	return filepath.Join(dir, hex.EncodeToString(sum[:])), err == nil
}

func (c *Client) recall(kept, host string, cause error) ([]byte, error) {
	if data, err := os.ReadFile(kept); err == nil {
		c.options.Warn(fmt.Sprintf("Using kept copies of the files included from %s: %v", host, cause))
		return data, nil
	}
	if _, err := os.Stat(kept + ".absent"); err == nil {
		return nil, fmt.Errorf("%w, and last time it said: %w", cause, fs.ErrNotExist)
	}
	return nil, fmt.Errorf("%w, and no copy is kept: run once while %s can be reached", cause, host)
}

func (c *Client) keep(path string, data []byte) {
	if err := atomicfile.Copy(path, 0o600, bytes.NewReader(data)); err != nil {
		c.options.Warn(fmt.Sprintf("An included file is not kept for offline use: %v", err))
	}
}

func (c *Client) fetch(request *http.Request) ([]byte, error) {
	if err := c.down[request.URL.Host]; err != nil {
		return nil, err
	}
	c.authorize(request)
	response, err := c.http.Do(request)
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		// The wrapper repeats the URL, whose query may be a secret.
		c.down[request.URL.Host], err = wrapper.Err, wrapper.Err
	}
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()

	switch status := response.StatusCode; {
	case status >= http.StatusInternalServerError || status == http.StatusTooManyRequests:
		return nil, fmt.Errorf("the server answered %s", response.Status)
	case status != http.StatusOK:
		message, _ := io.ReadAll(io.LimitReader(response.Body, 1024))
		return nil, refusal{status, c.advice(request), bytes.Contains(message, []byte("File Not Found"))}
	}
	data, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerSize+1))
	if len(data) > maxAnswerSize {
		return nil, fmt.Errorf("the answer is larger than %d MiB", maxAnswerSize>>20)
	}
	return data, err
}

func (c *Client) advice(request *http.Request) string {
	switch {
	case !c.isServer(request.URL):
		return "check the address, which must be public"
	case c.options.TokenWithheld:
		return "check the name and the ref; GITLAB_TOKEN was not sent, so if it is for this server, set GITLAB_HOST=" + c.options.ServerURL
	case c.options.Token == "":
		return "check the name and the ref, and for a private project set GITLAB_TOKEN"
	}
	return "check the name and the ref, and that GITLAB_TOKEN is valid and has the scope read_api"
}

func (c *Client) isServer(address *url.URL) bool {
	server, err := url.Parse(c.options.ServerURL)
	return err == nil && server.Scheme == address.Scheme && server.Host == address.Host
}

func (c *Client) authorize(request *http.Request) {
	request.Header.Del(tokenHeader)
	if c.options.Token != "" && c.isServer(request.URL) {
		request.Header.Set(tokenHeader, c.options.Token)
	}
}

func (c *Client) redirect(request *http.Request, via []*http.Request) error {
	if len(via) >= maxRedirects {
		return fmt.Errorf("it redirects more than %d times", maxRedirects)
	}
	c.authorize(request)
	return nil
}
