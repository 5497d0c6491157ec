package pipeline

import (
	"cmp"
	"hash/crc32"
	"net/url"
	"path"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
	"github.com/podrunner/gitlab-runner/localexec/pipeline/internal/rules"
)

// MergeRequest is the Source of a pipeline for a merge request.
const MergeRequest = "merge_request_event"

// Sources lists the values of CI_PIPELINE_SOURCE.
func Sources() []string {
	return []string{"push", MergeRequest, "schedule", "web", "api", "trigger", "pipeline", "parent_pipeline",
		"chat", "webide", "external", "external_pull_request_event"}
}

// Event is what starts a pipeline.
type Event struct {
	PipelineID int64
	Time       time.Time
	Source     string
	// Either Branch or Tag is set. A merge request goes from Branch to DefaultBranch.
	Branch, Tag   string
	DefaultBranch string
	Commit        Commit
	User          Person
	// ServerURL and ProjectPath say where the project would be pushed.
	ServerURL, ProjectPath string
	// Settings outrank the variables of the file, in child pipelines too.
	Settings []Setting
	// Variables outrank those, and reach a child pipeline only if they are forwarded.
	Variables job.Variables
	// Inputs are for the main file's spec:inputs.
	Inputs map[string]string

	// generation counts the pipelines above a child pipeline.
	generation int
}

// Commit is the commit that holds the working tree.
type Commit struct {
	SHA string
	// BaseSHA is the commit that the event's changes are counted from, if any.
	BaseSHA string
	Message string
	Author  Person
	Time    time.Time
}

// Person is a git identity.
type Person struct{ Name, Email string }

const noSHA = "0000000000000000000000000000000000000000"

func (e Event) refName() string { return cmp.Or(e.Tag, e.Branch) }

func (e Event) protected() bool { return e.ref().Branch == e.DefaultBranch }

// pipelineSource differs from Source in a child pipeline, which keeps all else of the event.
func (e Event) pipelineSource() string {
	if e.generation > 0 {
		return "parent_pipeline"
	}
	return e.Source
}

func (e Event) ref() rules.Ref {
	ref := rules.Ref{Source: e.pipelineSource(), Branch: e.Branch, Tag: e.Tag, ProjectPath: e.ProjectPath}
	if e.Source == MergeRequest {
		ref.Branch = ""
	}
	return ref
}

// projectID stands in for GitLab's, and stays the same from run to run.
func (e Event) projectID() int64 { return int64(crc32.ChecksumIEEE([]byte(e.ProjectPath)) >> 1) }

func (e Event) projectURL() string { return e.ServerURL + "/" + e.ProjectPath }

