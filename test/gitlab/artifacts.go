package gitlab

import (
	"archive/zip"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
)

// Artifact is an uploaded file.
type Artifact struct {
	Name, Format, ExpireIn string
	Data                   []byte
}

// Artifact returns the job's artifact of a type, such as "archive" or "junit". It has no Data if there is none.
func (j *Job) Artifact(kind string) Artifact {
	defer j.lock()()
	return j.artifacts[kind]
}

// SetArchive gives the job an archive without an upload.
func (j *Job) SetArchive(data []byte) {
	defer j.lock()()
	j.artifacts["archive"] = Artifact{Name: "artifacts.zip", Format: "zip", Data: data}
}

// AsDependency describes the job to a later one, which downloads under its own token.
func (j *Job) AsDependency(dependent *job.Payload) job.Dependency {
	dependency := job.Dependency{ID: j.ID, Name: j.payload.Info.Name, Token: dependent.Token}
	if archive := j.Artifact("archive"); archive.Data != nil {
		dependency.File = &job.ArtifactFile{Name: archive.Name, Size: int64(len(archive.Data))}
	}
	return dependency
}

func (s *Server) uploadArtifact(r *http.Request, body []byte) reply {
	return s.asJob(r, jobToken(r), "updates and artifacts", func(j *Job) reply {
		query := r.URL.Query()
		kind := cmp.Or(query.Get("artifact_type"), "archive")
		upload := Artifact{Format: cmp.Or(query.Get("artifact_format"), "zip"), ExpireIn: query.Get("expire_in")}
		if err := upload.read(r.Header.Get("Content-Type"), body); err != nil {
			return s.badRequest(r, err.Error())
		}
		if err := upload.check(kind); err != nil {
			return s.badRequest(r, fmt.Sprintf("the %s artifact is no good as %s: %v", kind, upload.Format, err))
		}
		if stored, ok := j.artifacts[kind]; ok && !bytes.Equal(stored.Data, upload.Data) {
			// This is no breach: files can change between a try whose answer was lost and the next.
			return refusal(http.StatusBadRequest, "Bad request - another artifact of the same type already exists")
		}
		j.artifacts[kind] = upload
		return reply{status: http.StatusCreated, body: map[string]int64{"id": j.ID}}
	})
}

func (a *Artifact) read(contentType string, body []byte) error {
	_, parameters, err := mime.ParseMediaType(contentType)
	if err != nil {
		return err
	}
	form := multipart.NewReader(bytes.NewReader(body), parameters["boundary"])
	part, err := form.NextPart()
	if err != nil {
		return err
	}
	if a.Name = part.FileName(); part.FormName() != "file" || a.Name == "" {
		return fmt.Errorf("the form has %q in place of a file named file", part.FormName())
	}
	if a.Data, err = io.ReadAll(part); err != nil {
		return err
	}
	if _, err := form.NextPart(); !errors.Is(err, io.EOF) {
		return errors.New("the form must end after its file: parameters belong in the query")
	}
	return nil
}

func (a *Artifact) check(kind string) (err error) {
	if a.Format != formatOf(kind) {
		return fmt.Errorf("that type takes %s", formatOf(kind))
	}
	switch a.Format {
	case "zip":
		_, err = zip.NewReader(bytes.NewReader(a.Data), int64(len(a.Data)))
	case "gzip":
		var members *gzip.Reader
		if members, err = gzip.NewReader(bytes.NewReader(a.Data)); err == nil {
			_, err = io.Copy(io.Discard, members)
		}
	}
	return err
}

func formatOf(kind string) string {
	switch kind {
	case "archive", "lsif":
		return "zip"
	case "junit", "dotenv", "cobertura", "jacoco", "metrics", "cyclonedx", "annotations", "repository_xray",
		"metrics_referee", "network_referee", "cluster_applications":
		return "gzip"
	default:
		return "raw"
	}
}

func (s *Server) downloadArtifact(r *http.Request, _ []byte) reply {
	s.checkTokenHeader(r, "JOB-TOKEN", jobToken(r))
	if !s.isLiveToken(jobToken(r)) {
		return refusal(http.StatusUnauthorized, "Unauthorized")
	}
	j := s.jobAt(r)
	if j == nil || j.artifacts["archive"].Data == nil {
		return refusal(http.StatusNotFound, "Not Found")
	}
	if s.options.RedirectArtifacts && r.URL.Query().Get("direct_download") == "true" {
		return reply{status: http.StatusFound, header: map[string]string{"Location": fmt.Sprintf("%s/%d?X-Amz-Signature=standin", s.storageURL, j.ID)}}
	}
	return reply{status: http.StatusOK, body: j.artifacts["archive"].Data}
}

func (s *Server) isLiveToken(token string) bool {
	for _, j := range s.jobs {
		if j.Token == token && j.live() {
			return true
		}
	}
	return false
}

// Storage is the route of the object store that downloads are redirected to.
const Storage Route = "storage"

func (s *Server) serveStorage(w http.ResponseWriter, r *http.Request) {
	s.withFaults(Storage, http.HandlerFunc(s.serveObject)).ServeHTTP(w, r)
}

func (s *Server) serveObject(w http.ResponseWriter, r *http.Request) {
	id, _ := strconv.ParseInt(strings.TrimPrefix(r.URL.Path, "/"), 10, 64)
	s.mu.Lock()
	j := s.jobs[id]
	if jobToken(r) != "" || r.Header.Get("Authorization") != "" {
		s.breachf("a token was sent to object storage")
	}
	s.mu.Unlock()
	if j == nil {
		http.NotFound(w, r)
		return
	}
	http.ServeContent(w, r, "artifacts.zip", time.Time{}, bytes.NewReader(j.Artifact("archive").Data))
}
