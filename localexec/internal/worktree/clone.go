package worktree

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	// originDir stands in for the server. It holds refs, and borrows the checkout's objects.
	originDir = ".git/origin.git"
	// packDir is the only folder of objects that is sent.
	packDir = ".git/objects/pack"
	// recentBranches bounds what other branches add to a shallow history.
	recentBranches = "50"
)

// History says what the .git of the sources holds.
type History struct {
	// Depth is in commits; 0 means all, with all of origin's branches and all tags.
	Depth int
	// WholeOrigin lets a job fetch all of the history, whatever the Depth.
	WholeOrigin bool
	// Either Branch or Tag is the ref that the push moves.
	Branch, Tag   string
	DefaultBranch string
	// Base is the commit that the event's changes count from, if any.
	Base      string
	OriginURL string
}

// ref is a branch or a tag. The object of an annotated tag is not its commit.
type ref struct{ object, commit string }

// originRefs lists the server's refs as they will be after the push.
func (t *Tree) originRefs(ctx context.Context, history History) map[string]ref {
	refs := map[string]ref{}
	const format = "--format=%(refname) %(objectname) %(*objectname)"
	for line := range strings.Lines(t.ask(ctx, "for-each-ref", format, "refs/remotes/origin", "refs/tags")) {
		fields := strings.Fields(line)
		branch, isBranch := strings.CutPrefix(fields[0], "refs/remotes/origin/")
		switch target := (ref{fields[1], fields[len(fields)-1]}); {
		case !isBranch:
			refs[fields[0]] = target
		case branch != "HEAD":
			refs["refs/heads/"+branch] = target
		}
	}
	if sha := t.Resolve(ctx, "refs/remotes/origin/"+history.DefaultBranch, "refs/heads/"+history.DefaultBranch); sha != "" {
		refs["refs/heads/"+history.DefaultBranch] = ref{sha, sha}
	}
	if pushed := history.pushed(); refs[pushed].commit != t.head {
		refs[pushed] = ref{t.head, t.head}
	}
	return refs
}

func (h History) pushed() string {
	if h.Tag != "" {
		return "refs/tags/" + h.Tag
	}
	return "refs/heads/" + h.Branch
}

// cut is a shallow history: its commits, and those of them whose parents it lacks.
type cut struct {
	commits map[string]bool
	shallow []string
}

// cutAt follows the parents of the tips, a generation at a time. With no depth, it cuts nothing.
func (t *Tree) cutAt(ctx context.Context, depth int, tips ...string) (cut, error) {
	if depth == 0 {
		return cut{}, nil
	}
	c, parents := cut{commits: map[string]bool{}}, map[string][]string{}
	for ; depth > 0 && len(tips) > 0; depth-- {
		if err := t.learnParents(ctx, parents, tips); err != nil {
			return c, err
		}
		var next []string
		for _, commit := range tips {
			if !c.has(commit) {
				c.commits[commit], next = true, append(next, parents[commit]...)
			}
		}
		tips = slices.DeleteFunc(next, c.has)
	}
	for commit := range c.commits {
		if slices.ContainsFunc(parents[commit], func(parent string) bool { return !c.has(parent) }) {
			c.shallow = append(c.shallow, commit)
		}
	}
	return c, nil
}

// learnParents reads ahead, so that most generations start no git.
func (t *Tree) learnParents(ctx context.Context, parents map[string][]string, commits []string) error {
	for _, extent := range []string{"--max-count=200", "--no-walk"} {
		unknown := slices.DeleteFunc(slices.Clone(commits), func(commit string) bool { return parents[commit] != nil })
		if len(unknown) == 0 {
			break
		}
		lines, err := t.git.feed(ctx, joined(unknown, "\n"), "rev-list", extent, "--parents", "--stdin")
		if err != nil {
			return err
		}
		for line := range strings.Lines(lines) {
			fields := strings.Fields(line)
			parents[fields[0]] = fields[1:]
		}
	}
	return nil
}

func (c cut) has(commit string) bool { return c.commits == nil || c.commits[commit] }

// servedCut is what a job can fetch: the newest commits of the recent branches, and
// the default branch back to where the job's own commit parts from it.
func (t *Tree) servedCut(ctx context.Context, history History, defaultTip string) (cut, error) {
	if history.WholeOrigin || history.Depth == 0 {
		return cut{}, nil
	}
	tips := []string{t.head, history.Base, defaultTip,
		t.ask(ctx, "for-each-ref", "--sort=-committerdate", "--count="+recentBranches, "--format=%(objectname)", "refs/remotes/origin")}
	if defaultTip != "" {
		tips = append(tips, t.ask(ctx, "rev-list", defaultTip, "^"+t.head))
	}
	return t.cutAt(ctx, history.Depth, strings.Fields(strings.Join(tips, " "))...)
}