// variables lists GitLab's predefined variables for the whole pipeline.
func (e Event) variables(configPath string) job.Variables {
	server, err := url.Parse(e.ServerURL)
	if err != nil {
		server = &url.URL{}
	}
	defaultPort := "443"
	if server.Scheme == "http" {
		defaultPort = "80"
	}
	namespace, name := path.Split(e.ProjectPath)
	namespace = strings.TrimSuffix(namespace, "/")
	rootNamespace, _, _ := strings.Cut(namespace, "/")
	title, description, _ := strings.Cut(e.Commit.Message, "\n")
	sha, id := cmp.Or(e.Commit.SHA, noSHA), strconv.FormatInt(e.PipelineID, 10)
	login, _, _ := strings.Cut(e.User.Email, "@")
	beforeSHA := noSHA
	if e.Source == "push" {
		beforeSHA = cmp.Or(e.Commit.BaseSHA, noSHA)
	}

	list := predefined([][2]string{
		{"CI", "true"},
		{"GITLAB_CI", "true"},
		{"CI_CONFIG_PATH", configPath},
		{"CI_SERVER_NAME", "GitLab"},
		{"CI_SERVER_URL", e.ServerURL},
		{"CI_SERVER_PROTOCOL", server.Scheme},
		{"CI_SERVER_FQDN", server.Host},
		{"CI_SERVER_HOST", server.Hostname()},
		{"CI_SERVER_PORT", cmp.Or(server.Port(), defaultPort)},
		{"CI_SERVER_SHELL_SSH_HOST", server.Hostname()},
		{"CI_SERVER_SHELL_SSH_PORT", "22"},
		{"CI_SERVER_VERSION", "19.4.0"},
		{"CI_SERVER_VERSION_MAJOR", "19"},
		{"CI_SERVER_VERSION_MINOR", "4"},
		{"CI_SERVER_VERSION_PATCH", "0"},
		{"CI_API_V4_URL", e.ServerURL + "/api/v4"},
		{"CI_API_GRAPHQL_URL", e.ServerURL + "/api/graphql"},
		{"CI_TEMPLATE_REGISTRY_HOST", "registry.gitlab.com"},
		{"CI_REGISTRY", "registry." + server.Hostname()},
		{"CI_REGISTRY_IMAGE", "registry." + server.Hostname() + "/" + strings.ToLower(e.ProjectPath)},
		{"CI_REGISTRY_USER", "gitlab-ci-token"},
		// With no token for the proxy, images come from where it would get them.
		{"CI_DEPENDENCY_PROXY_GROUP_IMAGE_PREFIX", "docker.io"},
		{"CI_DEPENDENCY_PROXY_DIRECT_GROUP_IMAGE_PREFIX", "docker.io"},
		{"CI_DEPENDENCY_PROXY_SERVER", server.Hostname() + ":" + cmp.Or(server.Port(), defaultPort)},
		{"CI_DEPENDENCY_PROXY_USER", "gitlab-ci-token"},
		{"CI_PAGES_DOMAIN", "pages." + server.Hostname()},
		{"CI_PAGES_HOSTNAME", rootNamespace + ".pages." + server.Hostname()},
		{"CI_PAGES_URL", "https://" + rootNamespace + ".pages." + server.Hostname() + strings.TrimPrefix(e.ProjectPath, rootNamespace)},
		{"CI_REPOSITORY_URL", e.projectURL() + ".git"},
		{"CI_PROJECT_VISIBILITY", "private"},
		{"CI_PROJECT_DESCRIPTION", ""},
		{"CI_PROJECT_NAMESPACE_ID", "1"},
		{"CI_PROJECT_ID", strconv.FormatInt(e.projectID(), 10)},
		{"CI_PROJECT_NAME", name},
		{"CI_PROJECT_TITLE", name},
		{"CI_PROJECT_PATH", e.ProjectPath},
		{"CI_PROJECT_PATH_SLUG", slug(e.ProjectPath)},
		{"CI_PROJECT_NAMESPACE", namespace},
		{"CI_PROJECT_NAMESPACE_SLUG", slug(namespace)},
		{"CI_PROJECT_ROOT_NAMESPACE", rootNamespace},
		{"CI_PROJECT_URL", e.projectURL()},
		{"CI_DEFAULT_BRANCH", e.DefaultBranch},
		{"CI_DEFAULT_BRANCH_SLUG", slug(e.DefaultBranch)},
		{"CI_PIPELINE_ID", id},
		{"CI_PIPELINE_IID", "1"},
		{"CI_PIPELINE_SOURCE", e.pipelineSource()},
		{"CI_PIPELINE_CREATED_AT", e.Time.UTC().Format(time.RFC3339)},
		{"CI_PIPELINE_URL", e.projectURL() + "/-/pipelines/" + id},
		{"CI_COMMIT_SHA", sha},
		{"CI_COMMIT_SHORT_SHA", sha[:min(8, len(sha))]},
		{"CI_COMMIT_BEFORE_SHA", beforeSHA},
		{"CI_COMMIT_REF_NAME", e.refName()},
		{"CI_COMMIT_REF_SLUG", slug(e.refName())},
		{"CI_COMMIT_REF_PROTECTED", strconv.FormatBool(e.protected())},
		{"CI_COMMIT_MESSAGE", e.Commit.Message},
		{"CI_COMMIT_TITLE", title},
		{"CI_COMMIT_DESCRIPTION", description},
		{"CI_COMMIT_AUTHOR", e.Commit.Author.Name + " <" + e.Commit.Author.Email + ">"},
		{"CI_COMMIT_TIMESTAMP", cmp.Or(e.Commit.Time, e.Time).Format(time.RFC3339)},
		{"GITLAB_USER_ID", "1"},
		{"GITLAB_USER_LOGIN", login},
		{"GITLAB_USER_NAME", e.User.Name},
		{"GITLAB_USER_EMAIL", e.User.Email},
	})
	if e.Source == "trigger" {
		list = append(list, predefined([][2]string{{"CI_PIPELINE_TRIGGERED", "true"}})...)
	}
	return append(list, e.refVariables(title)...)
}

