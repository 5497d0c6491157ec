package store

import (
	"archive/zip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
)

// SourcesPath is where a JobFiles serves the sources.
const SourcesPath = "/sources.tar.gz"

const (
	maxArchiveSize = 4 << 30
	// mainArchive is the kind of artifact that later jobs get. All others are reports.
	mainArchive = "archive"
)

// JobFiles holds the files of one attempt at a job: those that it gets, and those that it leaves.
type JobFiles struct {
	folder  *Folder
	id      int64
	name    string
	sources *Blob
	inputs  []*JobFiles

	mu               sync.Mutex
	archives         map[string]*Blob
	dotenv           job.Variables
	warning, refusal string
}

// NewJobFiles is for a job that gets the sources, and what the inputs' jobs left.
func (f *Folder) NewJobFiles(id int64, name string, sources *Blob, inputs []*JobFiles) *JobFiles {
	return &JobFiles{folder: f, id: id, name: name, sources: sources, inputs: inputs, archives: map[string]*Blob{}}
}

// Inherited returns what the job gets of the earlier ones. The token is its own.
func (j *JobFiles) Inherited(token string) (dependencies []job.Dependency, dotenv job.Variables) {
	for _, input := range j.inputs {
		archive, variables := input.outputs()
		dotenv = append(dotenv, variables...)
		if archive != nil {
			file := &job.ArtifactFile{Name: "artifacts.zip", Size: archive.size}
			dependencies = append(dependencies, job.Dependency{ID: input.id, Name: input.name, Token: token, File: file})
		}
	}
	return dependencies, dotenv
}

func (j *JobFiles) outputs() (*Blob, job.Variables) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.archives[mainArchive], j.dotenv
}

// Remarks says what GitLab may refuse of the job's uploads, and why one was refused here.
func (j *JobFiles) Remarks() (warning, refusal string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.warning, j.refusal
}

// Open opens a file of the job's artifacts.
func (j *JobFiles) Open(name string) (io.ReadCloser, error) {
	blob, _ := j.outputs()
	if blob != nil {
		archive, err := zip.NewReader(blob.reader(), blob.size)
		if err != nil {
			return nil, err
		}
		if file, err := archive.Open(name); err == nil {
			return file, nil
		}
	}
	return nil, errors.New("the job left no such file: list it under its artifacts:paths")
}

// Close frees what the job left. A nil JobFiles is closed already.
func (j *JobFiles) Close() {
	if j == nil {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, archive := range j.archives {
		archive.Close()
	}
}

// Register adds the routes that the job's pod calls. Only that pod reaches them, so no token is checked.
func (j *JobFiles) Register(mux *http.ServeMux) {
	mux.HandleFunc("GET "+SourcesPath, func(w http.ResponseWriter, r *http.Request) { serve(w, r, j.sources) })
	mux.HandleFunc("GET /api/v4/jobs/{id}/artifacts", j.download)
	mux.HandleFunc(fmt.Sprintf("POST /api/v4/jobs/%d/artifacts", j.id), j.upload)
}

func serve(w http.ResponseWriter, r *http.Request, blob *Blob) {
	if blob == nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	http.ServeContent(w, r, "", time.Time{}, blob.reader())
}

func (j *JobFiles) download(w http.ResponseWriter, r *http.Request) {
	var archive *Blob
	for _, input := range j.inputs {
		if strconv.FormatInt(input.id, 10) == r.PathValue("id") {
			archive, _ = input.outputs()
		}
	}
	serve(w, r, archive)
}

func (j *JobFiles) upload(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, maxArchiveSize)
	err := j.receive(r)
	if err == nil {
		w.WriteHeader(http.StatusCreated)
		return
	}
	// The status is not 400, because the pod would try again after that.
	status := http.StatusUnprocessableEntity
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		status, err = http.StatusRequestEntityTooLarge, fmt.Errorf("the artifacts are larger than %d GiB: narrow artifacts:paths", maxArchiveSize>>30)
	}
	j.mu.Lock()
	j.refusal = err.Error()
	j.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]string{"message": err.Error()})
}

func (j *JobFiles) receive(r *http.Request) error {
	parts, err := r.MultipartReader()
	if err != nil {
		return err
	}
	file, err := parts.NextPart()
	if err != nil {
		return err
	}
	blob, err := j.folder.NewBlob(func(w io.Writer) error {
		_, err := io.Copy(w, file)
		return err
	})
	if err != nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	kind := r.URL.Query().Get("artifact_type")
	if kind != "dotenv" {
		j.archives[kind].Close()
		j.archives[kind] = blob
		return nil
	}
	defer blob.Close()
	if j.dotenv, err = readDotenv(blob.reader()); err == nil {
		j.warning = dotenvWarning(j.dotenv, blob.size)
	}
	return err
}
