// Package repofiles fetches the files that a pipeline includes from a GitLab,
// and keeps them for when it cannot be reached.
package repofiles

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	pageSize = 100
	maxPages = 500
)

// Options configure a Client.
type Options struct {
	// ServerURL is empty if the project's GitLab is not known.
	ServerURL string
	// Token is sent to that server, and to no other.
	Token string
	// Dir returns the folder for the kept copies. It is called only if something is fetched.
	Dir func() (string, error)
	// Warn hears that a kept copy was used, or could not be made.
	Warn func(message string)
}

// Client reads one GitLab. An empty ref is a project's default branch.
type Client struct {
	options Options
	http    *http.Client
	// down remembers the hosts that did not answer, so that each costs one wait.
	down map[string]error
}

// New makes a Client, which is not safe for concurrent use.
func New(options Options) *Client {
	c := &Client{options: options, down: map[string]error{}}
	c.http = &http.Client{Timeout: 15 * time.Second, CheckRedirect: c.redirect}
	return c
}

// Remote fetches any http or https URL.
func (c *Client) Remote(ctx context.Context, address string) ([]byte, error) {
	return c.get(ctx, address)
}

// Template fetches one of the templates that come with GitLab.
func (c *Client) Template(ctx context.Context, name string) ([]byte, error) {
	template, err := getJSON[struct{ Content string }](ctx, c, "/templates/gitlab_ci_ymls/"+url.PathEscape(strings.TrimSuffix(name, ".gitlab-ci.yml")))
	if errors.Is(err, fs.ErrNotExist) {
		// The API may leave out some templates. A server that hosts GitLab's own source has them all.
		return c.File(ctx, "gitlab-org/gitlab", "", "lib/gitlab/ci/templates/"+name)
	}
	return []byte(template.Content), err
}

// File fetches a file of a project. If there is none, the error wraps fs.ErrNotExist.
func (c *Client) File(ctx context.Context, project, ref, path string) ([]byte, error) {
	return c.api(ctx, projectPath(project)+"/repository/files/"+url.PathEscape(path)+"/raw?ref="+url.QueryEscape(orHead(ref)))
}

// Files lists the files of a project.
func (c *Client) Files(ctx context.Context, project, ref string) ([]string, error) {
	entries, err := getPages[struct{ Type, Path string }](ctx, c, projectPath(project)+"/repository/tree?recursive=true&ref="+url.QueryEscape(orHead(ref))+"&")
	var paths []string
	for _, entry := range entries {
		if entry.Type == "blob" {
			paths = append(paths, entry.Path)
		}
	}
	return paths, err
}

// Commit returns the commit that a ref names.
func (c *Client) Commit(ctx context.Context, project, ref string) (string, error) {
	commit, err := getJSON[struct{ ID string }](ctx, c, projectPath(project)+"/repository/commits/"+url.PathEscape(orHead(ref)))
	return commit.ID, err
}

// Releases lists the tags of a project's releases.
func (c *Client) Releases(ctx context.Context, project string) ([]string, error) {
	releases, err := getPages[struct {
		Tag string `json:"tag_name"`
	}](ctx, c, projectPath(project)+"/releases?")
	var tags []string
	for _, release := range releases {
		tags = append(tags, release.Tag)
	}
	return tags, err
}

func projectPath(project string) string { return "/projects/" + url.PathEscape(project) }

func orHead(ref string) string {
	if ref == "" {
		return "HEAD"
	}
	return ref
}

func (c *Client) api(ctx context.Context, path string) ([]byte, error) {
	if c.options.ServerURL == "" {
		return nil, errors.New("the project's GitLab is not known: add a git remote named origin, or pass --var CI_SERVER_URL=https://HOST")
	}
	return c.get(ctx, c.options.ServerURL+"/api/v4"+path)
}

func getJSON[T any](ctx context.Context, c *Client, path string) (value T, err error) {
	data, err := c.api(ctx, path)
	if err == nil && json.Unmarshal(data, &value) != nil {
		err = fmt.Errorf("%s does not answer as a GitLab does: pass --var CI_SERVER_URL=https://HOST", c.options.ServerURL)
	}
	return value, err
}

func getPages[T any](ctx context.Context, c *Client, path string) ([]T, error) {
	var all []T
	for number := 1; number <= maxPages; number++ {
		page, err := getJSON[[]T](ctx, c, path+"per_page="+strconv.Itoa(pageSize)+"&page="+strconv.Itoa(number))
		if all = append(all, page...); err != nil || len(page) < pageSize {
			return all, err
		}
	}
	return nil, fmt.Errorf("the list has more than %d entries: name the files without a wildcard", maxPages*pageSize)
}