func (e Event) refVariables(title string) job.Variables {
	if e.Tag != "" {
		return predefined([][2]string{{"CI_COMMIT_TAG", e.Tag}, {"CI_COMMIT_TAG_MESSAGE", ""}})
	}
	if e.Source != MergeRequest {
		return predefined([][2]string{{"CI_COMMIT_BRANCH", e.Branch}})
	}
	projectID := strconv.FormatInt(e.projectID(), 10)
	return predefined([][2]string{
		{"CI_OPEN_MERGE_REQUESTS", e.ProjectPath + "!1"},
		{"CI_MERGE_REQUEST_ID", "1"},
		{"CI_MERGE_REQUEST_IID", "1"},
		{"CI_MERGE_REQUEST_EVENT_TYPE", "detached"},
		{"CI_MERGE_REQUEST_TITLE", title},
		{"CI_MERGE_REQUEST_DESCRIPTION", ""},
		{"CI_MERGE_REQUEST_DRAFT", "false"},
		{"CI_MERGE_REQUEST_REF_PATH", "refs/merge-requests/1/head"},
		{"CI_MERGE_REQUEST_DIFF_ID", "1"},
		{"CI_MERGE_REQUEST_DIFF_BASE_SHA", cmp.Or(e.Commit.BaseSHA, noSHA)},
		{"CI_MERGE_REQUEST_PROJECT_ID", projectID},
		{"CI_MERGE_REQUEST_PROJECT_PATH", e.ProjectPath},
		{"CI_MERGE_REQUEST_PROJECT_URL", e.projectURL()},
		{"CI_MERGE_REQUEST_SOURCE_PROJECT_ID", projectID},
		{"CI_MERGE_REQUEST_SOURCE_PROJECT_PATH", e.ProjectPath},
		{"CI_MERGE_REQUEST_SOURCE_BRANCH_NAME", e.Branch},
		{"CI_MERGE_REQUEST_SOURCE_BRANCH_PROTECTED", "false"},
		{"CI_MERGE_REQUEST_SOURCE_PROJECT_URL", e.projectURL()},
		{"CI_MERGE_REQUEST_TARGET_BRANCH_NAME", e.DefaultBranch},
		{"CI_MERGE_REQUEST_TARGET_BRANCH_PROTECTED", "true"},
	})
}

// predefined keeps the values as they are: a dollar sign in a commit's message is text.
func predefined(pairs [][2]string) job.Variables {
	list := make(job.Variables, len(pairs))
	for i, pair := range pairs {
		list[i] = job.Variable{Key: pair[0], Value: pair[1], Public: true, Raw: strings.Contains(pair[1], "$")}
	}
	return list
}

var notInSlug = regexp.MustCompile(`[^a-z0-9]`)

func slug(text string) string {
	const longest = 63
	text = notInSlug.ReplaceAllString(strings.ToLower(text), "-")
	return strings.Trim(text[:min(len(text), longest)], "-")
}
