package workspace

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/podrunner/gitlab-runner/common/atomicfile"
	"github.com/podrunner/gitlab-runner/helpers/archive"
)

// What a part's folder holds. A part without aboutFile is removed, so that goes first and comes last.
const (
	aboutFile      = "about"
	attachmentFile = "attachment"
	listingFile    = "listing"
	// filesDir is missing while the files are in a project folder.
	filesDir = "files"
)

// ErrNoRoom means that keeping something would take the room that the job's scripts may need.
var ErrNoRoom = errors.New("it has too little room to spare: raise the size of the runner's workspaces")

// Part is files that belong in the project folder, with their user's note and attachment, which no job's container can reach.
type Part struct {
	w    *Workspace
	name string
	// claimed and lastJob are guarded by w.mu.
	claimed bool
	lastJob int
	// placed means that the listing is of files in this job's project folder.
	placed atomic.Bool

	mu    sync.Mutex
	about about
	// unverified means that the files are as an earlier job left them: in filesDir, or else in project below left.
	unverified    bool
	left, project string
	complete      bool
}

type about struct {
	Note       string
	Attachment stamp
	// Job is the number of the last that used the part.
	Job int
	// Outdated means that the files are of an earlier attachment, and agree with this one only where it has them too.
	Outdated bool
}

func (p *Part) path(name string) string { return p.w.own(partsDir, p.name, name) }

func (p *Part) lock() (unlock func()) {
	p.mu.Lock()
	return p.mu.Unlock
}

// Note is empty for a part that holds nothing.
func (p *Part) Note() string {
	defer p.lock()()
	return p.about.Note
}

// Attachment opens what Keep was given.
func (p *Part) Attachment() (*os.File, error) { return os.Open(p.path(attachmentFile)) }

func (p *Part) attachmentStamp() stamp { return workingFolder.stamp(p.path(attachmentFile)) }

// Keep sets the note and the attachment, for the files that the part has or is about to get.
func (p *Part) Keep(note string, attachment *io.SectionReader) error {
	defer p.lock()()
	return p.keep(about{Note: note}, attachment)
}

// KeepPacked is Keep for an archive that was packed from the project folder. Its entries have the content of those of
// the part's files that turn out to be unchanged.
func (p *Part) KeepPacked(note string, attachment *io.SectionReader) error {
	defer p.lock()()
	if !p.placed.Load() {
		p.clear()
	}
	return p.keep(about{Note: note, Outdated: true}, attachment)
}

func (p *Part) keep(a about, attachment *io.SectionReader) error {
	p.about = about{}
	if err := errors.Join(os.RemoveAll(p.path(aboutFile)), os.RemoveAll(p.path(attachmentFile)), os.MkdirAll(p.path(""), 0o700)); err != nil {
		return err
	}
	if p.isCache() && !p.w.space().roomy(uint64(attachment.Size())) {
		return ErrNoRoom
	}
	err := atomicfile.Write(p.path(attachmentFile), 0o600, func(file *os.File) error {
		_, err := io.CopyBuffer(struct{ io.Writer }{file}, io.NewSectionReader(attachment, 0, attachment.Size()), make([]byte, 256<<10))
		return err
	})
	if err != nil {
		return err
	}
	a.Attachment = p.attachmentStamp()
	p.about = a
	return p.writeAbout()
}

func (p *Part) writeAbout() error {
	if p.about.Note == "" {
		return nil
	}
	p.about.Job = p.w.state.Jobs
	return writeJSON(p.path(aboutFile), p.about)
}

// Forget empties the part. Files that are in the project folder stay there.
func (p *Part) Forget() {
	defer p.lock()()
	_ = os.Remove(p.path(aboutFile)) // If this or the next fails, so does the next Keep.
	p.clear()
	_ = p.w.trash.add(p.path(""))
	p.about = about{}
}

// Clear empties the part but for its note and its attachment.
func (p *Part) Clear() {
	defer p.lock()()
	p.clear()
}

func (p *Part) clear() {
	_ = os.Remove(p.path(listingFile))
	_ = p.w.trash.add(p.path(filesDir)) // Stage refuses a folder that has stayed.
	p.unverified, p.complete = false, false
	p.placed.Store(false)
}

// reserve waits until there is memory for a listing of that many files. Its caller holds no other reservation.
func (p *Part) reserve(files int) (release func()) {
	weight := int64(min(files, p.w.maxListed))
	_ = p.w.listed.Acquire(context.Background(), weight) // Only a context's end fails it.
	return func() { p.w.listed.Release(weight) }
}

// listedFiles estimates from the size of the listing, in which a file takes this many bytes and its name.
func (p *Part) listedFiles() int {
	const bytesEach = 36
	return int(workingFolder.stamp(p.path(listingFile)).Size / bytesEach)
}

func (p *Part) readListing() (*node, error) {
	data, err := os.ReadFile(p.path(listingFile))
	if err != nil {
		return nil, err
	}
	return decode(data, p.w.maxListed)
}

// writeListing returns once a change of any file would give it another stamp: the volume's clock moves in steps.
func (p *Part) writeListing(root *node) error {
	if err := os.MkdirAll(p.path(""), 0o700); err != nil {
		return err
	}
	path := p.path(listingFile)
	// A file that is renamed over another is written to the disk at once.
	if err := errors.Join(os.RemoveAll(path), os.WriteFile(path, root.encode(), 0o600)); err != nil {
		return err
	}
	for written, began := workingFolder.stamp(path), time.Now(); time.Since(began) < 3*time.Second; time.Sleep(time.Millisecond) {
		if os.Chmod(path, 0o600) == nil && workingFolder.stamp(path).Changed > written.Changed {
			return nil
		}
	}
	return errors.Join(errors.New("the volume does not keep the times at which files change"), os.Remove(path))
}

