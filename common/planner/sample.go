package planner

import (
	"slices"
	"strings"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
)

// Sample is a made-up job with no sources, which runs `true` in the runner's
// default image. The variables take the place of predefined ones.
func Sample(variables job.Variables, timeout time.Duration) *job.Payload {
	const server, project, token = "https://gitlab.example.com", "group/project", "sample-job-token"
	sha := strings.Repeat("1", 40)
	predefined := job.Variables{
		literal("CI", "true"),
		literal("CI_SERVER_URL", server),
		literal("CI_PIPELINE_ID", "1"),
		literal("CI_JOB_ID", "1"),
		literal("CI_JOB_NAME", "sample"),
		literal("CI_JOB_STAGE", "test"),
		literal("CI_JOB_URL", server+"/"+project+"/-/jobs/1"),
		literal("CI_PROJECT_ID", "1"),
		literal("CI_PROJECT_NAME", "project"),
		literal("CI_PROJECT_PATH", project),
		literal("CI_PROJECT_NAMESPACE", "group"),
		literal("CI_PROJECT_NAMESPACE_ID", "1"),
		literal("CI_PROJECT_ROOT_NAMESPACE", "group"),
		literal("CI_COMMIT_REF_NAME", "main"),
		literal("CI_COMMIT_SHA", sha),
		literal("GIT_STRATEGY", "none"),
		{Key: "CI_JOB_TOKEN", Value: token, Masked: true},
	}
	predefined = slices.DeleteFunc(predefined, func(p job.Variable) bool {
		return slices.ContainsFunc(variables, func(v job.Variable) bool { return v.Key == p.Key })
	})
	return &job.Payload{
		ID:        1,
		Token:     token,
		Info:      job.Info{Name: "sample", Stage: "test", ProjectID: 1, ProjectName: "project"},
		Git:       job.Git{RepoURL: server + "/" + project + ".git", Ref: "main", RefType: "branch", SHA: sha, BeforeSHA: strings.Repeat("0", 40)},
		Runner:    job.RunnerInfo{TimeoutSeconds: int64(timeout / time.Second)},
		Variables: slices.Concat(predefined, variables),
		Steps:     []job.Step{{Name: "script", Script: []string{"true"}, When: job.OnSuccess}},
	}
}
