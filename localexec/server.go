package localexec

import (
	"cmp"
	"context"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/podrunner/gitlab-runner/localexec/internal/repofiles"
	"github.com/podrunner/gitlab-runner/localexec/internal/store"
)

// newServer reads the files that the pipeline includes from its GitLab.
func (p *Project) newServer(ctx context.Context, request Request) *repofiles.Client {
	options := repofiles.Options{Warn: func(text string) { p.note(text) }, Dir: func() (string, error) {
		if err := p.openFolder(); err != nil {
			return "", err
		}
		return p.folder.Path(store.Includes), nil
	}}
	if request.Home != "" {
		options.Templates = filepath.Join(request.Home, ".gitlab-runner", "templates")
	}
	if p.event.ServerURL != noServer {
		options.ServerURL = p.event.ServerURL
	}
	if server, _, ok := p.tree.Origin(ctx); ok && server == options.ServerURL {
		options.Git = p.tree.Siblings(ctx)
	}
	if request.names(options.ServerURL) {
		options.Token = request.Token
	} else {
		options.TokenWithheld = request.Token != ""
	}
	return repofiles.New(options)
}

// names reports that the user chose this server. The author of a clone chooses its origin and its includes.
func (r Request) names(server string) bool {
	return sameServer(cmp.Or(slices.Concat(r.Secrets, r.Variables).Get("CI_SERVER_URL"), r.TokenHost, "gitlab.com"), server)
}

// sameServer compares scheme, host and port. A host alone stands for its HTTPS address.
func sameServer(named, server string) bool {
	if !strings.Contains(named, "://") {
		named = "https://" + named
	}
	origin := func(address string) string {
		u, err := url.Parse(strings.ToLower(address))
		if err != nil {
			return ""
		}
		return u.Scheme + "://" + strings.TrimSuffix(u.Host, map[string]string{"https": ":443", "http": ":80"}[u.Scheme])
	}
	return origin(server) != "" && origin(named) == origin(server)
}
