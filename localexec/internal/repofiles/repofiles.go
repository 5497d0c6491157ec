// Package repofiles fetches the files that a pipeline includes from a GitLab,
// and keeps them for when it cannot be reached.
package repofiles

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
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
	// TokenWithheld says that the user has a token, which is for another server.
	TokenWithheld bool
	// Git, if set, reads the projects that the API does not show without a Token.
	Git Git
	// Templates is the folder for the user's own copies of GitLab's templates.
	Templates string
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

// Template fetches one of the templates that come with GitLab. The error wraps
// errors.ErrUnsupported for one in a folder, if the server gives no way to read it.
func (c *Client) Template(ctx context.Context, name string) ([]byte, error) {
	if own, err := os.OpenInRoot(c.options.Templates, name); err == nil {
		defer own.Close()
		return io.ReadAll(io.LimitReader(own, maxAnswerSize))
	}
	inFolder := strings.Contains(name, "/")
	if !inFolder {
		template, err := getJSON[struct{ Content string }](ctx, c, "/templates/gitlab_ci_ymls/"+url.PathEscape(strings.TrimSuffix(name, ".gitlab-ci.yml")))
		if !errors.Is(err, fs.ErrNotExist) {
			return []byte(template.Content), err
		}
	}
	// The route above takes no slash, and leaves some out. A server that hosts GitLab's own source has them all.
	data, err := c.rawFile(ctx, "gitlab-org/gitlab", "", "lib/gitlab/ci/templates/"+name)
	if refused, _ := errors.AsType[refusal](err); inFolder && errors.Is(err, fs.ErrNotExist) && !refused.projectIsVisible {
		return nil, unserved(filepath.Join(c.options.Templates, name))
	}
	return data, err
}

// unserved is the path at which a copy of the template would be read.
type unserved string

func (path unserved) Error() string {
	return "this GitLab's API serves no template in a folder; to use it, save a copy as " + string(path)
}

func (unserved) Is(target error) bool { return target == errors.ErrUnsupported }

// File fetches a file of a project. If there is none, the error wraps fs.ErrNotExist.
func (c *Client) File(ctx context.Context, project, ref, path string) ([]byte, error) {
	data, err := c.rawFile(ctx, project, ref, path)
	if err != nil {
		return c.orGit(err, fmt.Sprintf("file %q %q %q", project, ref, path), func(git Git) ([]byte, error) { return git.File(ctx, project, ref, path) })
	}
	return data, nil
}

func (c *Client) rawFile(ctx context.Context, project, ref, path string) ([]byte, error) {
	return c.api(ctx, projectPath(project)+"/repository/files/"+url.PathEscape(path)+"/raw?ref="+url.QueryEscape(orHead(ref)))
}

// Files lists the files of a project.
func (c *Client) Files(ctx context.Context, project, ref string) ([]string, error) {
	entries, err := getPages[struct{ Type, Path string }](ctx, c, projectPath(project)+"/repository/tree?recursive=true&ref="+url.QueryEscape(orHead(ref))+"&")
	if err != nil {
		list, err := c.orGit(err, fmt.Sprintf("files %q %q", project, ref), func(git Git) ([]byte, error) { return git.Files(ctx, project, ref) })
		return strings.FieldsFunc(string(list), func(r rune) bool { return r == 0 }), err
	}
	var paths []string
	for _, entry := range entries {
		if entry.Type == "blob" {
			paths = append(paths, entry.Path)
		}
	}
	return paths, nil
}

// Commit returns the commit that a ref names.
func (c *Client) Commit(ctx context.Context, project, ref string) (string, error) {
	commit, err := getJSON[struct{ ID string }](ctx, c, projectPath(project)+"/repository/commits/"+url.PathEscape(orHead(ref)))
	if err != nil {
		sha, err := c.orGit(err, fmt.Sprintf("commit %q %q", project, ref), func(git Git) ([]byte, error) { return git.Commit(ctx, project, ref) })
		return string(sha), err
	}
	return commit.ID, nil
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
