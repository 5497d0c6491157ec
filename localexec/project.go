// Package localexec runs a whole pipeline from a working tree, with no GitLab. Its
// jobs take the same path to a pod as those that GitLab hands out.
package localexec

import (
	"cmp"
	"context"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/localexec/internal/repofiles"
	"github.com/podrunner/gitlab-runner/localexec/internal/store"
	"github.com/podrunner/gitlab-runner/localexec/internal/worktree"
	"github.com/podrunner/gitlab-runner/localexec/pipeline"
)

// noServer stands in for the GitLab of a project that has none. The name resolves nowhere.
const noServer = "https://gitlab.invalid"

// Request says which pipeline to make. Its zero values mean a push of the current branch.
type Request struct {
	// Dir is the current folder, and File the pipeline's file.
	Dir, File           string
	Branch, Tag, Source string
	Variables           job.Variables
	Inputs              map[string]string
	// Token lets includes be read from private projects.
	Token string
	// Jobs names the jobs to run, with what they need.
	Jobs []string
}

// Project is a working tree, with the jobs that were asked for.
type Project struct {
	// Notes are for the user: what was passed over, and what came from kept copies.
	Notes []string

	tree      *worktree.Tree
	folder    store.Folder
	event     pipeline.Event
	pipeline  *pipeline.Pipeline
	selection pipeline.Selection
}

// Open reads the pipeline. It needs no cluster.
func Open(ctx context.Context, request Request) (*Project, error) {
	root, path, err := locate(request.Dir, request.File)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	p := &Project{folder: store.Folder(filepath.Join(root, worktree.OwnDir))}
	if p.tree, err = worktree.Open(ctx, root); err != nil {
		return nil, err
	}
	if p.event, err = p.describe(ctx, request); err != nil {
		return nil, err
	}
	server := repofiles.Options{Token: request.Token, Warn: p.note, Dir: func() (string, error) { return p.folder.Dir("includes") }}
	if p.event.ServerURL != noServer {
		server.ServerURL = p.event.ServerURL
	}
	name, _ := filepath.Rel(root, path)
	if !filepath.IsLocal(name) {
		name = path
	}
	p.pipeline, err = pipeline.Load(ctx, pipeline.Source{
		Name: filepath.ToSlash(name), File: file, Server: repofiles.New(server), Repository: newRepository(ctx, p.tree, p.event.Commit.BaseSHA),
	}, p.event)
	if err != nil {
		return nil, err
	}
	p.Notes = append(p.Notes, p.pipeline.Notes...)
	if p.selection, err = p.pipeline.Select(request.Jobs); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Project) note(text string) {
	if !slices.Contains(p.Notes, text) {
		p.Notes = append(p.Notes, text)
	}
}

func (p *Project) describe(ctx context.Context, request Request) (pipeline.Event, error) {
	event := pipeline.Event{
		PipelineID:    newID(),
		Time:          time.Now(),
		Source:        cmp.Or(request.Source, "push"),
		Tag:           request.Tag,
		DefaultBranch: cmp.Or(request.Variables.Get("CI_DEFAULT_BRANCH"), p.tree.DefaultBranch(ctx)),
		Commit:        p.tree.Head(ctx),
		User:          p.tree.User(ctx),
		Variables:     request.Variables,
		Inputs:        request.Inputs,
	}
	if event.Tag == "" {
		event.Branch = cmp.Or(request.Branch, p.tree.Branch(ctx))
	}
	server, project, ok := p.tree.Origin(ctx)
	if !ok {
		server, project = noServer, "local/"+store.FileNames([]string{filepath.Base(p.tree.Root)})[0]
	}
	event.ServerURL = strings.TrimRight(cmp.Or(request.Variables.Get("CI_SERVER_URL"), server), "/")
	event.ProjectPath = cmp.Or(request.Variables.Get("CI_PROJECT_PATH"), project)

	var err error
	event.Commit.BaseSHA, err = p.base(ctx, event)
	return event, err
}

// base is the commit that the event's changes count from. It is "" where GitLab
// takes every file as changed: for a tag, a new branch, and events that are no push.
func (p *Project) base(ctx context.Context, event pipeline.Event) (string, error) {
	if event.Source == pipeline.MergeRequest {
		return p.tree.Fork(ctx, event.DefaultBranch), nil
	}
	if event.Source != "push" || event.Tag != "" {
		return "", nil
	}
	pushed := p.tree.Fork(ctx, "refs/remotes/origin/"+event.Branch)
	if pushed == "" {
		return "", nil
	}
	changed, err := p.tree.ChangedSince(ctx, pushed)
	if len(changed) == 0 {
		// With nothing to push, act as the push of the last commit did.
		return p.tree.Resolve(ctx, "HEAD^"), err
	}
	return pushed, err
}

// newID is random, so that two people's runs in one namespace share none. It is far
// above GitLab's own ids, and still exact as a JSON number.
func newID() int64 {
	const least = 100_000_000_000_000
	return least + rand.Int64N(9*least)
}
