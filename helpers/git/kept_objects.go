//go:build linux

package git

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/podrunner/gitlab-runner/helpers/transfer"
	"github.com/podrunner/gitlab-runner/helpers/workspace"
)

const (
	// maxTips bounds the refs that are made for each fetch.
	maxTips = 1000
	// spareObjects is how many bytes the objects may grow by, beside doubling, before they are fetched anew.
	spareObjects = 64 << 20
)

// objectDirs are below the project folder. The helper's git keeps every fetch as a pack.
var objectDirs = []string{".git/objects/pack/", ".git/lfs/objects/"}

// objectsNote describes kept objects.
type objectsNote struct {
	// Origin is a hash of the repository's address, its format and the filter.
	Origin string
	// Tips are commits whose history is there, as far as Shallow, which is git's file of that name.
	Tips    []string
	Shallow string
	// Size is in bytes. Needed is the size after the last fetch that left no spare objects, or that went deeper than Depth.
	Size, Needed int64
	Depth        int
}

func (k *kept) origin() string {
	filters := slices.DeleteFunc(slices.Clone(k.fetchFlags), func(flag string) bool { return !strings.HasPrefix(flag, "--filter=") })
	return hash(fmt.Sprintln(k.Plan.Sources.Git.RepoURL, k.Plan.Sources.Git.ObjectFormat, k.filter, filters))
}

// whyNoObjects reads the note, and is empty if the objects serve.
func (k *kept) whyNoObjects() string {
	if json.Unmarshal([]byte(k.objects.Note()), &k.note) != nil {
		return "it has no repository yet"
	}
	switch _, all := k.objects.Verified(); {
	case k.note.Origin != k.origin():
		return "its repository has another address or filter"
	case !all:
		return "an earlier job changed or removed git's objects"
	case k.note.Size > 2*k.note.Needed+spareObjects, k.note.Size > k.note.Needed+k.note.Needed/10 && !k.Workspace.MakeRoom():
		return "too many of its git objects were of earlier commits"
	}
	return ""
}

// fetchRest fetches what the kept objects lack, and gives their size. The refs and the history are those of a new repository.
func (k *kept) fetchRest(ctx context.Context) (saved int64, err error) {
	gitFlags := slices.Concat(noMaintenance, []string{"-c", "fetch.unpackLimit=1"})
	if why := k.whyNoObjects(); why != "" {
		if !k.reused {
			k.missed(why)
		}
		k.objects.Forget()
		k.note = objectsNote{}
		return 0, k.fetch(ctx, gitFlags)
	}
	k.Log.Printf("The workspace has %s of the repository's objects.", transfer.Size(k.note.Size))
	if err := k.placeObjects(ctx); err != nil {
		return 0, err
	}
	// Git would fetch the tags of all the commits that it has, and deepen the history from each.
	var tags string
	var flags []string
	group, both := errgroup.WithContext(ctx)
	if !k.choosesTags {
		flags = []string{"--no-tags"}
		beside := *k.Sources
		beside.Log = k.Log.Fork()
		group.Go(func() (err error) {
			tags, err = beside.ask(both, "ls-remote", "--tags", "origin")
			return err
		})
	}
	group.Go(func() error { return k.fetch(both, gitFlags, flags...) })
	if err := group.Wait(); err != nil {
		return 0, err
	}
	if err := k.dropEarlierRefs(ctx, ".", nil); err != nil {
		return 0, err
	}
	if err := os.RemoveAll(filepath.Join(k.gitDir(), "refs", "podrunner")); err != nil {
		return 0, err
	}
	return k.note.Size, k.fitToHistory(ctx, gitFlags, parseTags(tags))
}

func (k *kept) shallow() string { return filepath.Join(k.gitDir(), "shallow") }

func (k *kept) placeObjects(ctx context.Context) error {
	k.reused = true
	if err := k.objects.PlaceVerified(); err != nil {
		return err
	}
	if err := k.writeShallow(k.note.Shallow); err != nil {
		return err
	}
	var refs strings.Builder
	for _, tip := range k.note.Tips {
		fmt.Fprintf(&refs, "update %s%s %[2]s\n", earlierRefs, tip)
	}
	return k.updateRefs(ctx, ".", refs.String())
}

func (k *kept) writeShallow(text string) error {
	if text == "" {
		return os.RemoveAll(k.shallow())
	}
	return replaceFile(k.shallow(), text)
}

