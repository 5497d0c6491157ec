package gitlab

import (
	"cmp"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// ReadToken is the personal access token that may read every project's files.
const ReadToken = "glpat-read-every-project"

// TemplatesProject holds, as NAME.gitlab-ci.yml, the templates that come with GitLab.
const TemplatesProject = "templates"

// The routes that read a project's files. A project named private… needs ReadToken.
const (
	ReadFile     Route = "GET /api/v4/projects/{project}/repository/files/{path}/raw"
	ListFiles    Route = "GET /api/v4/projects/{project}/repository/tree"
	ReadCommit   Route = "GET /api/v4/projects/{project}/repository/commits/{ref}"
	ListReleases Route = "GET /api/v4/projects/{project}/releases"
	ReadTemplate Route = "GET /api/v4/templates/gitlab_ci_ymls/{key}"
)

// inProject answers as GitLab does for a project that the caller may not see: it is not found.
func (s *Server) inProject(handle func(r *http.Request, project string) reply) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		project, inGroup := strings.CutPrefix(r.PathValue("project"), "group/")
		switch token := r.Header.Get("Private-Token"); {
		case token != "" && token != ReadToken:
			refusal(http.StatusUnauthorized, "Unauthorized").write(w)
		case !inGroup || !filepath.IsLocal(project) || !s.exists(project) || (token == "" && strings.HasPrefix(project, "private")):
			refusal(http.StatusNotFound, "Project Not Found").write(w)
		default:
			handle(r, project).write(w)
		}
	})
}

func (s *Server) tryGit(project string, args ...string) ([]byte, bool) {
	git := exec.Command("git", args...)
	git.Dir, git.Env = s.Dir(project), gitEnvironment()
	output, err := git.Output()
	return output, err == nil
}

func (s *Server) readFile(r *http.Request, project string) reply {
	content, ok := s.tryGit(project, "cat-file", "blob", cmp.Or(r.FormValue("ref"), "HEAD")+":"+r.PathValue("path"))
	if !ok {
		return refusal(http.StatusNotFound, "File Not Found")
	}
	return reply{status: http.StatusOK, body: content}
}

func (s *Server) listFiles(r *http.Request, project string) reply {
	args := []string{"ls-tree", "-t", "--format=%(objecttype) %(path)", cmp.Or(r.FormValue("ref"), "HEAD")}
	if r.FormValue("recursive") == "true" {
		args = append(args, "-r")
	}
	listing, ok := s.tryGit(project, args...)
	if !ok {
		return refusal(http.StatusNotFound, "Tree Not Found")
	}
	var entries []map[string]string
	for line := range strings.Lines(string(listing)) {
		kind, path, _ := strings.Cut(strings.TrimSpace(line), " ")
		entries = append(entries, map[string]string{"type": kind, "path": path})
	}
	return page(r, entries)
}

func (s *Server) readCommit(r *http.Request, project string) reply {
	sha, ok := s.tryGit(project, "rev-parse", "--verify", r.PathValue("ref")+"^{commit}")
	if !ok {
		return refusal(http.StatusNotFound, "Commit Not Found")
	}
	return reply{status: http.StatusOK, body: map[string]string{"id": strings.TrimSpace(string(sha))}}
}

// listReleases takes every tag for a release.
func (s *Server) listReleases(r *http.Request, project string) reply {
	var releases []map[string]string
	for tag := range strings.FieldsSeq(s.Git(project, "tag")) {
		releases = append(releases, map[string]string{"tag_name": tag})
	}
	return page(r, releases)
}

// templateKey is all that GitLab's route takes, so it serves no template in a folder.
var templateKey = regexp.MustCompile(`^[\w.-]+$`)

func (s *Server) readTemplate(w http.ResponseWriter, r *http.Request) {
	content, ok := s.tryGit(TemplatesProject, "cat-file", "blob", "HEAD:"+r.PathValue("key")+".gitlab-ci.yml")
	if !ok || !templateKey.MatchString(r.PathValue("key")) {
		refusal(http.StatusNotFound, "Template Not Found").write(w)
		return
	}
	reply{status: http.StatusOK, body: map[string]string{"name": r.PathValue("key"), "content": string(content)}}.write(w)
}

func page(r *http.Request, all []map[string]string) reply {
	size, _ := strconv.Atoi(r.FormValue("per_page"))
	number, _ := strconv.Atoi(r.FormValue("page"))
	size = min(cmp.Or(size, 20), 100)
	start := min((max(number, 1)-1)*size, len(all))
	return reply{status: http.StatusOK, body: append([]map[string]string{}, all[start:min(start+size, len(all))]...)}
}
