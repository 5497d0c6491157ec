package worktree

import (
	"cmp"
	"context"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/podrunner/gitlab-runner/localexec/pipeline"
)

// Head describes the commit that holds the Files. It is zero outside a repository.
func (t *Tree) Head(ctx context.Context) pipeline.Commit {
	fields := strings.SplitN(t.ask(ctx, "log", "-1", "--no-show-signature", "--format=%H%x00%an%x00%ae%x00%cI%x00%B", t.head, "--"), "\x00", 5)
	if len(fields) < 5 {
		return pipeline.Commit{}
	}
	at, _ := time.Parse(time.RFC3339, fields[3])
	return pipeline.Commit{SHA: fields[0], Author: pipeline.Person{Name: fields[1], Email: fields[2]}, Time: at, Message: fields[4]}
}

// User is whom git would name as the author of a commit.
func (t *Tree) User(ctx context.Context) pipeline.Person {
	return pipeline.Person{Name: t.ask(ctx, "config", "user.name"), Email: t.ask(ctx, "config", "user.email")}
}

// Branch is the current branch: "HEAD" if detached, and the default one outside a repository.
func (t *Tree) Branch(ctx context.Context) string {
	if !t.InRepository() {
		return t.DefaultBranch(ctx)
	}
	return cmp.Or(strings.TrimPrefix(t.ask(ctx, "symbolic-ref", "--quiet", "HEAD"), "refs/heads/"), "HEAD")
}

// DefaultBranch is origin's, else main.
func (t *Tree) DefaultBranch(ctx context.Context) string {
	const remote = "refs/remotes/origin/"
	if head := t.ask(ctx, "symbolic-ref", "--quiet", remote+"HEAD"); head != "" {
		return strings.TrimPrefix(head, remote)
	}
	// Only a clone records origin's HEAD.
	if t.Resolve(ctx, remote+"main") == "" && t.Resolve(ctx, remote+"master") != "" {
		return "master"
	}
	return "main"
}

// Resolve returns the commit of the first of the refs that exists, or "".
func (t *Tree) Resolve(ctx context.Context, refs ...string) string {
	for _, ref := range refs {
		if sha := t.ask(ctx, "rev-parse", "--quiet", "--verify", "--end-of-options", ref+"^{commit}"); sha != "" {
			return sha
		}
	}
	return ""
}

// Fork returns the commit at which HEAD parted from a ref, or "". It prefers origin's branch of that name.
func (t *Tree) Fork(ctx context.Context, ref string) string {
	other := t.Resolve(ctx, "refs/remotes/origin/"+strings.TrimPrefix(ref, "refs/heads/"), ref)
	if other == "" {
		return ""
	}
	return cmp.Or(t.ask(ctx, "merge-base", "HEAD", other), other)
}

// ChangedSince lists the files in which Head differs from a commit.
func (t *Tree) ChangedSince(ctx context.Context, sha string) ([]string, error) {
	return t.git.paths(ctx, "diff-tree", "-r", "-z", "--name-only", "--no-renames", "--relative", sha, t.head, "--")
}

// IsPartial reports whether the clone may lack the older versions of its files.
func (t *Tree) IsPartial(ctx context.Context) bool {
	return t.ask(ctx, "config", "--get-regexp", `^remote\..*\.promisor$`, "true") != ""
}

// Origin returns the web address of origin's server, and the project's path there.
func (t *Tree) Origin(ctx context.Context) (serverURL, projectPath string, ok bool) {
	return parseRemote(t.ask(ctx, "remote", "get-url", "origin"))
}

var scpLike = regexp.MustCompile(`^(?:[^@/]+@)?([^:/]+):([^/].*|/[^/].*)$`)

func parseRemote(remote string) (serverURL, projectPath string, ok bool) {
	if parts := scpLike.FindStringSubmatch(remote); parts != nil {
		remote = "ssh://" + parts[1] + "/" + parts[2]
	}
	address, err := url.Parse(remote)
	if err != nil || address.Host == "" {
		return "", "", false
	}
	serverURL = "https://" + address.Hostname()
	if address.Scheme == "http" || address.Scheme == "https" {
		serverURL = address.Scheme + "://" + address.Host
	}
	projectPath = strings.TrimSuffix(strings.Trim(address.Path, "/"), ".git")
	return serverURL, projectPath, projectPath != ""
}
