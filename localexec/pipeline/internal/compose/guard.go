package compose

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/tree"
)

var errPrivate = errors.New("the variables of your home folder go only to a server that you have named")

var variableName = regexp.MustCompile(`[$%]\{?(\w+)`)

// Guard is a Server that keeps private variables from the servers that the user has not named.
// Even a rule that only tests one could tell its value, by which files are fetched.
type Guard struct {
	Server Server
	// Address is that of the project's GitLab.
	Address string
	// Private names the variables, and Named reports whether an address may hear of them.
	Private []string
	Named   func(address string) bool
	// DependsOn is a private variable that may have shaped the next request, or empty.
	DependsOn string
}

func (g *Guard) noteVariable(name string) {
	if slices.Contains(g.Private, name) {
		g.DependsOn = name
	}
}

// noteEntry leaves out the inputs, in which a variable is only text.
func (g *Guard) noteEntry(entry tree.Value) {
	if len(g.Private) == 0 {
		return
	}
	text := entry.Text
	if entry.Weight() > tree.MaxFileSize { // Aliases have made it too large to write out.
		g.DependsOn = g.Private[0]
	} else if entry.Kind == tree.Map {
		text = entry.Without("inputs").JSON()
	}
	for _, match := range variableName.FindAllStringSubmatch(text, -1) {
		g.noteVariable(match[1])
	}
}

func guarded[T any](g *Guard, address string, request func() (T, error)) (none T, _ error) {
	if g.DependsOn == "" || g.Named(address) {
		return request()
	}
	return none, fmt.Errorf("the request may depend on $%s, and %w: if this is your GitLab, set GITLAB_HOST to it; if you trust it with the value, export that and pass --var %[1]s", g.DependsOn, errPrivate)
}

// Remote implements Server.
func (g *Guard) Remote(ctx context.Context, url string) ([]byte, error) {
	return guarded(g, url, func() ([]byte, error) { return g.Server.Remote(ctx, url) })
}

// Template implements Server.
func (g *Guard) Template(ctx context.Context, name string) ([]byte, error) {
	return guarded(g, g.Address, func() ([]byte, error) { return g.Server.Template(ctx, name) })
}

// File implements Server.
func (g *Guard) File(ctx context.Context, project, ref, path string) ([]byte, error) {
	return guarded(g, g.Address, func() ([]byte, error) { return g.Server.File(ctx, project, ref, path) })
}

// Files implements Server.
func (g *Guard) Files(ctx context.Context, project, ref string) ([]string, error) {
	return guarded(g, g.Address, func() ([]string, error) { return g.Server.Files(ctx, project, ref) })
}

// Commit implements Server.
func (g *Guard) Commit(ctx context.Context, project, ref string) (string, error) {
	return guarded(g, g.Address, func() (string, error) { return g.Server.Commit(ctx, project, ref) })
}

// Releases implements Server.
func (g *Guard) Releases(ctx context.Context, project string) ([]string, error) {
	return guarded(g, g.Address, func() ([]string, error) { return g.Server.Releases(ctx, project) })
}
