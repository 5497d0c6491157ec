package gitlab

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

func gitEnvironment(more ...string) []string {
	return append(more,
		"PATH="+os.Getenv("PATH"), "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=Test", "GIT_AUTHOR_EMAIL=test@example.com",
		"GIT_COMMITTER_NAME=Test", "GIT_COMMITTER_EMAIL=test@example.com",
		// GitLab serves any commit, and partial clones.
		"GIT_CONFIG_COUNT=4",
		"GIT_CONFIG_KEY_0=uploadpack.allowAnySHA1InWant", "GIT_CONFIG_VALUE_0=true",
		"GIT_CONFIG_KEY_1=uploadpack.allowFilter", "GIT_CONFIG_VALUE_1=true",
		// These save each commit a process and a wait for the disk.
		"GIT_CONFIG_KEY_2=maintenance.auto", "GIT_CONFIG_VALUE_2=false",
		"GIT_CONFIG_KEY_3=core.fsync", "GIT_CONFIG_VALUE_3=none")
}

func (s *Server) repositories() string {
	s.gitMu.Lock()
	defer s.gitMu.Unlock()
	if s.gitRoot == "" {
		root, err := os.MkdirTemp("", "gitlab-")
		must(err)
		s.gitRoot = root
	}
	return s.gitRoot
}

// Dir is the work tree of the repository that is served as /group/<project>.git.
func (s *Server) Dir(project string) string {
	dir := filepath.Join(s.repositories(), "group", project+".git")
	must(os.MkdirAll(dir, 0o755))
	return dir
}

// Git runs git in a project's Dir and returns its output. It panics if git fails.
func (s *Server) Git(project string, args ...string) string {
	var stderr bytes.Buffer
	git := exec.Command("git", args...)
	git.Dir, git.Env, git.Stderr = s.Dir(project), gitEnvironment(), &stderr
	output, err := git.Output()
	if err != nil {
		panic(fmt.Sprintf("git %s: %v: %s", strings.Join(args, " "), err, &stderr))
	}
	return strings.TrimSpace(string(output))
}

// Commit adds files to a project, which it makes if need be, and returns the commit's id.
func (s *Server) Commit(project string, files map[string]string) string {
	if !s.exists(project) {
		s.Git(project, "init", "--quiet", "--template=", "--initial-branch=main")
	}
	for name, text := range files {
		file := filepath.Join(s.Dir(project), name)
		must(os.MkdirAll(filepath.Dir(file), 0o755))
		must(os.WriteFile(file, []byte(text), 0o644))
		s.Git(project, "add", "--force", "--", name)
	}
	s.Git(project, "commit", "--quiet", "--allow-empty", "--message=Change")
	return s.Git(project, "rev-parse", "HEAD")
}

func (s *Server) exists(project string) bool {
	_, err := os.Stat(filepath.Join(s.Dir(project), ".git"))
	return err == nil
}

func (s *Server) head(project string) string {
	s.headMu.Lock()
	defer s.headMu.Unlock()
	if !s.exists(project) {
		return s.Commit(project, map[string]string{"README": "first\n"})
	}
	return s.Git(project, "rev-parse", "main")
}

func (s *Server) serveGit(w http.ResponseWriter, r *http.Request) {
	if !strings.HasSuffix(r.URL.Path, "/info/refs") && !strings.HasSuffix(r.URL.Path, "/git-upload-pack") {
		refusal(http.StatusNotFound, "Not Found").write(w)
		return
	}
	user, token, _ := r.BasicAuth()
	s.mu.Lock()
	admitted := user == "gitlab-ci-token" && s.isLiveToken(token)
	s.mu.Unlock()
	if !admitted {
		reply{status: http.StatusUnauthorized, header: map[string]string{"WWW-Authenticate": `Basic realm="GitLab"`}}.write(w)
		return
	}
	git, err := exec.LookPath("git")
	must(err)
	// CGI takes no chunked body.
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	backend := cgi.Handler{
		Path: git, Args: []string{"http-backend"}, Stderr: io.Discard,
		Env: gitEnvironment("GIT_PROJECT_ROOT="+s.repositories(), "GIT_HTTP_EXPORT_ALL=1"),
	}
	backend.ServeHTTP(w, r)
}
