package gitlab

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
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
	}
	if len(files) > 0 {
		s.Git(project, slices.AppendSeq([]string{"add", "--force", "--"}, maps.Keys(files))...)
	}
	s.Git(project, "commit", "--quiet", "--allow-empty", "--message=Change")
	return s.resolve(project, "HEAD")
}

// resolve reads a loose ref itself, which saves each commit and each job a process.
func (s *Server) resolve(project, ref string) string {
	content, err := os.ReadFile(filepath.Join(s.Dir(project), ".git", ref))
	if err != nil {
		return s.Git(project, "rev-parse", ref)
	}
	value, symbolic := strings.CutPrefix(strings.TrimSpace(string(content)), "ref: ")
	if symbolic {
		return s.resolve(project, value)
	}
	return value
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
	return s.resolve(project, "refs/heads/main")
}

// serveGit speaks git's smart HTTP protocol as Gitaly does, through `git upload-pack`.
func (s *Server) serveGit(w http.ResponseWriter, r *http.Request) {
	repository, advertise := strings.CutSuffix(r.URL.Path, "/info/refs")
	repository, upload := strings.CutSuffix(repository, "/git-upload-pack")
	if !advertise && !upload {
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
	dir := filepath.Join(s.repositories(), strings.TrimSuffix(repository, ".git")+".git")
	if _, err := os.Stat(filepath.Join(dir, ".git")); err != nil {
		refusal(http.StatusNotFound, "Not Found").write(w)
		return
	}
	if advertise && r.URL.Query().Get("service") != "git-upload-pack" {
		refusal(http.StatusForbidden, "Forbidden").write(w) // a job's token may not push
		return
	}
	uploadPack(w, r, dir, advertise)
}

func uploadPack(w http.ResponseWriter, r *http.Request, dir string, advertise bool) {
	body, err := io.Reader(r.Body), error(nil)
	if r.Header.Get("Content-Encoding") == "gzip" {
		if body, err = gzip.NewReader(body); err != nil {
			panic(http.ErrAbortHandler)
		}
	}
	// An answer that has begun closes the request's body.
	request, err := io.ReadAll(body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	protocol := r.Header.Get("Git-Protocol")
	git := exec.CommandContext(r.Context(), "git", "upload-pack", "--stateless-rpc", dir)
	git.Env, git.Stdin, git.Stdout = gitEnvironment("GIT_PROTOCOL="+protocol), bytes.NewReader(request), w
	w.Header().Set("Content-Type", "application/x-git-upload-pack-result")
	if advertise {
		git.Args = append(git.Args, "--advertise-refs")
		w.Header().Set("Content-Type", "application/x-git-upload-pack-advertisement")
		_, _ = io.WriteString(w, "001e# service=git-upload-pack\n0000")
	}
	_ = git.Run() // it tells the client of a failure itself
}
