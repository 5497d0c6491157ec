// Package localexec runs a whole pipeline from a working tree, with no GitLab. Its
// jobs take the same path to a pod as those that GitLab hands out.
package localexec

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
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
	// Variables are the pipeline's own. Secrets stand in for those of the project's settings.
	Variables, Secrets job.Variables
	Inputs             map[string]string
	// Home is the user's folder, if it is known.
	Home string
	// Token lets includes be read from private projects on TokenHost, which is gitlab.com if empty.
	Token, TokenHost string
	// Untracked adds the files that git neither tracks nor ignores.
	Untracked bool
	// SkipMissingIncludes goes on without the included files that no server gives.
	SkipMissingIncludes bool
	pipeline.Choice
}

// Project is a working tree, with the jobs that were asked for.
type Project struct {
	// Notes are for the user: what was passed over, and what came from kept copies.
	Notes []string

	tree *worktree.Tree
	// folder is nil until openFolder, so that a listing leaves nothing behind.
	folder    *store.Folder
	event     pipeline.Event
	pipeline  *pipeline.Pipeline
	selection pipeline.Selection
	noNeeds   bool
	noted     map[string]bool
}

// Open reads the pipeline. It needs no cluster. Close the Project.
func Open(ctx context.Context, request Request) (*Project, error) {
	root, path, err := locate(request.Dir, request.File)
	if err != nil {
		return nil, err
	}
	p := &Project{noNeeds: request.NoNeeds, noted: map[string]bool{}}
	if p.tree, err = worktree.Open(ctx, root, worktree.Options{Untracked: request.Untracked, Private: projectVariables}); err != nil {
		return nil, err
	}
	if err := p.load(ctx, request, path); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Close removes the temporary files.
func (p *Project) Close() {
	p.tree.Close()
	if p.folder != nil {
		p.folder.Close()
	}
}

func (p *Project) openFolder() (err error) {
	if p.folder == nil {
		p.folder, err = store.Open(filepath.Join(p.tree.Root, worktree.OwnDir))
	}
	return err
}

func (p *Project) load(ctx context.Context, request Request, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if p.event, err = p.describe(ctx, request); err != nil {
		return err
	}
	var private []string
	if p.event.Settings, private, err = p.readSettings(request); err != nil {
		return err
	}
	name, _ := filepath.Rel(p.tree.Root, path)
	if !filepath.IsLocal(name) {
		name = path
	}
	if leftOut := slices.DeleteFunc(slices.Clone(p.tree.LeftOut), func(other string) bool { return other == name }); len(leftOut) > 0 {
		p.note("Left out, as git does not track them: " + some(leftOut) + ". To send them, git add them or pass --untracked.")
	}
	p.pipeline, err = pipeline.Load(ctx, pipeline.Source{
		Name: filepath.ToSlash(name), File: file, Repository: newRepository(ctx, p.tree, p.event.Commit.BaseSHA),
		Server: p.newServer(ctx, request), PassOver: request.SkipMissingIncludes, Private: private, Named: request.names,
	}, p.event)
	if err != nil {
		return err
	}
	p.note(p.pipeline.Notes...)
	if jobs := request.Jobs; len(jobs) > 1 && slices.Contains(oldExecutors, jobs[0]) && !p.pipeline.Defines(jobs[0]) {
		return fmt.Errorf("exec takes no executor, as its jobs run on Kubernetes: type gitlab-runner exec %s", strings.Join(jobs[1:], " "))
	}
	p.selection, err = p.pipeline.Select(request.Choice)
	return err
}

// oldExecutors stood before the job's name in the exec that GitLab Runner had until 17.0.
var oldExecutors = []string{"docker", "shell", "kubernetes", "ssh", "custom", "docker-windows", "docker-ssh", "parallels", "virtualbox"}

func (p *Project) note(texts ...string) {
	for _, text := range texts {
		if !p.noted[text] {
			p.noted[text], p.Notes = true, append(p.Notes, text)
		}
	}
}

// some names the first few of a list of files.
func some(files []string) string {
	const mostNamed = 10
	var names []string
	for _, name := range files[:min(len(files), mostNamed)] {
		names = append(names, strconv.Quote(name))
	}
	if len(files) > mostNamed {
		names = append(names, fmt.Sprint("and ", len(files)-mostNamed, " more"))
	}
	return strings.Join(names, ", ")
}

func (p *Project) describe(ctx context.Context, request Request) (pipeline.Event, error) {
	given := slices.Concat(request.Secrets, request.Variables)
	event := pipeline.Event{
		PipelineID:    newID(),
		Time:          time.Now(),
		Source:        cmp.Or(request.Source, "push"),
		Tag:           request.Tag,
		DefaultBranch: cmp.Or(given.Get("CI_DEFAULT_BRANCH"), p.tree.DefaultBranch(ctx)),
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
		server, project = noServer, "local/"+store.Stem(filepath.Base(p.tree.Root))
	}
	event.ServerURL = strings.TrimRight(cmp.Or(given.Get("CI_SERVER_URL"), server), "/")
	event.ProjectPath = cmp.Or(given.Get("CI_PROJECT_PATH"), project)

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
