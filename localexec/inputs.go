package localexec

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"

	"github.com/podrunner/gitlab-runner/localexec/internal/store"
	"github.com/podrunner/gitlab-runner/localexec/pipeline"
)

// takeKept lets the files of their last runs stand in for the jobs that --skip and --no-needs leave out.
func (r *run) takeKept(s pipeline.Selection, parent *task, noNeeds bool) error {
	if !noNeeds && len(s.Skipped) == 0 {
		return nil
	}
	settled := map[*pipeline.Job]bool{}
	for _, j := range s.Jobs {
		settled[j] = !s.Skipped[j]
	}
	for _, j := range s.Jobs {
		for _, input := range j.Inputs() {
			if s.Skipped[j] || settled[input] || !noNeeds && !s.Skipped[input] || !j.SharesPipeline(input) {
				continue
			}
			settled[input] = true
			switch name, err := r.takeKeptOf(input, parent); {
			case err == nil:
				fmt.Fprintf(r.view, "Using what the last run of %s left.\n", name)
			case !errors.Is(err, fs.ErrNotExist):
				return err
			case !s.Skipped[input] && input.When != pipeline.OnFailure:
				return fmt.Errorf("%s needs the artifacts of %s, which has no successful run here yet: run it once, or pass --skip %[2]q to go without", parent.nameOf(j), name)
			}
		}
	}
	return nil
}

func (r *run) takeKeptOf(j *pipeline.Job, parent *task) (name string, err error) {
	name = parent.nameOf(j)
	fileName, err := r.folder.FileName(name)
	if err != nil {
		return name, err
	}
	files, err := r.folder.Kept(newID(), name, fileName)
	if err == nil {
		r.setFiles(j, files)
	}
	return name, err
}

// filesOf gives the files of those jobs that have run.
func (r *run) filesOf(jobs []*pipeline.Job) (list []*store.JobFiles) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, j := range jobs {
		if files, ran := r.jobFiles[j]; ran {
			list = append(list, files)
		}
	}
	return list
}

// setFiles takes the place of those of the job's last attempt.
func (r *run) setFiles(j *pipeline.Job, files *store.JobFiles) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.jobFiles[j].Close()
	r.jobFiles[j] = files
}

// gatherInputs gives the job the artifacts of other projects that the user has supplied,
// and writes to its log what it runs without. Close the files.
func (r *run) gatherInputs(t *task, log io.Writer) (supplied []*store.JobFiles) {
	absent := t.Absent()
	for _, name := range t.Foreign {
		dir := path.Join(store.Supplied, store.Stem(name))
		switch files, err := r.folder.FromFolder(newID(), name, dir); {
		case err == nil:
			supplied = append(supplied, files)
		case errors.Is(err, fs.ErrNotExist):
			absent = append(absent, fmt.Sprintf("the artifacts of %s are absent, as only GitLab has them: put them in %s", name, shortPath(r.folder.Path(dir))))
		default:
			absent = append(absent, fmt.Sprintf("the artifacts of %s are absent: %v", name, err))
		}
	}
	for _, input := range t.Inputs() {
		if len(r.filesOf([]*pipeline.Job{input})) == 0 {
			absent = append(absent, "the artifacts of "+input.Name+" are absent, as it has not run")
		}
	}
	if strategy := t.Variable("GIT_SUBMODULE_STRATEGY"); len(r.tree.AbsentSubmodules) > 0 && strategy != "" && strategy != "none" {
		absent = append(absent, "these submodules are absent, as they are not checked out: "+some(r.tree.AbsentSubmodules)+"; run git submodule update --init --recursive")
	}
	// The sources were packed before the jobs of a child pipeline were known.
	if deepened(r.sent, t.Job) != r.sent {
		absent = append(absent, "some of the history that the job asks for is absent: pass --var GIT_DEPTH=0")
	}
	for _, note := range absent {
		fmt.Fprintf(log, "WARNING: %s\n", note)
	}
	return supplied
}