// tag is one of the server's.
type tag struct{ ref, object, commit string }

// parseTags reads `git ls-remote --tags`, in which an annotated tag has a second line with its commit.
func parseTags(listing string) (tags []tag) {
	for line := range strings.Lines(listing) {
		object, ref, _ := strings.Cut(strings.TrimSpace(line), "\t")
		if last := len(tags) - 1; last >= 0 && ref == tags[last].ref+"^{}" {
			tags[last].commit = object
		} else if strings.HasPrefix(ref, "refs/tags/") && !strings.HasSuffix(ref, "^{}") {
			tags = append(tags, tag{ref, object, object})
		}
	}
	return tags
}

// fitToHistory leaves the shallow commits, and fetches the tags, that are in the history of the job's refs.
func (k *kept) fitToHistory(ctx context.Context, gitFlags []string, tags []tag) error {
	text, _ := readFile(k.shallow()) // A full history has none.
	shallow, history := strings.Fields(text), &lineSet{seen: map[string]bool{}}
	for _, commit := range shallow {
		history.seen[commit] = false
	}
	for _, tag := range tags {
		history.seen[tag.commit] = false
	}
	if len(history.seen) == 0 {
		return nil
	}
	if err := k.gitOnce(ctx, nil, history, []string{"rev-list", "--all"}); err != nil {
		return err
	}
	var ends, refspecs strings.Builder
	for _, commit := range shallow {
		if history.seen[commit] {
			ends.WriteString(commit + "\n")
		}
	}
	for _, tag := range tags {
		if history.seen[tag.commit] {
			fmt.Fprintf(&refspecs, "+%s:%s\n", tag.object, tag.ref)
		}
	}
	if err := k.writeShallow(ends.String()); err != nil || refspecs.Len() == 0 {
		return err
	}
	fetch := slices.Concat(gitFlags, []string{"fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--stdin", "origin"})
	return k.persist(ctx, func() error { return k.gitOnce(ctx, strings.NewReader(refspecs.String()), nil, fetch) })
}

// lineSet marks those of the lines in seen that are written to it.
type lineSet struct {
	seen map[string]bool
	line []byte
}

func (s *lineSet) Write(p []byte) (int, error) {
	for _, b := range p {
		if b != '\n' {
			s.line = append(s.line, b)
			continue
		}
		if _, wanted := s.seen[string(s.line)]; wanted {
			s.seen[string(s.line)] = true
		}
		s.line = s.line[:0]
	}
	return len(p), nil
}

func (k *kept) keepObjects(ctx context.Context) error {
	if err := k.joinPacks(ctx); err != nil {
		k.objects.Forget()
		return err
	}
	fetched, err := readFile(filepath.Join(k.gitDir(), "FETCH_HEAD"))
	if err != nil {
		return err
	}
	shallow, err := readFile(k.shallow())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	depth := k.Plan.Sources.Git.Depth
	note := objectsNote{Origin: k.origin(), Tips: tipsOf(fetched, k.choosesTags), Shallow: shallow, Needed: k.note.Needed, Depth: k.note.Depth}
	for _, dir := range objectDirs {
		note.Size += sizeBelow(filepath.Join(k.dir, dir))
	}
	if note.Needed == 0 || note.Depth > 0 && (depth <= 0 || depth > note.Depth) {
		note.Needed, note.Depth = note.Size, depth
	}
	text, err := json.Marshal(note)
	if err != nil {
		return err
	}
	takes := func(path string) bool {
		return slices.ContainsFunc(objectDirs, func(dir string) bool {
			return strings.HasPrefix(path, dir) || strings.HasSuffix(path, "/") && strings.HasPrefix(dir, path)
		})
	}
	return k.objects.Adopt(workspace.Choice{Takes: takes, Hashed: true}, string(text), transfer.Text(""))
}

// tipsOf reads FETCH_HEAD. Tags that only followed the other refs are in their history.
func tipsOf(fetched string, withTags bool) (tips []string) {
	for line := range strings.Lines(fetched) {
		object, rest, _ := strings.Cut(line, "\t")
		if (withTags || !strings.HasPrefix(rest, "not-for-merge\ttag ")) && len(tips) < maxTips {
			tips = append(tips, object)
		}
	}
	slices.Sort(tips)
	return slices.Compact(tips)
}

func sizeBelow(dir string) (size int64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			size += info.Size()
		}
		return err
	})
	return size
}
