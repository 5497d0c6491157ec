package workspace

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

const (
	maxParts    = 18
	cachePrefix = "cache-"
)

// The parts of a job's sources.
const (
	Objects  = "objects"
	Checkout = "checkout"
)

// Cache names the part of a cache key.
func Cache(key string) string { return fmt.Sprintf("%s%x", cachePrefix, sha256.Sum256([]byte(key))) }

// loadParts has the parts that the last job used take their files from its folder, which is then removed.
func (w *Workspace) loadParts(left, project string) {
	entries, _ := os.ReadDir(w.own(partsDir)) // There are none after a doubt.
	for _, entry := range entries {
		p := &Part{w: w, name: entry.Name(), left: left, project: project}
		if readJSON(p.path(aboutFile), &p.about) != nil || p.attachmentStamp() != p.about.Attachment {
			p.Forget()
			continue
		}
		w.parts[p.name], p.unverified, p.lastJob = p, true, p.about.Job
	}
	for len(w.parts) > maxParts && w.dropOldest() {
		continue
	}
	parts := slices.SortedFunc(maps.Values(w.parts), keptLonger)
	w.trash.removeAfter(left, func() {
		var group errgroup.Group
		group.SetLimit(3)
		for _, p := range parts {
			group.Go(func() error {
				p.leaveLastJob()
				return nil
			})
		}
		_ = group.Wait()
	})
}

// keptLonger puts the sources first, and then the caches that were used last.
func keptLonger(a, b *Part) int {
	if a.isCache() != b.isCache() && a.isCache() {
		return 1
	} else if a.isCache() != b.isCache() {
		return -1
	}
	return cmp.Or(cmp.Compare(b.lastJob, a.lastJob), strings.Compare(b.name, a.name))
}

func (p *Part) isCache() bool { return strings.HasPrefix(p.name, cachePrefix) }

// Claim gives a part, which may be empty, to the caller alone until its Release.
// It gives nil if another has it, or if the job has no workspace to use.
func (w *Workspace) Claim(name string) *Part {
	if w == nil || w.bypassed {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	p := cmp.Or(w.parts[name], &Part{w: w, name: name})
	if p.claimed {
		return nil
	}
	w.parts[name], p.claimed, p.lastJob = p, true, w.state.Jobs
	return p
}

// Release lets the part be removed if the job needs its room. It may be called on nil.
func (p *Part) Release() {
	if p != nil {
		p.w.mu.Lock()
		defer p.w.mu.Unlock()
		p.claimed = false
	}
}

// dropOldest is false if no part is left whose removal would free any room.
func (w *Workspace) dropOldest() bool {
	w.mu.Lock()
	spare := slices.DeleteFunc(slices.Collect(maps.Values(w.parts)), func(p *Part) bool { return p.claimed || !p.isCache() && p.placed.Load() })
	if len(spare) == 0 {
		w.mu.Unlock()
		return false
	}
	oldest := slices.MaxFunc(spare, keptLonger)
	oldest.claimed = true
	w.mu.Unlock()

	oldest.Forget()
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.parts, oldest.name)
	return true
}

// Disregard runs a change of the owners or modes of the project's files, which leaves them of use to the next job.
func (w *Workspace) Disregard(change func()) {
	if w == nil {
		change()
		return
	}
	w.mu.Lock()
	parts := slices.Collect(maps.Values(w.parts))
	w.mu.Unlock()
	for _, p := range parts {
		p.revisePlaced(func(project folder, root *node) { check(project, root) })
	}
	change()
	for _, p := range parts {
		p.revisePlaced(func(project folder, root *node) { restamp(project, root, false) })
	}
}
