// Package artifacts brings a job the artifacts of earlier jobs, and gives its own to GitLab.
package artifacts

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/podrunner/gitlab-runner/common/job"
)

// patience is how long an outage of GitLab's or its storage's may last.
const patience = 10 * time.Minute

func endpoint(server string, jobID int64, query url.Values) string {
	address := fmt.Sprintf("%s/api/v4/jobs/%d/artifacts", strings.TrimRight(server, "/"), jobID)
	if len(query) > 0 {
		address += "?" + query.Encode()
	}
	return address
}

// verdict makes a stage's error the job's result, under the reason that GitLab
// Runner gives it, because users' retry rules match on that.
func verdict(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return &job.Failure{Reason: job.ScriptFailure, Message: err.Error(), ExitCode: 1}
}