// makeHistory turns scratch into a clone that needs no other repository. The user's own
// .git is not sent, as it holds hooks, stashes and credentials.
func (t *Tree) makeHistory(ctx context.Context, history History) error {
	refs := t.originRefs(ctx, history)
	own, err := t.cutAt(ctx, history.Depth, t.head)
	if err != nil {
		return err
	}
	served, err := t.servedCut(ctx, history, refs["refs/heads/"+history.DefaultBranch].commit)
	if err != nil {
		return err
	}
	maps.DeleteFunc(refs, func(_ string, r ref) bool { return !served.has(r.commit) })

	// A shallow job has, as from GitLab, the pushed ref and the tags of its own commits.
	fetched := map[string]ref{}
	for name, r := range refs {
		if branch, isBranch := strings.CutPrefix(name, "refs/heads/"); !isBranch && own.has(r.commit) {
			fetched[name] = r
		} else if isBranch && (history.Depth == 0 || name == history.pushed()) {
			fetched["refs/remotes/origin/"+branch] = r
		}
	}
	if err := t.initialize(ctx, originDir); err != nil {
		return err
	}
	origin, clone := isolated(filepath.Join(t.scratch, originDir)).with("GIT_DIR=."), isolated(t.scratch)
	if err := borrowObjects(filepath.Join(origin.dir, "objects"), "../../objects"); err != nil {
		return err
	}
	if err := clone.runEach(ctx, cloneSettings(history, t.head)...); err != nil {
		return err
	}
	if _, err := origin.run(ctx, "symbolic-ref", "HEAD", "refs/heads/"+history.DefaultBranch); err != nil {
		return err
	}
	// Git refuses to fetch a ref whose history ends at a commit that the clone does not list as shallow.
	known := cut{served.commits, slices.Concat(own.shallow, served.shallow)}
	if err := errors.Join(t.writeRefs(ctx, originDir, refs, served), t.writeRefs(ctx, ".git", fetched, known)); err != nil {
		return err
	}
	return t.ownObjects(ctx, origin, history.Base)
}

func cloneSettings(history History, head string) [][]string {
	return [][]string{
		{"config", "core.logAllRefUpdates", "false"},
		// In the pod, the files have the index's times and sizes, and nothing else of it.
		{"config", "core.checkStat", "minimal"},
		{"config", "core.trustCtime", "false"},
		{"remote", "add", "--", "origin", history.OriginURL},
		{"config", "url." + originDir + ".insteadOf", history.OriginURL},
		// A push must not seem to have worked.
		{"config", "url." + history.OriginURL + ".pushInsteadOf", history.OriginURL},
		// The job's user may not own the files.
		{"config", "remote.origin.uploadPack", "git -c 'safe.directory=*' upload-pack"},
		{"update-ref", "--no-deref", "HEAD", head},
	}
}

// writeRefs also records where the history ends: at the cut, and where the user's does.
func (t *Tree) writeRefs(ctx context.Context, gitDir string, refs map[string]ref, c cut) error {
	inherited, err := os.ReadFile(t.gitPath(ctx, "shallow"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	shallow := slices.DeleteFunc(append(strings.Fields(string(inherited)), c.shallow...), func(sha string) bool { return !c.has(sha) })
	if slices.Sort(shallow); len(shallow) > 0 {
		if err := os.WriteFile(filepath.Join(t.scratch, gitDir, "shallow"), []byte(joined(slices.Compact(shallow), "\n")), 0o600); err != nil {
			return err
		}
	}
	var updates strings.Builder
	for name, r := range refs {
		updates.WriteString("update " + name + "\x00" + r.object + "\x00\x00")
	}
	repository := isolated(t.scratch).with("GIT_DIR=" + gitDir)
	if _, err := repository.feed(ctx, updates.String(), "update-ref", "-z", "--stdin"); err != nil {
		return err
	}
	_, err = repository.run(ctx, "pack-refs", "--all")
	return err
}

// ownObjects packs what origin's refs reach, less what a partial clone lacks, into packDir.
func (t *Tree) ownObjects(ctx context.Context, origin git, base string) error {
	list, err := os.CreateTemp(filepath.Join(t.scratch, ".git", "objects"), "list-")
	if err != nil {
		return err
	}
	defer list.Close()
	if err := origin.stream(ctx, strings.NewReader(base+"\n"), list, "rev-list", "--objects", "--all", "--missing=allow-any", "--stdin"); err != nil {
		return err
	}
	if _, err := list.Seek(0, io.SeekStart); err != nil {
		return err
	}
	return isolated(t.scratch).stream(ctx, list, io.Discard, "pack-objects", "--quiet", "--delta-base-offset", packDir+"/pack")
}
