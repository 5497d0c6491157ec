package cache

import (
	"encoding/json"
	"io"
	"os"
	"time"

	"github.com/podrunner/gitlab-runner/helpers/inputs"
	"github.com/podrunner/gitlab-runner/helpers/jobenv"
	"github.com/podrunner/gitlab-runner/helpers/workspace"
)

// version names the bytes of an archive in a store. Without a Tag it names none.
type version struct {
	Object, Tag string
	Modified    time.Time
}

func (v version) is(other version) bool {
	return v.Tag != "" && v.Tag == other.Tag && v.Object == other.Object
}

// kept is a cache in the job's workspace: its files, and a copy of its archive from which to repair
// them. Without a workspace its part is nil, and its methods do nothing.
type kept struct {
	jobenv.Job
	part    *workspace.Part
	version version
	// reused means that the store's version has turned out to be this one.
	reused bool
}

// claim is followed by part.Release.
func claim(j jobenv.Job, key string) *kept {
	k := &kept{Job: j, part: j.Workspace.Claim(workspace.Cache(key))}
	if k.part != nil && json.Unmarshal([]byte(k.part.Note()), &k.version) != nil {
		k.version = version{}
	}
	return k
}

func (k *kept) area() inputs.Area {
	if k.part == nil {
		return nil
	}
	return k.part
}

func (k *kept) forget() {
	if k.version = (version{}); k.part != nil {
		k.part.Forget()
	}
}

// replace is for a store that has another archive than the workspace.
func (k *kept) replace() {
	if k.part != nil && k.version.Tag != "" {
		k.Log.Printf("The cache has changed since the workspace got it")
		k.Workspace.Missed("a cache has changed")
	} else if k.part != nil {
		k.Workspace.Missed("it did not have a cache")
	}
	k.forget()
}

// reuse gives the archive of a version that is current. A volume's is read from there.
func (k *kept) reuse(found stored) (*os.File, error) {
	k.reused = true
	k.Log.Printf("The workspace has this very cache")
	if found.File != nil {
		return found.File, nil
	}
	return k.part.Attachment()
}

// keep has the workspace keep an archive, with Part.Keep or Part.KeepPacked.
func (k *kept) keep(how func(*workspace.Part, string, *io.SectionReader) error, v version, content *io.SectionReader) {
	if k.part == nil {
		return
	}
	if v.Tag == "" {
		k.Log.Printf("The workspace does not keep this cache, because the store gives it no ETag")
		return
	}
	note, err := json.Marshal(v)
	if err == nil {
		err = how(k.part, string(note), content)
	}
	if err != nil {
		k.Log.Warnf("The workspace does not keep this cache: %v", err)
	}
}