// leaveLastJob verifies a part whose files are in the last job's folder. Others can wait until they are needed.
func (p *Part) leaveLastJob() {
	defer p.lock()()
	if _, err := os.Lstat(p.path(filesDir)); err != nil {
		p.verify()
	}
}

// verify leaves in filesDir only files that are as they were listed.
func (p *Part) verify() {
	if !p.unverified {
		return
	}
	p.unverified = false
	defer p.reserve(p.listedFiles())()
	root, err := p.readListing()
	if err != nil {
		p.clear()
		return
	}
	source, below := p.left, p.project
	if aside := p.w.trash.newName(); os.Rename(p.path(filesDir), aside) == nil {
		source, below = aside, ""
		defer p.w.trash.removeAfter(aside, func() {})
	}
	if os.Mkdir(p.path(filesDir), 0o700) != nil {
		p.clear()
		return
	}
	from, to := openFolder(source, below), openFolder(p.path(filesDir), "")
	defer from.close()
	defer to.close()
	if p.complete = rescue(from, to, root); p.writeListing(root) != nil {
		p.clear()
	}
}

// Verified reports whether the part has files that Place can move, and whether those are all that it had.
func (p *Part) Verified() (some, all bool) {
	defer p.lock()()
	p.verify()
	_, err := os.Lstat(p.path(filesDir))
	return err == nil, p.complete
}

// Stage makes the part's files those of an archive, which is or will be its attachment. It writes only those that are missing.
func (p *Part) Stage(ctx context.Context, content *io.SectionReader, options archive.ExtractOptions) (archive.Staged, error) {
	defer p.lock()()
	p.verify()
	if p.complete && !p.about.Outdated {
		return p.asStaged()
	}
	if _, err := os.Lstat(p.path(listingFile)); err != nil || p.placed.Load() {
		if p.clear(); !errors.Is(unix.Access(p.path(filesDir), unix.F_OK), unix.ENOENT) {
			return archive.Staged{}, errors.New("files of unknown content are in the way")
		}
	}
	staged, err := archive.Stage(ctx, p.path(filesDir), content, options)
	if err != nil {
		return staged, err
	}
	defer p.reserve(staged.Files + len(staged.Implied))()
	// Without a listing, the next job unpacks the attachment again.
	if p.list(p.path(filesDir), scanner{implied: staged.Implied}) == nil {
		p.complete, p.about.Outdated = true, false
	}
	return staged, nil
}

func (p *Part) asStaged() (archive.Staged, error) {
	defer p.reserve(p.listedFiles())()
	root, err := p.readListing()
	if err != nil {
		return archive.Staged{}, err
	}
	staged := archive.Staged{Implied: map[string]bool{}}
	root.walk("", func(prefix string, n *node) {
		if !n.isFolder() {
			staged.Files++
		} else if n.implied {
			staged.Implied[prefix+n.name] = true
		}
	})
	return staged, nil
}

func (p *Part) list(dir string, s scanner) error {
	if err := os.RemoveAll(p.path(listingFile)); err != nil {
		return err
	}
	f, root := openFolder(dir, ""), &node{}
	defer f.close()
	s.allowed = p.w.maxListed
	if err := s.scan(f, "", root); err != nil {
		return err
	}
	return p.writeListing(root)
}

// Place moves the part's files into the project, as archive.Place does.
func (p *Part) Place(staged archive.Staged, protect archive.Protect) (archive.Extraction, error) {
	defer p.lock()()
	return p.place(staged, protect)
}

// PlaceVerified is Place for the files that Verified has told of.
func (p *Part) PlaceVerified() error {
	defer p.lock()()
	staged, err := p.asStaged()
	if err == nil {
		_, err = p.place(staged, nil)
	}
	return err
}

func (p *Part) place(staged archive.Staged, protect archive.Protect) (archive.Extraction, error) {
	extraction, err := archive.Place(p.path(filesDir), staged, p.w.project(), protect)
	if err != nil {
		p.clear()
		return extraction, err
	}
	p.complete = false
	p.placed.Store(true)
	p.revise(func(project folder, root *node) { restamp(project, root, true) })
	// If either fails, the next job finds less than it could have.
	_, _ = p.w.trash.add(p.path(filesDir)), p.writeAbout()
	return extraction, nil
}

// Adopt makes the part of files that the helper has just written in the project folder.
func (p *Part) Adopt(choice Choice, note string, attachment *io.SectionReader) error {
	defer p.lock()()
	defer p.reserve(max(choice.Count, p.listedFiles()))()
	s := scanner{Choice: choice, sums: map[stamp]string{}}
	if choice.Hashed {
		if root, err := p.readListing(); err == nil {
			root.walk("", func(_ string, n *node) { s.sums[n.stamp] = n.sum })
		}
	}
	p.about = about{}
	if err := os.RemoveAll(p.path(aboutFile)); err != nil {
		return err
	}
	p.clear()
	if err := p.list(p.w.project(), s); err != nil {
		return err
	}
	p.placed.Store(true)
	return p.keep(about{Note: note}, attachment)
}

func (p *Part) revisePlaced(change func(project folder, root *node)) {
	defer p.lock()()
	if p.placed.Load() {
		p.revise(change)
	}
}

// revise leaves no listing if it fails.
func (p *Part) revise(change func(project folder, root *node)) {
	defer p.reserve(p.listedFiles())()
	root, err := p.readListing()
	if err == nil {
		project := openFolder(p.w.builds(), p.w.state.Project)
		defer project.close()
		change(project, root)
		err = p.writeListing(root)
	}
	if err != nil {
		_ = os.Remove(p.path(listingFile))
	}
}
