package store

import (
	"archive/zip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

	"github.com/podrunner/gitlab-runner/common/job"
)

// result is kept for a job whose last run let the pipeline go on.
type result struct {
	Dotenv job.Variables `json:"dotenv"`
}

func resultPath(name string) string { return path.Join(results, name+".json") }

// Keep puts what the job left in place of what its last run did, under its FileName.
// If usable, Folder.Kept gives it to later runs.
func (j *JobFiles) Keep(name string, usable bool) (hasArtifacts, hasReports bool, err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	root, artifacts, reports := j.folder.root, path.Join(Artifacts, name), path.Join(Reports, name)
	if err := errors.Join(root.RemoveAll(resultPath(name)), root.RemoveAll(artifacts), root.RemoveAll(reports)); err != nil {
		return false, false, err
	}
	for kind, blob := range j.archives {
		dir := reports
		if kind == mainArchive {
			dir = artifacts
		}
		if err := j.folder.unpack(blob, dir); err != nil {
			return false, false, err
		}
		hasArtifacts, hasReports = hasArtifacts || dir == artifacts, hasReports || dir == reports
	}
	if usable {
		data, _ := json.Marshal(result{j.dotenv})
		err = root.WriteFile(resultPath(name), data, 0o600)
	}
	return hasArtifacts, hasReports, err
}

// Kept gives what an earlier run of a job left. If it left nothing usable, the error is fs.ErrNotExist.
func (f *Folder) Kept(id int64, job, name string) (*JobFiles, error) {
	data, err := f.root.ReadFile(resultPath(name))
	if err != nil {
		return nil, err
	}
	var last result
	if err := json.Unmarshal(data, &last); err != nil {
		return nil, fmt.Errorf("%s is damaged: run the job again", f.Path(resultPath(name)))
	}
	files, err := f.FromFolder(id, job, path.Join(Artifacts, name))
	if errors.Is(err, fs.ErrNotExist) {
		files, err = f.NewJobFiles(id, job, nil, nil), nil
	}
	if err == nil {
		files.dotenv = last.Dotenv
	}
	return files, err
}

// FromFolder takes a folder in this one for the artifacts of a job.
func (f *Folder) FromFolder(id int64, job, dir string) (*JobFiles, error) {
	root, err := f.root.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	files := f.NewJobFiles(id, job, nil, nil)
	files.archives[mainArchive], err = f.NewBlob(func(w io.Writer) error {
		archive := zip.NewWriter(w)
		return errors.Join(fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || name == "." {
				return err
			}
			return packOne(archive, root, name, entry)
		}), archive.Close())
	})
	return files, err
}

func packOne(archive *zip.Writer, root *os.Root, name string, entry fs.DirEntry) error {
	info, err := entry.Info()
	if err != nil {
		return err
	}
	header := &zip.FileHeader{Name: name, Modified: info.ModTime()}
	if header.SetMode(info.Mode()); info.IsDir() {
		header.Name += "/"
	}
	w, err := archive.CreateHeader(header)
	switch {
	case err != nil:
		return err
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := root.Readlink(name)
		if err == nil {
			_, err = io.WriteString(w, target)
		}
		return err
	case !info.Mode().IsRegular():
		return nil
	}
	file, err := root.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(w, file)
	return err
}
