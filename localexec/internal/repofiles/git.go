package repofiles

import (
	"context"
	"errors"
	"io/fs"
	"os"
)

// Git reads the server's projects with the user's own credentials for git.
type Git interface {
	// File returns an error that wraps fs.ErrNotExist if the project has no such file.
	File(ctx context.Context, project, ref, path string) ([]byte, error)
	// Files ends each path with a zero byte.
	Files(ctx context.Context, project, ref string) ([]byte, error)
	Commit(ctx context.Context, project, ref string) ([]byte, error)
}

// orGit asks git for what the API has not given, and keeps the answer under the key.
// If git cannot tell either, the error stays the API's.
func (c *Client) orGit(apiErr error, key string, ask func(Git) ([]byte, error)) ([]byte, error) {
	refused, isRefusal := errors.AsType[refusal](apiErr)
	if c.options.Git == nil || c.options.Token != "" || refused.projectIsVisible {
		return nil, apiErr
	}
	data, err := ask(c.options.Git)
	kept, hasCopies := c.keptPath("git " + c.options.ServerURL + " " + key)
	switch {
	case err == nil && hasCopies:
		c.keep(kept, data)
		return data, nil
	case err == nil || errors.Is(err, fs.ErrNotExist):
		return data, err
	case hasCopies && !isRefusal:
		if data, err := os.ReadFile(kept); err == nil {
			c.options.Warn("Using kept copies of the files that git fetched from " + c.options.ServerURL)
			return data, nil
		}
	}
	return nil, apiErr
}
